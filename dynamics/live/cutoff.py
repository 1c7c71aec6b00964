"""Gather the results of all samples asked for up to some moment, while asking goes on.

The results in hand are a biased sample if delays depend on outcomes. Those of all asks up to a
cutoff are not. But a result names only its arm, so it is known to be from before the cutoff only if
that arm has not been asked for since. So the arms take turns:

1. Only the most sampled arm is asked for, until the runner-up has nothing pending.
2. That is the cutoff. Each arm with samples pending is now left alone until they are all back.
"""

import copy
from typing import Any

import numpy as np

from allocation import Observations
from dynamics.live import states
from dynamics.live.backlog import Backlog


class Cutoff:
    def __init__(self) -> None:
        self.awaited: Any = None
        """Whether each arm is being left alone, or None if all may be asked for."""
        self.seen: Observations | None = None
        """From the cutoff on, the results of the samples before it."""
        self.deadline = 0
        """In samples asked for: when to give up waiting, or, after that, when to try again."""

    def is_due(self, backlog: Backlog) -> bool:
        return self.awaited is None and backlog.asked >= self.deadline

    def is_overdue(self, backlog: Backlog) -> bool:
        return self.awaited is not None and backlog.asked > self.deadline

    def begin(self, seen: Observations, backlog: Backlog, in_play: Any) -> None:
        """Take the first turn. Contexts that arrive by themselves each keep an arm open."""
        counts = _by_context(seen, np.where(in_play, seen.counts, -1))
        others = np.arange(counts.shape[1]) != counts.argmax(axis=1)[:, None]
        self.awaited = others.ravel() & in_play
        self._wait(backlog)

    def give_up(self, backlog: Backlog) -> None:
        """Some result may never come, so let the rule have all the arms for a while."""
        self.awaited = self.seen = None
        self._wait(backlog)

    def open_arms(self, seen: Observations, backlog: Backlog, in_play: Any) -> Any:
        """Whether each arm may be asked for now. The second turn begins here, if it can."""
        if self.seen is None:
            busy = in_play & (backlog.pending > 0)
            runners_up = _by_context(seen, np.where(self.awaited, seen.counts, -1)).argmax(axis=1)
            waiting = _by_context(seen, busy)[np.arange(len(runners_up)), runners_up]
            if not (waiting & _by_context(seen, busy & ~self.awaited).any(axis=1)).any():
                self.seen, self.awaited = copy.deepcopy(seen), busy
                self._wait(backlog)
        return in_play & ~self.awaited

    def add(self, arms: list[int], outcomes: list[Any]) -> None:
        if self.seen is not None:
            for arm, outcome in zip(arms, outcomes, strict=True):
                if self.awaited[arm]:
                    self.seen.add(arm, outcome)

    def completed(self, arms: list[int], backlog: Backlog) -> Observations | None:
        """Note that samples of these arms are no longer pending. Return the results, once whole."""
        if self.awaited is None or not self.awaited[arms].any():
            return None
        self._wait(backlog)
        if self.seen is not None:
            self.awaited = self.awaited & (backlog.pending > 0)
        return None if self.awaited.any() else self.seen

    def state(self) -> dict[str, Any]:
        return {
            "awaited": None if self.awaited is None else self.awaited.tolist(),
            "seen": None if self.seen is None else states.pack(self.seen),
            "deadline": self.deadline,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.awaited = None if state["awaited"] is None else np.array(state["awaited"], bool)
        self.seen = None if state["seen"] is None else states.unpack(state["seen"])
        self.deadline = state["deadline"]

    def _wait(self, backlog: Backlog) -> None:
        """By Little's law the mean delay, in asks, is the number pending. Allow four times that.

        The wait also grows with the experiment, so that in the end it outlasts any delay.
        """
        self.deadline = backlog.asked + max(4 * int(backlog.pending.sum()), backlog.asked // 2)


def _by_context(seen: Observations, values: Any) -> Any:
    return values.reshape(1 if seen.arrivals is None else len(seen.arrivals), -1)
