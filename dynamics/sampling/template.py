"""Qin and You's template: estimate the means, detect a pitfall, and select an arm against it."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from allocation.arms import layouts
from allocation.compiled import formula, generic
from allocation.interface import Floats
from dynamics.sampling.board import (
    Board,
    contestants,
    holder,
    lay_answer,
    least,
    principal,
    selection,
)
from dynamics.sampling.rule import choose, imagine, most, pick, starved

IDS, GREEDY, FIXED = range(3)
REDRAWS = 32


@generic
def detect(detection: Any, board: Board, rng: Generator) -> int:
    raise NotImplementedError("a detection needs a detect method")


class Kkt(NamedTuple):
    """The pitfall with the least evidence against it."""

    def detect(self, board: Board, rng: Generator) -> int:
        return principal(board)


class Transport(NamedTuple):
    """The least C_x + penalty · log(the challenger's count), as the top-two papers have it."""

    penalty: float

    def detect(self, board: Board, rng: Generator) -> int:
        rows = board.now[0]["rows"]
        for x in range(rows):
            count = board.counts[contestants(board, x)[0]]
            board.weights[x] = board.values[x] + self.penalty * math.log(count)
        return least(board.weights, 0, rows)


class Pps(NamedTuple):
    """A pitfall drawn in proportion to its posterior probability."""

    def detect(self, board: Board, rng: Generator) -> int:
        return pick(board.weights, board.now[0]["rows"], rng.random() * chances(board)[0])


class Ts(NamedTuple):
    """The pitfall of the first posterior draw that makes the answer wrong.

    When such draws are rare, it is `Pps`. The two differ only where pitfalls overlap, and overlaps
    become negligible as the posterior concentrates.
    """

    def detect(self, board: Board, rng: Generator) -> int:
        total, unit = chances(board)
        for _ in range(REDRAWS if total * unit * REDRAWS > 1 else 0):
            imagine(board, rng)
            x = holder(board, board.spare)
            if x >= 0:
                return x
        return pick(board.weights, board.now[0]["rows"], rng.random() * total)


@formula
def chances(board: Board) -> tuple[float, float]:
    """Write Φ(−√(2 C_x)) to `weights`, in some unit. Return their total, and that unit.

    It is the posterior probability of a Gaussian pair, and right to first order for any pitfall.
    """
    rows, total = board.now[0]["rows"], 0.0
    lowest = board.values[least(board.values, 0, rows)]
    for x in range(rows):
        value = board.values[x]
        if not value < lowest + 40:
            board.weights[x] = 0.0
        elif lowest < 600:
            board.weights[x] = math.erfc(math.sqrt(value)) / 2
        else:
            board.weights[x] = math.exp(lowest - value) * math.sqrt(lowest / value)
        total += board.weights[x]
    return total, 1.0 if lowest < 600 else 0.0


class Template(NamedTuple):
    detection: Any
    selects: int
    beta: float
    """For a fixed selection: the leader's share."""
    explores: bool
    memory: Floats

    def choose(self, board: Board, rng: Generator) -> int:
        arm = starved(board) if self.explores else -1
        if arm >= 0:
            return arm
        board.now[0]["pitfall"] = x = detect(self.detection, board, rng)
        own, whole = (
            (1 - self.beta, 1.0) if self.selects == FIXED else (board.owns[x], board.values[x])
        )
        if self.selects != GREEDY and own >= 0:
            challenger, leader = contestants(board, x)
            return challenger if rng.random() * whole < own else leader
        selection(board, x, board.spare)
        if self.selects == GREEDY:
            return most(board.spare)
        return pick(board.spare, len(board.spare), rng.random())


class Drawn(NamedTuple):
    """A template that defends the answer of a posterior draw. C_x is still at the sample means."""

    template: Template
    supposed: Board
    """A second board, which shares the first's statistics."""
    memory: Floats

    def choose(self, board: Board, rng: Generator) -> int:
        other, shape = self.supposed, board.shape
        other.now[0]["t"], other.now[0]["fed"] = board.now[0]["t"], 0.0
        for place in range(len(board.means)):
            other.standing.order[place] = board.standing.order[place]
        imagine(board, rng)
        cut = layouts.arrange(shape, board.spare, other.standing)
        if shape.kind != layouts.RANKING:  # pools are read in the order of the sample means
            layouts.sort(shape, board.means, other.standing, 0, cut)
            layouts.sort(shape, board.means, other.standing, cut, len(board.means))
        lay_answer(other, cut)
        return choose(self.template, other, rng)

    def view(self, board: Board) -> Board:
        return self.supposed
