"""Runs on many instances that keep their history, or that go on from a history given to them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import allocation as al
from allocation.compiled import bare_kernel
from allocation.interface import Floats, Ints
from allocation.models import Arms
from dynamics.sampling import loop
from dynamics.sampling.board import Board, least, observe
from dynamics.sampling.names import Setting, assemble
from dynamics.sampling.rule import Rule, choose
from dynamics.sampling.structured import PlainWorld
from dynamics.sampling.watch import Watch, stops


class Tapes(NamedTuple):
    """A row for each run. The arrays by time cover as much of it as they have room for."""

    actions: Ints
    outcomes: Floats
    evidence: Floats
    """min C_x(counts) after 0, 1, … samples; NaN in the first round and after the stop."""
    right: Any
    """Whether the answer was right then."""
    times: Ints
    stopped: Any
    correct: Any
    """Whether the last answer was right."""
    counts: Ints

    @classmethod
    def blank(cls, runs: int, length: int, actions: int, outcome: tuple[int, ...]) -> "Tapes":
        """Room for `length` samples, each of which has the shape `outcome`."""
        return cls(
            actions=np.zeros((runs, length), int),
            outcomes=np.zeros((runs, length, *outcome)),
            evidence=np.full((runs, length + 1), math.nan),
            right=np.zeros((runs, length + 1), bool),
            times=np.zeros(runs, int),
            stopped=np.zeros(runs, bool),
            correct=np.zeros(runs, bool),
            counts=np.zeros((runs, actions), int),
        )


class Reel(NamedTuple):
    """A world that plays back the first `given` outcomes of one run, and records the rest."""

    world: Any
    tapes: Tapes
    run: int
    given: int

    def draw(self, action: int, rng: Generator) -> Any:
        tapes, t = self.tapes, self.tapes.times[self.run]
        tapes.times[self.run] += 1
        tapes.counts[self.run, action] += 1
        if t < self.given:
            return tapes.outcomes[self.run, t]
        outcome = loop.draw(self.world, action, rng)
        if t < tapes.actions.shape[1]:
            tapes.actions[self.run, t], tapes.outcomes[self.run, t] = action, outcome
        return outcome


def fill(
    tapes: Tapes,
    models: Sequence[al.Model],
    rule: str,
    setting: Setting,
    limit: int,
    rng: Generator,
    given: Ints | None = None,
) -> None:
    """Run a rule once on each model, until it stops or has `limit` samples.

    The models must differ only in what is unknown. The first `given[run]` samples of a run are on
    its tape already; for independent arms they must open with each arm in turn.
    """
    seen = models[0].observations(setting.query)
    chooser, board, watch = assemble(rule, seen, setting)
    follow = _compiled_follow if isinstance(board, Board) else _follow
    for run, model in enumerate(models):
        reel = Reel(
            _world(model, setting.query), tapes, run, 0 if given is None else int(given[run])
        )
        follow(chooser, board, watch, reel, limit, rng)


def _world(model: al.Model, query: Any) -> Any:
    if isinstance(model, Arms):
        return loop.World(model.law(), model.means, np.zeros(0, int))
    return PlainWorld.of(model, query)


def _follow(rule: Rule, board: Board, watch: Watch, reel: Any, limit: int, rng: Generator) -> None:
    tapes, run = reel.tapes, reel.run
    rule.memory[:] = 0.0
    loop.begin(board, reel, rng)
    while True:
        t = tapes.times[run]
        if t < tapes.evidence.shape[1]:
            tapes.evidence[run, t] = board.values[least(board.values, 0, board.now[0]["rows"])]
            tapes.right[run, t] = loop.is_right(board, reel.world)
        tapes.stopped[run] = stops(board, watch)
        if tapes.stopped[run] or t >= limit:
            break
        action = tapes.actions[run, t] if t < reel.given else choose(rule, board, rng)
        observe(board, action, loop.draw(reel, action, rng))
    tapes.correct[run] = loop.is_right(board, reel.world)


_compiled_follow = bare_kernel(_follow)
