"""What it costs not to know a mean.

Mixing an arm's likelihood ratio over a prior gives a martingale M at its true mean θ, with

    log M = weight · d(sample mean, θ) − regret.

Neither the weight nor the regret depends on θ, so the least log M over a pitfall is its own C_x.
"""

import math

import numpy as np

from allocation.interface import Floats
from allocation.models import Bernoulli, Gaussian, Poisson
from allocation.stopping.observations import ArmObservations

PRIOR_COUNT = 4.0  # a Gaussian prior, centred on θ, has the precision of so many samples
DECADES = np.arange(-12, 13)  # the scales of the exponential priors on a rate


def mixed(seen: ArmObservations) -> tuple[Floats, Floats]:
    """The weight and the regret of each arm of a one-parameter family."""
    from scipy.special import betaln, xlogy

    counts, sums = seen.counts, seen.sums
    if seen.family is Gaussian:
        return counts**2 / (counts + PRIOR_COUNT), np.log1p(counts / PRIOR_COUNT) / 2
    if seen.family is Bernoulli:
        best = xlogy(sums, sums) + xlogy(counts - sums, counts - sums) - xlogy(counts, counts)
        return counts, best - betaln(sums + 0.5, counts - sums + 0.5) + math.log(math.pi)
    events, exposure = (sums, counts) if seen.family is Poisson else (counts, sums)
    return counts, rate_regret(events, exposure)


def rate_regret(events: Floats, exposure: Floats) -> Floats:
    """The regret for the rate of a Poisson process, which is watched for the time `exposure`."""
    from scipy.special import gammaln, xlogy

    scales, shares = 10.0 ** DECADES[:, None], 1 / ((abs(DECADES) + 1) * (abs(DECADES) + 2))
    priors = np.log(scales * shares[:, None] / shares.sum())
    mixture = np.logaddexp.reduce(priors - (events + 1) * np.log(scales + exposure), axis=0)
    best = xlogy(events, events) - xlogy(events, exposure) - events
    return best - mixture - gammaln(events + 1)
