"""Find a hidden number by asking whether it is lower, equal or higher."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from allocation.core import validation
from allocation.core.interface import Floats, Ints
from learned.settings import Settings
from learned.tasks.interface import Shape, Task, View


@dataclass(frozen=True)
class BinarySearch(Task):
    """The target is uniform on 0, …, size − 1. A query returns sign(target − query).

    An episode has at most log₂(size) queries, rounded up.
    """

    size: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", validation.integer("size", self.size, 2))

    @property
    def shape(self) -> Shape:
        return Shape(self.size, self.size, math.ceil(math.log2(self.size)), repeatable=False)

    def draw(self, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        targets = torch.randint(self.size, (count,), device=device)
        return targets, targets

    def step(self, worlds: Tensor, actions: Tensor) -> Tensor:
        return (worlds - actions).sign()[:, None]

    def view(self, tally: Tensor, action: Tensor, observation: Tensor) -> View:
        """Search looks the same when shifted or mirrored, so count places from the latest query.

        They run in the direction of its answer, and wrap around at the end of the range.
        """
        direction = torch.where(observation < 0, -1, 1)
        steps = torch.arange(self.size, device=tally.device)
        numbers = action[..., None] + direction * steps
        wrapped = numbers % self.size
        counts, signs = (column.gather(-1, wrapped) for column in tally.unbind(-1))
        places = direction * (steps - action[..., None]) % self.size
        token = torch.cat([counts, direction * signs, (numbers != wrapped) / 4], -1)
        return View(token, places, places)

    def check(self, observation: Any) -> None:
        if observation not in (-1, 0, 1):
            raise ValueError(f"tell takes sign(target - query): -1, 0 or 1, not {observation}")

    def implausible(self, actions: Ints, observations: Floats) -> str | None:
        signs = observations[:, 0]
        lowest = (actions + signs)[signs >= 0].max(initial=0)
        highest = (actions + signs)[signs <= 0].min(initial=self.size - 1)
        return None if lowest <= highest else f"no number from 0 to {self.size - 1} fits them all"

    @property
    def settings(self) -> Settings:
        depth, width = self.shape.horizon, min(max(48, self.size * 3 // 4), 128)
        sizes = Settings(width=width, layers=1, q_width=max(32, width // 2))
        # A λ near the mean number of queries makes guessing pay, and unlearns the search.
        sizes = sizes.changed(least_lambda=2.0 * depth)
        return sizes.changed(
            rounds=20 * max(depth, 3) ** 2, updates=2, batch=256, polyak=0.2, trace=0.3
        )
