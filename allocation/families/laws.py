"""The distribution of an arm's outcomes: how to draw them, and what they say about its mean.

Posteriors come from flat priors: on a rate or mean, and on the log of a scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from allocation.core.compiled import allocating, generic
from allocation.core.interface import Floats

Law = Any
"""A NamedTuple with the methods below, and `log_density`: that of the posterior, for arrays."""

PRIOR_COUNT = 4.0  # a Gaussian prior, centred on θ, has the precision of so many samples
DECADES = np.arange(-12, 13)  # the scales of the exponential priors on a rate


@generic
def outcome(law: Law, arm: int, mean: float, rng: Generator) -> float:
    raise NotImplementedError


@generic
def posterior(law: Law, arm: int, mean: float, count: float, rng: Generator) -> float:
    """A draw of the true mean, given a sample mean."""
    raise NotImplementedError


@generic
def log_ratio(law: Law, arm: int, mean: float, null: float, tilt: float) -> float:
    """The log likelihood ratio, for each sample, of the null moved by `tilt` against the null.

    A tilt is a standardised effect, a log odds ratio, or the log of a ratio of means. The result
    is concave in the tilt. It falls as the null moves in the tilt's direction.
    """
    raise NotImplementedError


@generic
def mixture(law: Law, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Each arm's weight and regret: see `allocation.structured.mixtures`. It is not compiled."""
    raise ValueError(
        f"this model's stopping rule needs a mixture martingale, and {type(law).__name__} has none"
    )


@generic
def refit(law: Law, arm: int, variance: float) -> None:
    """Take note of an arm's sample variance."""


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


class UnknownSdLaw(NamedTuple):
    """`sd` is the true one for outcomes, and the sample's (with divisor n) for posteriors."""

    sd: Floats

    def outcome(self, arm: int, mean: float, rng: Generator) -> float:
        return mean + self.sd[arm] * rng.standard_normal()

    def posterior(self, arm: int, mean: float, count: float, rng: Generator) -> float:
        freedom = max(count - 1, 1.0)
        return mean + self.sd[arm] / math.sqrt(freedom) * rng.standard_t(freedom)

    def refit(self, arm: int, variance: float) -> None:
        self.sd[arm] = max(math.sqrt(variance), 1e-50)

    def log_density(self, points: Floats, means: Floats, counts: Floats) -> Floats:
        from scipy.stats import t

        freedom = np.maximum(counts - 1, 1)
        return t.logpdf(points, freedom, means, self.sd / np.sqrt(freedom))


class BernoulliLaw(NamedTuple):
    def outcome(self, arm: int, mean: float, rng: Generator) -> float:
        return 1.0 if rng.random() < mean else 0.0

    def posterior(self, arm: int, mean: float, count: float, rng: Generator) -> float:
        return rng.beta(1 + count * mean, 1 + count * (1 - mean))

    def log_ratio(self, arm: int, mean: float, null: float, tilt: float) -> float:
        if tilt < 0:  # count failures instead, since e^tilt − 1 would round to −1
            mean, null, tilt = 1 - mean, 1 - null, -tilt
        return tilt * mean - math.log1p(null * math.expm1(tilt))

    def mixture(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        from scipy.special import betaln, xlogy

        best = xlogy(sums, sums) + xlogy(counts - sums, counts - sums) - xlogy(counts, counts)
        return counts, best - betaln(sums + 0.5, counts - sums + 0.5) + math.log(math.pi)

    def log_density(self, points: Floats, means: Floats, counts: Floats) -> Floats:
        from scipy.stats import beta

        return beta.logpdf(points, 1 + counts * means, 1 + counts * (1 - means))


class PoissonLaw(NamedTuple):
    def outcome(self, arm: int, mean: float, rng: Generator) -> float:
        return _poisson(mean, rng)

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
def _poisson(mean: float, rng: Generator) -> float:
    return float(rng.poisson(mean))  # numba's sampler builds a list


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


def rate_regret(events: Floats, exposure: Floats) -> Floats:
    """The regret for the rate of a Poisson process, which is watched for the time `exposure`."""
    from scipy.special import gammaln, xlogy

    scales, shares = 10.0 ** DECADES[:, None], 1 / ((abs(DECADES) + 1) * (abs(DECADES) + 2))
    priors = np.log(scales * shares[:, None] / shares.sum())
    mixture = np.logaddexp.reduce(priors - (events + 1) * np.log(scales + exposure), axis=0)
    best = xlogy(events, events) - xlogy(events, exposure) - events
    return best - mixture - gammaln(events + 1)
