"""Set the stopping level so that a lower confidence bound on the accuracy clears 1 − δ."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from allocation.core.interface import Floats

RISK = 0.05  # that the bound is wrong
LEVELS = np.arange(-800, 1501) / 100
"""Margins are logarithms of ratios of costs. None reaches the last level, which so never stops."""


@dataclass(frozen=True)
class Frontier:
    """The accuracy and the mean stopping time at each stopping level, on one set of episodes."""

    episodes: int
    levels: Floats = field(repr=False)
    accuracy: Floats = field(repr=False)
    samples: Floats = field(repr=False)


@dataclass(frozen=True)
class Calibration:
    """A stopping level, and the accuracy that was proved for it."""

    delta: float
    level: float
    bound: float  # with 95% confidence, the accuracy over the prior is at least this
    episodes: int

    @property
    def certified(self) -> bool:
        return self.bound >= 1 - self.delta


def episodes_needed(delta: float) -> int:
    """Enough for the bound to lie within about δ/3 of the accuracy, and closer for a large δ."""
    return max(20_000, math.ceil(25 / delta))


def trace_frontier(margins: Tensor, verdicts: Tensor) -> Frontier:
    """Every level at once: a prefix is the stop for the levels that it is the first to reach."""
    records = margins[:, :-1].cummax(1).values
    count, horizon = records.shape
    reached = torch.bucketize(records, torch.tensor(LEVELS, dtype=records.dtype), right=True)
    correct = verdicts.double()
    # Past the levels that prefix t reaches, an episode goes on to t + 1.
    gained, longer = (
        reached.flatten().bincount(change, len(LEVELS) + 1)[:-1].cumsum(0).numpy()
        for change in (correct.diff().flatten(), torch.ones(count * horizon).double())
    )
    return Frontier(count, LEVELS, (correct[:, 0].sum().item() + gained) / count, longer / count)


def calibrate(frontier: Frontier, trials: int, delta: float) -> Calibration:
    """Lower the level from the top until just before the bound first fails.

    The order of the tests is fixed in advance, so together they are wrong with chance `RISK`.
    If the first fails, the level stays at the top, and the result is not `certified`.
    """
    from scipy.special import betaincinv

    right = frontier.accuracy * trials
    bounds = np.where(right > 0, betaincinv(right, trials - right + 1, RISK), 0)  # Clopper–Pearson
    failed = np.flatnonzero(bounds < 1 - delta)
    chosen = min(failed.max(initial=-1) + 1, len(bounds) - 1)
    return Calibration(
        delta, float(frontier.levels[chosen]), float(bounds[chosen]), frontier.episodes
    )
