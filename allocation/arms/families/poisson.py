"""Arms that give Poisson counts."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from allocation.arms.models import REVERSED, Arms, Moments
from allocation.arms.strata import Sides
from allocation.arms.streams import mixed
from allocation.core import validation
from allocation.core.compiled import allocating
from allocation.core.interface import Floats, Objective
from allocation.families.divergences import Conic, Family, Jet, poisson_jet, reversed_poisson_jet
from allocation.families.laws import Law, rate_regret

if TYPE_CHECKING:
    from allocation.solvers.moves import Moves

DRAWABLE = validation.Range(0, 1e12, "at most 1e12 for Poisson outcomes to be drawn")


class Poisson(Arms):
    """Arms that give counts."""

    allowed = validation.NON_NEGATIVE
    support = (0.0, math.inf)
    discrete = True
    moments = Moments(lambda means, sd: means, 1.5)
    polyhedral = ("fixed-confidence",)

    def family(self, objective: Objective) -> Family:
        reverse = REVERSED[objective]
        return ReversedPoissonKL() if reverse else PoissonKL()

    def law(self) -> Law:
        return PoissonLaw()

    def check_drawable(self) -> None:
        validation.array("means", self.means, DRAWABLE)

    @staticmethod
    def planning_variance(at: Floats, means: Floats, rare: Floats) -> Floats:
        return np.maximum(at, rare)

    @staticmethod
    def within_periods(sides: Sides, sd: Floats) -> Floats:
        """A count of mean μ gives (1 + u)^count the mean e^(uμ), so the two levels cancel."""
        sizes, contrasts = sides.sizes, sides.contrasts
        moves, totals = contrasts.signs * sizes[:, None] / sides.counts, sides.counts * sides.means
        offsets = contrasts.offsets * sizes.sum(axis=0)

        def growth(odds: float) -> Floats:
            stake = odds / (1 + odds)
            return (totals * np.log1p(stake * moves)).sum(axis=(0, 1)) + stake * offsets

        return mixed(growth)


class PoissonKL(NamedTuple):
    """d = θ log(θ/ϑ) − θ + ϑ."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        return poisson_jet(mean, base + step, base - mean + step)

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf

    def meets_at_mean(self, apart: bool) -> bool:
        return not apart

    def convex(self) -> bool:
        return True

    def conic(self, moves: "Moves") -> Conic:
        return Conic(moves.direction, moves.shifts, [moves.mean], "log")


class ReversedPoissonKL(NamedTuple):
    """d(ϑ, θ). An arm that never shows an event can't be mistaken for one that does."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        return reversed_poisson_jet(mean, base + step, base - mean + step)

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf if mean > 0 else 0.0

    def convex(self) -> bool:
        return True

    def conic(self, moves: "Moves") -> Conic:
        return Conic(moves.direction, moves.shifts, [moves.mean], "exp")


class PoissonLaw(NamedTuple):
    def outcome(self, arm: int, mean: float, rng: Generator) -> float:
        return _count(mean, rng)

    def posterior(self, arm: int, mean: float, count: float, rng: Generator) -> float:
        return rng.standard_gamma(1 + count * mean) / count

    def log_ratio(self, arm: int, mean: float, null: float, tilt: float) -> float:
        return tilt * mean - null * math.expm1(tilt)

    def mixture(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        return counts, rate_regret(events=sums, exposure=counts)

    def log_density(self, points: Floats, means: Floats, counts: Floats) -> Floats:
        from scipy.stats import gamma

        return gamma.logpdf(points, 1 + counts * means, scale=1 / counts)


@allocating
def _count(mean: float, rng: Generator) -> float:
    return float(rng.poisson(mean))  # numba's sampler builds a list
