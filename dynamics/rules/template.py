"""Qin and You's template: estimate the means, detect a pitfall, and select an arm against it."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from allocation.core.compiled import formula, generic
from allocation.core.interface import Floats
from allocation.queries import layouts
from dynamics.rules.rule import choose, imagine, most, pick, starved
from dynamics.rules.tracker import (
    ArmTracker,
    contestants,
    doubtful,
    holder,
    lay_answer,
    least,
    principal,
    selection,
)

IDS, GREEDY, FIXED = range(3)
REDRAWS = 32


@generic
def detect(detection: Any, tracker: ArmTracker, rng: Generator) -> int:
    raise NotImplementedError("a detection needs a detect method")


class Kkt(NamedTuple):
    """The pitfall with the least evidence against it."""

    def detect(self, tracker: ArmTracker, rng: Generator) -> int:
        return principal(tracker)


class Transport(NamedTuple):
    """The least C_x + penalty · log(the challenger's count), as the top-two papers have it."""

    penalty: float

    def detect(self, tracker: ArmTracker, rng: Generator) -> int:
        rows = tracker.now[0]["rows"]
        for x in range(rows):
            count = tracker.counts[contestants(tracker, x)[0]]
            tracker.weights[x] = tracker.values[x] + self.penalty * math.log(count)
        return least(tracker.weights, 0, rows)


class Pps(NamedTuple):
    """A pitfall drawn in proportion to its posterior probability."""

    def detect(self, tracker: ArmTracker, rng: Generator) -> int:
        return pick(tracker.weights, tracker.now[0]["rows"], rng.random() * chances(tracker)[0])


class Ts(NamedTuple):
    """The pitfall of the first posterior draw that makes the answer wrong.

    When such draws are rare, it is `Pps`. The two differ only where pitfalls overlap, and overlaps
    become negligible as the posterior concentrates.
    """

    def detect(self, tracker: ArmTracker, rng: Generator) -> int:
        total, unit = chances(tracker)
        for _ in range(REDRAWS if total * unit * REDRAWS > 1 else 0):
            imagine(tracker, rng)
            x = holder(tracker, tracker.spare)
            if x >= 0:
                return x
        return pick(tracker.weights, tracker.now[0]["rows"], rng.random() * total)


@formula
def chances(tracker: ArmTracker) -> tuple[float, float]:
    """Write Φ(−√(2 C_x)) to `weights`, in some unit. Return their total, and that unit.

    It is the posterior probability of a Gaussian pair, and right to first order for any pitfall.
    """
    rows, total = tracker.now[0]["rows"], 0.0
    lowest = tracker.values[least(tracker.values, 0, rows)]
    for x in range(rows):
        value = tracker.values[x]
        if not value < lowest + 40:
            tracker.weights[x] = 0.0
        elif lowest < 600:
            tracker.weights[x] = math.erfc(math.sqrt(value)) / 2
        else:
            tracker.weights[x] = math.exp(lowest - value) * math.sqrt(lowest / value)
        total += tracker.weights[x]
    return total, 1.0 if lowest < 600 else 0.0


class Template(NamedTuple):
    detection: Any
    selects: int
    beta: float
    """For a fixed selection: the leader's share."""
    explores: bool
    memory: Floats

    def choose(self, tracker: ArmTracker, rng: Generator) -> int:
        arm = starved(tracker) if self.explores else -1
        if arm >= 0:
            return arm
        tracker.now[0]["pitfall"] = x = detect(self.detection, tracker, rng)
        own, whole = (
            (1 - self.beta, 1.0) if self.selects == FIXED else (tracker.owns[x], tracker.values[x])
        )
        if self.selects != GREEDY and own >= 0:
            challenger, leader = contestants(tracker, x)
            return challenger if rng.random() * whole < own else leader
        arm = doubtful(tracker, x) if self.explores and tracker.now[0]["pooled"] else -1
        if arm >= 0:
            return arm
        selection(tracker, x, tracker.spare)
        if self.selects == GREEDY:
            return most(tracker.spare)
        return pick(tracker.spare, len(tracker.spare), rng.random())


class Drawn(NamedTuple):
    """A template that defends the answer of a posterior draw. C_x is still at the sample means."""

    template: Template
    supposed: ArmTracker
    """A second tracker, which shares the first's statistics."""
    memory: Floats

    def choose(self, tracker: ArmTracker, rng: Generator) -> int:
        other, shape = self.supposed, tracker.shape
        other.now[0]["t"], other.now[0]["fed"] = tracker.now[0]["t"], 0.0
        for place in range(len(tracker.means)):
            other.standing.order[place] = tracker.standing.order[place]
        imagine(tracker, rng)
        cut = layouts.arrange(shape, tracker.spare, other.standing)
        layouts.sort_alike(shape, tracker.means, other.standing, cut)  # pools are read in order
        lay_answer(other, cut)
        return choose(self.template, other, rng)

    def view(self, tracker: ArmTracker) -> ArmTracker:
        return self.supposed
