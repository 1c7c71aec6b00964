"""When a run stops."""

import math
from typing import Any, Literal, NamedTuple, get_args

from allocation.arms import layouts
from allocation.compiled import formula, generic
from allocation.laws import UnknownSdLaw
from allocation.queries import Query
from allocation.stopping import published
from allocation.stopping.margins import Test, make_test, margin
from dynamics.sampling.board import Board, contestants, least

ThresholdName = Literal["mixture", "heuristic", "kaufmann-koolen"]
THRESHOLDS = get_args(ThresholdName)
MIXTURE, HEURISTIC, KAUFMANN_KOOLEN = range(len(THRESHOLDS))
NEVER = -1


class Watch(NamedTuple):
    kind: int
    delta: float
    calibration: float = 0.0
    test: Test | None = None


def make_watch(board: Any, query: Query, threshold: str, delta: float | None) -> Watch:
    """With no delta, the run never stops by itself."""
    law = getattr(board, "law", None)  # only independent arms have one
    if threshold not in THRESHOLDS:
        raise ValueError(f"threshold must be one of {THRESHOLDS}, not {threshold!r}")
    kind, delta = (NEVER, 0.05) if delta is None else (THRESHOLDS.index(threshold), delta)
    arms, calibration = len(board.counts), 0.0
    if kind == KAUFMANN_KOOLEN:
        if law is None or isinstance(law, UnknownSdLaw):
            raise ValueError("kaufmann-koolen is for independent arms with one parameter each")
        union = (2, arms - 1) if board.shape.kind == layouts.BEST_ARM else (arms, 1)
        calibration = published.kaufmann_koolen(*union, delta)
    if law is None:
        return Watch(kind, delta)
    return Watch(kind, delta, calibration, make_test(board.family, law, query, arms, delta))


@generic
def stops(board: Board, watch: Watch) -> bool:
    """Whether every pitfall is ruled out. Most steps only check that one still falls short."""
    now = board.now[0]
    return board.values[now["witness"]] >= now["need"] and _look(board, watch)


@formula
def _look(board: Board, watch: Any) -> bool:
    """Seek a pitfall that falls short, the cheap way first. Evidence grows no faster than C_x."""
    now = board.now[0]
    weakest, wander = least(board.values, 0, now["rows"]), 0.0
    if watch.kind == KAUFMANN_KOOLEN and board.shape.kind != layouts.BEST_ARM:
        for count in board.counts:
            wander += published.wander(count)
    for attempt in range(2 * now["rows"] if watch.kind == MIXTURE else now["rows"]):
        x = (weakest + attempt) % now["rows"]
        short = _shortfall(board, watch, x, wander, attempt >= now["rows"])
        if not short <= 0:
            now["witness"], now["need"] = x, board.values[x] + short
            return False
    return True


@formula
def _shortfall(board: Board, watch: Any, x: int, wander: float, certify: bool) -> float:
    value, test = board.values[x], watch.test
    if watch.kind == HEURISTIC:
        return published.heuristic(board.now[0]["t"], watch.delta) - value
    if watch.kind == KAUFMANN_KOOLEN:
        if board.shape.kind == layouts.BEST_ARM:
            a, b = contestants(board, x)
            wander = published.wander(board.counts[a]) + published.wander(board.counts[b])
        return watch.calibration + wander - value
    if watch.kind == MIXTURE:
        if not test.bar <= value < math.inf:
            return test.bar - value
        return -margin(test, board.terms, board.rows[x], board.counts, board.levels[x], certify)
    return math.inf
