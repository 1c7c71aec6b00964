"""Means over runs with their 95% intervals, and arithmetic on independent ones."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from dynamics import Estimate, average

mean = average


def scaled(estimate: Estimate, factor: float) -> Estimate:
    """By a positive, exact factor."""
    return Estimate(*(float(factor * end) for end in estimate))


def difference(first: Estimate, second: Estimate) -> Estimate:
    return _around(first.mean - second.mean, math.hypot(_half(first), _half(second)))


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """By the delta method, so the bottom must be known to within a small share of itself."""
    value = top.mean / bottom.mean
    return _around(value, math.hypot(_half(top), value * _half(bottom)) / abs(bottom.mean))


def farthest(points: Sequence[Estimate], references: ArrayLike) -> Estimate:
    """The largest distance of a mean from its reference.

    The upper end covers the truly farthest point, whichever it is. The lower end must hold for all
    the points at once, so it takes Bonferroni's wider intervals.
    """
    distances = abs(np.array([point.mean for point in points]) - np.asarray(references))
    halves = np.array([_half(point) for point in points])
    wider = ndtri(1 - 0.025 / len(points)) / ndtri(0.975)
    low = max((distances - wider * halves).max(), 0.0)
    return Estimate(float(distances.max()), float(low), float((distances + halves).max()))


def _half(estimate: Estimate) -> float:
    return (estimate.high - estimate.low) / 2


def _around(centre: float, half: float) -> Estimate:
    return Estimate(float(centre), float(centre - half), float(centre + half))
