"""Divergences d(θ, ϑ) from an arm's mean θ to an alternative ϑ, with two derivatives in ϑ.

The alternative arrives as an unevaluated sum, ``base + step``. So ϑ − θ, ϑ and 1 − ϑ each keep
their relative accuracy, however small they are.
"""

import math
from typing import Any, NamedTuple

from allocation.core.compiled import generic, inlined
from allocation.core.interface import Floats

Family = Any
"""A NamedTuple with a `divergence` method and, where the defaults below don't fit, some more."""

Jet = tuple[float, float, float]
"""A value, its slope and its curvature."""


@generic
def divergence(family: Family, arm: int, mean: float, base: float, step: float) -> Jet:
    """d(mean, base + step), with its slope and curvature."""
    raise NotImplementedError("a family needs a divergence method")


@generic
def reach(family: Family, mean: float) -> tuple[float, float]:
    """The range of alternatives open to an arm with this mean."""
    return -math.inf, math.inf


@generic
def least_curvature(family: Family, arm: int, mean: float, low: float, high: float) -> float:
    """A lower bound on d″ for ϑ − θ in [low, high], which lies on one side of 0.

    The default says that d is convex. Otherwise |d′| must rise and then fall as ϑ leaves θ.
    """
    return 0.0


@generic
def precision(family: Family, arm: int) -> float:
    """How much a sample of this arm tells, compared with one of another at the same mean."""
    return 1.0


@generic
def meets_at_mean(family: Family, apart: bool) -> bool:
    """Whether two arms meet most cheaply at their weighted mean, even if they must end `apart`."""
    return False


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


class UnknownSdKL(NamedTuple):
    """d = log(1 + z²)/2: the alternative may change the variance too."""

    sd: Floats

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        z = (base - mean + step) / self.sd[arm]
        unit = 1 / (self.sd[arm] * (1 + z * z))
        return math.log1p(z * z) / 2, z * unit, (1 - z * z) * unit * unit

    def least_curvature(self, arm: int, mean: float, low: float, high: float) -> float:
        trough = math.copysign(math.sqrt(3) * self.sd[arm], low + high)
        return divergence(self, arm, mean, mean, min(max(trough, low), high))[2]

    def precision(self, arm: int) -> float:
        return 1 / self.sd[arm] ** 2


class PoissonKL(NamedTuple):
    """d = θ log(θ/ϑ) − θ + ϑ."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        return _poisson(mean, base + step, base - mean + step)

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf

    def meets_at_mean(self, apart: bool) -> bool:
        return not apart


class BernoulliKL(NamedTuple):
    """The Poisson divergence of the successes plus that of the failures."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        shift = base - mean + step
        wins = _poisson(mean, base + step, shift)
        losses = _poisson(1 - mean, 1 - base - step, -shift)
        return wins[0] + losses[0], wins[1] - losses[1], wins[2] + losses[2]

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, 1.0

    def meets_at_mean(self, apart: bool) -> bool:
        return not apart


class ExponentialKL(NamedTuple):
    """d = θ/ϑ − 1 − log(θ/ϑ), which is concave above ϑ = 2θ."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        point, shift = base + step, base - mean + step
        if point <= 0:
            return math.inf, -math.inf, math.inf
        value = _deviance(point, mean, -shift) / point
        return value, shift / point / point, (mean - shift) / point / point / point

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf

    def least_curvature(self, arm: int, mean: float, low: float, high: float) -> float:
        return divergence(self, arm, mean, mean, min(max(2 * mean, low), high))[2]

    def meets_at_mean(self, apart: bool) -> bool:
        return not apart


class ReversedPoissonKL(NamedTuple):
    """d(ϑ, θ). An arm that never shows an event can't be mistaken for one that does."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        return _reversed_poisson(mean, base + step, base - mean + step)

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf if mean > 0 else 0.0


class ReversedBernoulliKL(NamedTuple):
    """d(ϑ, θ). Rates of exactly 0 and 1 can't move."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        shift = base - mean + step
        wins = _reversed_poisson(mean, base + step, shift)
        losses = _reversed_poisson(1 - mean, 1 - base - step, -shift)
        return wins[0] + losses[0], wins[1] - losses[1], wins[2] + losses[2]

    def reach(self, mean: float) -> tuple[float, float]:
        return (0.0, 1.0) if 0 < mean < 1 else (mean, mean)


class ReversedExponentialKL(NamedTuple):
    """d(ϑ, θ) = ϑ/θ − 1 − log(ϑ/θ): the Poisson divergence over θ."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        value, slope, curvature = _poisson(mean, base + step, base - mean + step)
        return value / mean, slope / mean, curvature / mean

    def reach(self, mean: float) -> tuple[float, float]:
        return 0.0, math.inf


@inlined
def _poisson(mean: float, point: float, shift: float) -> Jet:
    if mean == 0:
        return max(point, 0.0), 1.0, 0.0
    if point <= 0:
        return math.inf, -math.inf, math.inf
    inverse = 1 / point
    return _deviance(mean, point, shift), shift * inverse, mean * inverse * inverse


@inlined
def _reversed_poisson(mean: float, point: float, shift: float) -> Jet:
    if point <= 0:
        return mean, -math.inf, math.inf
    if mean == 0:
        return math.inf, math.inf, math.inf
    slope = math.log1p(shift / mean) if 2 * point > mean else math.log(point / mean)
    return _deviance(point, mean, -shift), slope, 1 / point


@inlined
def _deviance(x: float, y: float, shift: float) -> float:
    """x log(x/y) − x + y for positive x and y = x + shift, free of cancellation.

    Near y = x it uses log(y/x) = 2 artanh v, with v = shift/(x + y), and cancels the first term
    of that series by hand.
    """
    v = shift / (x + y)
    if abs(v) > 0.1:
        return shift - x * math.log(y / x)
    u = v * v
    w = u * u  # Estrin's scheme: a sampling rule waits for this at every step
    near, far = (1 / 3 + 1 / 5 * u) + (1 / 7 + 1 / 9 * u) * w, (1 / 11 + 1 / 13 * u) + 1 / 15 * w
    return v * shift - 2 * x * v * u * (near + far * (w * w))
