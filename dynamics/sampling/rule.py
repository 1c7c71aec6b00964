"""What the loop asks of a rule, and the steps that many rules share.

Every rule has a field `memory`: floats that start a run at 0, and are saved with an experiment.
"""

from typing import Any

from numpy.random import Generator

from allocation.compiled import generic, inlined
from allocation.interface import Floats
from allocation.laws import posterior
from dynamics.sampling.board import Board, least

Rule = Any


@generic
def choose(rule: Rule, board: Board, rng: Generator) -> int:
    """The next arm."""
    raise NotImplementedError("a rule needs a choose method")


@generic
def consents(rule: Rule, board: Board) -> bool:
    """Whether a run that has passed its threshold may stop."""
    return True


@generic
def has_dropped(rule: Rule, arm: int) -> bool:
    """Whether an arm is out of the running, whatever its sample mean."""
    return False


@generic
def view(rule: Rule, board: Board) -> Board:
    """The board on which the rule detects pitfalls."""
    return board


@inlined
def starved(board: Board) -> int:
    """An arm with fewer than √(t/K) samples, or -1."""
    now = board.now[0]
    if now["t"] <= now["fed"]:
        return -1
    arm = least(board.counts, 0, len(board.counts))
    now["fed"] = len(board.counts) * board.counts[arm] ** 2
    return arm if now["t"] > now["fed"] else -1


@inlined
def imagine(board: Board, rng: Generator) -> None:
    """Draw the means from the posterior, into the board's spare array."""
    for arm in range(len(board.means)):
        board.spare[arm] = posterior(board.law, arm, board.means[arm], board.counts[arm], rng)


@inlined
def pick(weights: Floats, count: int, target: float) -> int:
    """The first index at which the running total of weights passes a target."""
    last = 0
    for index in range(count):
        if weights[index] > 0:
            last, target = index, target - weights[index]
            if target < 0:
                break
    return last


@inlined
def most(values: Floats) -> int:
    best = 0
    for index in range(len(values)):
        best = index if values[index] > values[best] else best
    return best
