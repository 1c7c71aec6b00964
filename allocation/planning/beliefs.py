"""What the true means may be, given that the arms of one experiment tend to be alike.

The means are Gaussian about a common centre, with a spread that is itself unknown. Without that,
the luckiest of many thinly sampled arms would pass for a clear winner.
"""

import numpy as np

from allocation.core.interface import Floats

SPREADS = np.geomspace(1e-3, 30, 48)  # in units of the scale of their half-Cauchy prior


class Beliefs:
    def __init__(self, estimates: Floats, variances: Floats, shared: float = 0.0) -> None:
        """An arm without data has an infinite variance. `shared` is that of a common error."""
        self.estimates, self.precisions, self.shared = estimates, 1 / variances, shared
        seen = np.isfinite(variances)
        values, errors = estimates[seen], variances[seen]
        scale = np.ptp(values) + np.sqrt(np.median(errors))
        self.spreads = (scale * SPREADS) ** 2
        weights = 1 / (self.spreads[:, None] + errors)
        self.centre_variances = 1 / weights.sum(axis=1)
        self.centres = weights @ values * self.centre_variances
        deviance = (weights * (values - self.centres[:, None]) ** 2 - np.log(weights)).sum(axis=1)
        log_odds = (np.log(self.centre_variances) - deviance) / 2 - np.log(SPREADS + 1 / SPREADS)
        self.cumulative = np.exp(log_odds - log_odds.max()).cumsum()

    def typical(self) -> tuple[Floats, Floats]:
        """Each arm's posterior mean and variance, at the median spread."""
        k = self._spread(0.5)
        return self._given(k, self.centres[k])

    def draw(self, rng: np.random.Generator) -> Floats:
        k = self._spread(rng.random())
        centre = rng.normal(self.centres[k], np.sqrt(self.centre_variances[k]))
        means, variances = self._given(k, centre)
        return rng.normal(means, np.sqrt(variances)) + rng.normal(0, np.sqrt(self.shared))

    def _spread(self, quantile: float) -> int:
        return int(np.searchsorted(self.cumulative, quantile * self.cumulative[-1]))

    def _given(self, k: int, centre: float) -> tuple[Floats, Floats]:
        variances = 1 / (self.precisions + 1 / self.spreads[k])
        return self.estimates + (centre - self.estimates) * variances / self.spreads[k], variances
