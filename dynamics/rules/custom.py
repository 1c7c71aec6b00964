"""Rules in plain Python: ``rule(state, rng)`` returns the next arm."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from allocation.core import validation
from allocation.core.interface import Floats
from dynamics.rules.registry import FREE, Entry
from dynamics.rules.tracker import selection


class State:
    """What a rule may read. The arrays are copies."""

    def __init__(self, tracker: Any, memory: dict[str, Any]) -> None:
        self._tracker = tracker
        self.memory = memory
        """For the rule's own use. It starts each run empty, and is saved with an experiment."""

    @property
    def t(self) -> int:
        """The number of samples so far, including any whose outcomes are yet to come."""
        return int(self._tracker.now[0]["t"])

    @property
    def counts(self) -> Floats:
        return self._tracker.counts.copy()

    @property
    def means(self) -> Floats:
        """The sample means of independent arms."""
        return self._tracker.means.copy()

    @property
    def values(self) -> Floats:
        """C_x(counts), for each pitfall of the answer so far."""
        return self._tracker.values[: self._tracker.now[0]["rows"]].copy()

    def selection(self, x: int) -> Floats:
        """h^x, the share of pitfall x's evidence that each arm gives."""
        h = np.empty(len(self._tracker.counts))
        selection(self._tracker, validation.integer("x", x, 0, self._tracker.now[0]["rows"] - 1), h)
        return h


PythonRule = Callable[[State, Generator], int]


class Custom:
    def __init__(self, function: PythonRule) -> None:
        self.function, self.notes = function, dict[str, Any]()
        self.memory = np.zeros(1)  # the loop clears it, which marks a new run

    def choose(self, tracker: Any, rng: Generator) -> int:
        if not self.memory[0]:
            self.memory[0], self.notes = 1, {}
        arm = self.function(State(tracker, self.notes), rng)
        return validation.integer("the rule's arm", arm, 0, len(tracker.counts) - 1)


def entry(function: PythonRule) -> Entry:
    return Entry(lambda tracker, setting: Custom(function), (FREE,), interpreted=True)
