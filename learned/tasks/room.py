"""A small MDP with hidden information."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from allocation.core import validation
from allocation.core.interface import Floats, Ints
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

    def implausible(self, actions: Ints, observations: Floats) -> str | None:
        """Walk again in a room that has each clue where it was first seen, and compare."""
        seen, rows = observations[:, -2:], np.arange(len(actions))
        first, found = (seen != 0).argmax(0), seen.any(0)
        visited = observations[:, :-2].argmax(1)
        cells, clues = np.where(found, visited[first], [-1, -2]), np.sign(seen[first, [0, 1]])
        room = Rooms(
            torch.zeros(1, 2, dtype=torch.long), *map(torch.tensor, (cells[None], clues[None]))
        )
        walked = torch.cat([self.step(room, action) for action in torch.tensor(actions[:, None])])
        if len(wrong := rows[(walked.numpy() != observations).any(1)]):
            return f"observation {wrong[0]} can't follow the moves and clues before it"
        unvisited = self.size**2 - len({0, *visited.tolist()})
        if 0 in cells or cells[0] == cells[1] or (~found).sum() > unvisited:
            return "the two clues don't lie in two cells apart from the first"
        return None

    @property
    def settings(self) -> Settings:
        return Settings(rounds=25 * self.size**2, width=32, layers=1)
