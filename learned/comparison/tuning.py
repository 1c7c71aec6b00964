"""Tune a rival's stopping level and cap until it is just as accurate as the agent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocation.core.interface import Floats
from dynamics.simulation.results import Estimate
from learned.agent.calibration import LEVELS, trace_frontier
from learned.comparison.histories import Histories

CAPS = 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4
"""In units of the agent's horizon. Giving up on near ties saves samples, so rivals may too."""
GROUPS, RESAMPLES = 40, 400


class Tuning(NamedTuple):
    level: float
    cap: int
    ratio: Estimate | None
    """The agent's samples over the rival's; None if no setting is as accurate."""


def tune(rival: Histories, ours: Floats, groups: list[NDArray], horizon: int, first: int) -> Tuning:
    """The setting with the fewest samples, of those that are right as often as the agent.

    `ours` has the agent's samples and whether it was right, for each run. The ratio's interval
    comes from resampling independent `groups` of runs, and tuning again each time.
    """
    caps = sorted({max(round(share * horizon), first) for share in CAPS})
    right, samples = np.stack([_totals(rival, rows, caps) for rows in groups], 1)
    our_samples, our_right = np.stack([ours[:, rows].sum(1) for rows in groups], 1)

    def costs(weights: Floats) -> Floats:
        accurate = weights @ right >= weights @ our_right[:, None] - 1e-6
        return np.where(accurate, weights @ samples, math.inf)

    whole = costs(np.ones(len(groups)))
    if math.isinf(whole.min()):
        return Tuning(math.inf, caps[-1], None)
    cap, level = divmod(int(whole.argmin()), len(LEVELS))
    even = np.full(len(groups), 1 / len(groups))
    resampled = np.random.default_rng(0).multinomial(len(groups), even, RESAMPLES).astype(float)
    # Where a rival needs no samples, as when the agent is no better than a guess, it gets one.
    ratios = resampled @ our_samples / costs(resampled).min(1).clip(1)
    low, high = np.quantile(ratios, [0.025, 0.975]) if len(groups) > 1 else (0, math.inf)
    ratio = Estimate(float(our_samples.sum() / max(whole.min(), 1)), float(low), float(high))
    return Tuning(float(LEVELS[level]), caps[cap], ratio)


def _totals(rival: Histories, rows: NDArray, caps: list[int]) -> Floats:
    """The right answers and the samples of some runs, at each cap and level."""
    margins, verdicts = rival.margins[rows], rival.verdicts[rows]
    frontiers = [trace_frontier(margins[:, : cap + 1], verdicts[:, : cap + 1]) for cap in caps]
    return len(rows) * np.hstack([(each.accuracy, each.samples) for each in frontiers])
