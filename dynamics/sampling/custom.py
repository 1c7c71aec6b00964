"""Rules in plain Python: ``rule(state, rng)`` returns the next arm."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from allocation import validation
from allocation.compiled import bare_kernel
from allocation.interface import Floats
from dynamics.sampling import board as boards
from dynamics.sampling import loop, watch
from dynamics.sampling.board import Board, selection


class State:
    """What a rule may read. The arrays are copies."""

    def __init__(self, board: Any, memory: dict[str, Any]) -> None:
        self._board = board
        self.memory = memory
        """For the rule's own use. It starts each run empty, and is saved with an experiment."""

    @property
    def t(self) -> int:
        """The number of samples so far, including any whose outcomes are yet to come."""
        return int(self._board.now[0]["t"])

    @property
    def counts(self) -> Floats:
        return self._board.counts.copy()

    @property
    def means(self) -> Floats:
        """The sample means of independent arms."""
        return self._board.means.copy()

    @property
    def values(self) -> Floats:
        """C_x(counts), for each pitfall of the answer so far."""
        return self._board.values[: self._board.now[0]["rows"]].copy()

    def selection(self, x: int) -> Floats:
        """h^x, the share of pitfall x's evidence that each arm gives."""
        h = np.empty(len(self._board.counts))
        selection(self._board, validation.integer("x", x, 0, self._board.now[0]["rows"] - 1), h)
        return h


PythonRule = Callable[[State, Generator], int]


class Custom:
    def __init__(self, function: PythonRule) -> None:
        self.function, self.notes = function, dict[str, Any]()
        self.memory = np.zeros(1)  # the loop clears it, which marks a new run

    def choose(self, board: Any, rng: Generator) -> int:
        if not self.memory[0]:
            self.memory[0], self.notes = 1, {}
        arm = self.function(State(board, self.notes), rng)
        return validation.integer("the rule's arm", arm, 0, len(board.counts) - 1)


def _compiled(step: Callable[..., Any]) -> Callable[..., Any]:
    entry = bare_kernel(step.__wrapped__)  # type: ignore[attr-defined]
    return lambda bridge, *args: entry(bridge.board, *args)


class Bridge:
    """A compiled board as the interpreter sees it: each step is one call of compiled code."""

    def __init__(self, board: Board) -> None:
        self.board = board
        vars(self).update(board._asdict())

    begin, is_right = _compiled(loop.begin), _compiled(loop.is_right)
    observe, expect = _compiled(boards.observe), _compiled(boards.expect)
    selection, stops = _compiled(boards.selection), _compiled(watch.stops)
    lay, conclude = _compiled(boards.lay), _compiled(loop.conclude)


def bridged(board: Any) -> Any:
    """Any board, as one whose steps are its own methods."""
    return Bridge(board) if isinstance(board, Board) else board
