"""A small MDP with hidden information."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from allocation import validation
from learned.settings import Settings
from learned.tasks.interface import Shape, Task, View, constant

MOVES = (-1, 0), (1, 0), (0, -1), (0, 1)


class Rooms(NamedTuple):
    place: Tensor  # the walker's row and column
    cells: Tensor  # where the two clues lie
    clues: Tensor  # what they say, ±1


@dataclass(frozen=True)
class Room(Task):
    """Which of four doors is right? Two clues on the floor each give one bit of its number.

    The walker starts in the top left of `size` × `size` cells, and moves up, down, left or right.
    The clues lie in two other cells. An observation is the walker's cell, one-hot, and then each
    clue: ±1 if it is underfoot, else 0.
    """

    size: int = 3

    def __post_init__(self) -> None:
        validation.integer("size", self.size, 2)

    @property
    def shape(self) -> Shape:
        cells = self.size**2
        return Shape(len(MOVES), 4, horizon=cells + self.size, observed=cells + 2)

    def draw(self, count: int, device: torch.device) -> tuple[Rooms, Tensor]:
        cells = 1 + torch.rand(count, self.size**2 - 1, device=device).topk(2).indices
        bits = torch.randint(2, (count, 2), device=device)
        return Rooms(torch.zeros_like(bits), cells, 2 * bits - 1), 2 * bits[:, 0] + bits[:, 1]

    def step(self, worlds: Rooms, actions: Tensor) -> Tensor:
        worlds.place.add_(constant(MOVES, actions.device)[actions]).clamp_(0, self.size - 1)
        cell = self.size * worlds.place[:, 0] + worlds.place[:, 1]
        underfoot = worlds.cells == cell[:, None]
        return torch.cat([one_hot(cell, self.size**2), worlds.clues * underfoot], -1)

    def view(self, tally: Tensor, action: Tensor, observation: Tensor) -> View:
        seen = tally[..., 1:].sum(-2).sign()
        return View(torch.cat([seen, observation], -1))

    @property
    def settings(self) -> Settings:
        return Settings(rounds=25 * self.size**2, width=32, layers=1)
