"""The board for any model that has `Observations`. It runs in the interpreter."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from allocation.interface import Answer, Floats, Model, Observations, Pitfalls
from allocation.solvers import interior_point
from allocation.stopping import published
from dynamics.sampling.board import BLOCK, CAUTION, NOW
from dynamics.sampling.watch import HEURISTIC, NEVER, Watch

REFIT = 0.01
"""The model is fitted again once the samples have grown by this share. C_x follows every count."""


class PlainWorld(NamedTuple):
    model: Model
    answers: list[Answer]
    """The right ones, of which the first has its pitfalls counted."""

    def draw(self, action: int, rng: Generator) -> Any:
        return self.model.draw(action, rng)


class PlainBoard:
    """Until a model can be fitted, there is one pitfall, which selects the least sampled action."""

    warm_up = 0

    def __init__(self, seen: Observations) -> None:
        self.start, self.now = seen, np.zeros(1, NOW)
        self.sums = self.squares = np.full(len(seen.counts), math.nan)
        self.spare = np.zeros(len(seen.counts))
        self.begin(None, None)

    def begin(self, world: Any, rng: Any) -> None:
        self.seen = copy.deepcopy(self.start)
        self.counts = np.array(self.seen.counts, dtype=float)
        self.now[:] = 0
        self.now["t"] = self.counts.sum()
        self._fit()

    def observe(self, action: int, outcome: Any) -> None:
        self.seen.add(action, outcome)
        self.counts[action] += 1
        self.now["t"] += 1
        if self.now[0]["t"] > self.fitted_at * (1 + REFIT):
            self._fit()
        else:
            self._revalue()

    def expect(self, action: int) -> None:
        self.counts[action] += 1
        self.now["t"] += 1
        self._revalue()

    def lay(self) -> None:
        self._revalue()

    def selection(self, x: int, h: Floats) -> None:
        h[:] = self.selections[x]

    def stops(self, watch: Watch) -> bool:
        t = self.now[0]["t"]
        if watch.kind == NEVER or not t or t != self.fitted_at:
            return False
        if watch.kind == HEURISTIC:
            return bool(self.values.min() >= published.heuristic(t, watch.delta))
        return self.seen.evidence(watch.delta).stop

    def conclude(self, rule: Any, rng: Generator) -> None:
        self._fit()

    def is_right(self, world: PlainWorld) -> bool:
        return self.pitfalls is not None and self.pitfalls.answer in world.answers

    def locate(self, world: PlainWorld, x: int) -> int:
        return x if self.pitfalls is not None and self.pitfalls.answer == world.answers[0] else -1

    def _fit(self) -> None:
        self.pitfalls: Pitfalls | None = self.seen.estimate()
        self.fitted_at = self.now[0]["t"]
        self._revalue()

    def _revalue(self) -> None:
        neediest = np.arange(len(self.counts)) == self.counts.argmin()
        if self.pitfalls is None or not len(self.pitfalls):
            self.values, selections = np.zeros(1), neediest[None] * 1.0
        else:
            at = self.pitfalls.evaluate(self.counts)
            self.values, selections = np.maximum(at.values, 0), at.selection
        self.selections = np.where(np.isfinite(selections.sum(1))[:, None], selections, neediest)
        rows = self.now["rows"] = len(self.values)
        # Σ h_i/N_i is one over the typical count behind a pitfall.
        self.scores = self.values - CAUTION * np.log(self.selections @ (1 / self.counts.clip(1)))
        self.owns, self.weights = np.full(rows, math.nan), np.empty(rows)
        self.lowest = np.full(rows // BLOCK + 1, -1)


class PlainOptimum:
    """p* at the fitted model."""

    solved: Pitfalls | None = None

    def aim(self, board: PlainBoard, p: Floats) -> bool:
        if board.pitfalls is not None and board.pitfalls is not self.solved:
            with np.errstate(all="ignore"):
                self.p = interior_point.solve(board.pitfalls, np.ones(len(p)), 0.0, 1e-3).p
            self.solved = board.pitfalls
        p[:] = self.p
        return True
