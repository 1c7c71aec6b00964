"""Arms that give exponential waiting times.

Kernels run these classes, so this file names allocation.core.compiled: see `caching.py` there.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from allocation.arms.models import REVERSED, Arms, Moments
from allocation.arms.strata import Sides, from_scores, is_order
from allocation.core import validation
from allocation.core.interface import Floats, Objective
from allocation.families.divergences import (
    Conic,
    Family,
    Jet,
    deviance,
    divergence,
    no_conic_form,
    poisson_jet,
)
from allocation.families.laws import Law, rate_regret

if TYPE_CHECKING:
    from allocation.solvers.moves import Moves


class Exponential(Arms):
    """Arms that give waiting times, described by their means and not their rates."""

    allowed = validation.POSITIVE
    support = (0.0, math.inf)
    moments = Moments(lambda means, sd: means**2, 4.0)
    only_orders = True

    def family(self, objective: Objective) -> Family:
        reverse = REVERSED[objective]
        return ReversedExponentialKL() if reverse else ExponentialKL()

    def law(self) -> Law:
        return ExponentialLaw()

    def one_minimum(self, objective: Objective, epsilon: float) -> bool:
        return REVERSED[objective] or epsilon == 0  # d is convex in 1/ϑ

    @staticmethod
    def planning_variance(at: Floats, means: Floats, rare: Floats) -> Floats:
        return np.maximum(at, means / 3) ** 2

    @staticmethod
    def within_periods(sides: Sides, sd: Floats) -> Floats:
        """The ratio of two means has an F law. It can tell only which of them is the larger."""
        from scipy.special import fdtr, ndtri

        (m, n), (x, y) = sides.counts.swapaxes(0, 1), sides.means.swapaxes(0, 1).clip(1e-150)
        scores = sides.contrasts.signs[0] * ndtri(fdtr(2 * m, 2 * n, x / y).clip(1e-15, 1 - 1e-15))
        return from_scores(scores, sides._replace(shared=sides.shared * is_order(sides.contrasts)))


class ExponentialKL(NamedTuple):
    """d = θ/ϑ − 1 − log(θ/ϑ), which is concave above ϑ = 2θ."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        point, shift = base + step, base - mean + step
        if point <= 0:
            return math.inf, -math.inf, math.inf
        value = deviance(point, mean, -shift) / point
        return value, shift / point / point, (mean - shift) / point / point / point

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf

    def least_curvature(self, arm: int, mean: float, low: float, high: float) -> float:
        return divergence(self, arm, mean, mean, min(max(2 * mean, low), high))[2]

    def meets_at_mean(self, apart: bool) -> bool:
        return not apart

    def conic(self, moves: "Moves") -> Conic:
        """In the coordinate θ/ϑ − 1, which is linear in the rate."""
        if not moves.abreast.all():
            raise no_conic_form(
                "the Exponential divergence is convex only in the rate 1/mean, and an epsilon or "
                "a distance from a threshold is not linear in the rate"
            )
        shifts = -moves.shifts / (moves.mean[:, None] + moves.shifts)
        return Conic(-moves.direction, shifts, [np.ones(len(shifts))], "log")


class ReversedExponentialKL(NamedTuple):
    """d(ϑ, θ) = ϑ/θ − 1 − log(ϑ/θ): the Poisson divergence over θ."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        value, slope, curvature = poisson_jet(mean, base + step, base - mean + step)
        return value / mean, slope / mean, curvature / mean

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf

    def convex(self) -> bool:
        return True

    def conic(self, moves: "Moves") -> Conic:
        """In the coordinate ϑ/θ − 1."""
        shifts = moves.shifts / moves.mean[:, None]
        return Conic(moves.direction, shifts, [np.ones(len(shifts))], "log")


class ExponentialLaw(NamedTuple):
    def outcome(self, arm: int, mean: float, rng: Generator) -> float:
        return mean * rng.standard_exponential()

    def posterior(self, arm: int, mean: float, count: float, rng: Generator) -> float:
        return count * mean / rng.standard_gamma(count)

    def log_ratio(self, arm: int, mean: float, null: float, tilt: float) -> float:
        return -mean / null * math.expm1(-tilt) - tilt

    def mixture(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        return counts, rate_regret(events=counts, exposure=sums)

    def log_density(self, points: Floats, means: Floats, counts: Floats) -> Floats:
        from scipy.stats import invgamma

        return invgamma.logpdf(points, counts, scale=counts * means)
