"""Gaussian arms whose standard deviations are known.

Kernels run these classes, so this file names allocation.core.compiled: see `caching.py` there.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from allocation.arms.models import Moments, NoisyArms
from allocation.arms.strata import Sides, from_scores
from allocation.core.interface import Floats, Objective
from allocation.families.divergences import Conic, Family, Jet
from allocation.families.laws import Law

if TYPE_CHECKING:
    from allocation.solvers.moves import Moves

PRIOR_COUNT = 4.0  # a Gaussian prior, centred on θ, has the precision of so many samples


class Gaussian(NoisyArms):
    """Gaussian arms whose standard deviations `sd` are known: one for all, or one for each."""

    knows_sd = True
    moments = Moments(lambda means, sd: sd**2 + 0 * means, symmetric=True)
    polyhedral = ("fixed-confidence", "static-budget")

    def __init__(self, means: ArrayLike, sd: ArrayLike = 1.0) -> None:
        super().__init__(means, sd)

    def family(self, objective: Objective) -> Family:
        return GaussianKL(self.sd.ravel())

    def law(self) -> Law:
        return GaussianLaw(self.sd)

    @staticmethod
    def within_periods(sides: Sides, sd: Floats) -> Floats:
        return from_scores(sides.gaps / np.sqrt(sides.spread(sd[sides.contrasts.arms] ** 2)), sides)


class GaussianKL(NamedTuple):
    """d = z²/2, with z = (ϑ − θ)/sd."""

    sd: Floats

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        unit = 1 / self.sd[arm]
        z = (base - mean + step) * unit
        return z * z / 2, z * unit, unit * unit

    def precision(self, arm: int) -> float:
        return 1 / self.sd[arm] ** 2

    def meets_at_mean(self, apart: bool) -> bool:
        return True

    def convex(self) -> bool:
        return True

    def conic(self, moves: "Moves") -> Conic:
        shifts = moves.shifts / self.sd[moves.arm, None]
        return Conic(moves.direction, shifts, [np.ones(len(shifts))], "square")


class GaussianLaw(NamedTuple):
    sd: Floats

    def outcome(self, arm: int, mean: float, rng: Generator) -> float:
        return mean + self.sd[arm] * rng.standard_normal()

    def posterior(self, arm: int, mean: float, count: float, rng: Generator) -> float:
        return mean + self.sd[arm] / math.sqrt(count) * rng.standard_normal()

    def log_ratio(self, arm: int, mean: float, null: float, tilt: float) -> float:
        return tilt * ((mean - null) / self.sd[arm] - tilt / 2)

    def mixture(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        return counts**2 / (counts + PRIOR_COUNT), np.log1p(counts / PRIOR_COUNT) / 2

    def log_density(self, points: Floats, means: Floats, counts: Floats) -> Floats:
        from scipy.stats import norm

        return norm.logpdf(points, means, self.sd / np.sqrt(counts))
