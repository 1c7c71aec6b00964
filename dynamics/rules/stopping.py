"""When a run stops."""

import math
from typing import Any, Literal, NamedTuple, get_args

from allocation.core.compiled import formula, generic
from allocation.queries import layouts
from allocation.queries.builtin import Query
from allocation.stopping import published
from allocation.stopping.margins import Test, make_test, margin
from dynamics.rules.tracker import ArmTracker, contestants, least

ThresholdName = Literal["mixture", "heuristic", "kaufmann-koolen"]
THRESHOLDS = get_args(ThresholdName)
MIXTURE, HEURISTIC, KAUFMANN_KOOLEN = range(len(THRESHOLDS))
NEVER = -1


class StoppingRule(NamedTuple):
    kind: int
    delta: float
    calibration: float = 0.0
    test: Test | None = None


def make_stopping_rule(
    tracker: Any, query: Query, threshold: str, delta: float | None
) -> StoppingRule:
    """With no delta, the run never stops by itself."""
    law = getattr(tracker, "law", None)  # only independent arms have one
    if threshold not in THRESHOLDS:
        raise ValueError(f"threshold must be one of {THRESHOLDS}, not {threshold!r}")
    kind, delta = (NEVER, 0.05) if delta is None else (THRESHOLDS.index(threshold), delta)
    arms, calibration = len(tracker.counts), 0.0
    if kind == KAUFMANN_KOOLEN:
        if not hasattr(law, "log_ratio"):
            raise ValueError("kaufmann-koolen is for independent arms with one parameter each")
        union = (2, arms - 1) if tracker.shape.kind == layouts.BEST_ARM else (arms, 1)
        calibration = published.kaufmann_koolen(*union, delta)
    if law is None:
        return StoppingRule(kind, delta)
    return StoppingRule(
        kind, delta, calibration, make_test(tracker.family, law, query, arms, delta)
    )


@generic
def stops(tracker: ArmTracker, stopping: StoppingRule) -> bool:
    """Whether every pitfall is ruled out. Most steps only check that one still falls short."""
    now = tracker.now[0]
    return tracker.values[now["witness"]] >= now["need"] and _look(tracker, stopping)


@formula
def _look(tracker: ArmTracker, stopping: Any) -> bool:
    """Seek a pitfall that falls short, the cheap way first. Evidence grows no faster than C_x."""
    now = tracker.now[0]
    weakest, wander = least(tracker.values, 0, now["rows"]), 0.0
    if stopping.kind == KAUFMANN_KOOLEN and tracker.shape.kind != layouts.BEST_ARM:
        for count in tracker.counts:
            wander += published.wander(count)
    for attempt in range(2 * now["rows"] if stopping.kind == MIXTURE else now["rows"]):
        x = (weakest + attempt) % now["rows"]
        short = _shortfall(tracker, stopping, x, wander, attempt >= now["rows"])
        if not short <= 0:
            now["witness"], now["need"] = x, tracker.values[x] + short
            return False
    return True


@formula
def _shortfall(tracker: ArmTracker, stopping: Any, x: int, wander: float, certify: bool) -> float:
    value, test = tracker.values[x], stopping.test
    if stopping.kind == HEURISTIC:
        return published.heuristic(tracker.now[0]["t"], stopping.delta) - value
    if stopping.kind == KAUFMANN_KOOLEN:
        if tracker.shape.kind == layouts.BEST_ARM:
            a, b = contestants(tracker, x)
            wander = published.wander(tracker.counts[a]) + published.wander(tracker.counts[b])
        return stopping.calibration + wander - value
    if stopping.kind == MIXTURE:
        if not test.bar <= value < math.inf:
            return test.bar - value
        return -margin(
            test, tracker.terms, tracker.rows[x], tracker.counts, tracker.levels[x], certify
        )
    return math.inf
