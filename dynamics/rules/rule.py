"""What the loop asks of a rule, and the steps that many rules share.

Every rule has a field `memory`: floats that start a run at 0, and are saved with an experiment.
"""

from typing import Any

from numpy.random import Generator

from allocation.core.compiled import generic, inlined
from allocation.core.interface import Floats
from allocation.families.laws import posterior
from dynamics.rules.tracker import ArmTracker, least

Rule = Any


@generic
def choose(rule: Rule, tracker: ArmTracker, rng: Generator) -> int:
    """The next arm."""
    raise NotImplementedError("a rule needs a choose method")


@generic
def consents(rule: Rule, tracker: ArmTracker) -> bool:
    """Whether a run that has passed its threshold may stop."""
    return True


@generic
def has_dropped(rule: Rule, arm: int) -> bool:
    """Whether an arm is out of the running, whatever its sample mean."""
    return False


@generic
def view(rule: Rule, tracker: ArmTracker) -> ArmTracker:
    """The tracker on which the rule detects pitfalls."""
    return tracker


@inlined
def starved(tracker: ArmTracker) -> int:
    """An arm with fewer than √(t/K) samples, or -1."""
    now = tracker.now[0]
    if now["t"] <= now["fed"]:
        return -1
    arm = least(tracker.counts, 0, len(tracker.counts))
    now["fed"] = len(tracker.counts) * tracker.counts[arm] ** 2
    return arm if now["t"] > now["fed"] else -1


@inlined
def imagine(tracker: ArmTracker, rng: Generator) -> None:
    """Draw the means from the posterior, into the tracker's spare array."""
    for arm in range(len(tracker.means)):
        tracker.spare[arm] = posterior(
            tracker.law, arm, tracker.means[arm], tracker.counts[arm], rng
        )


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
