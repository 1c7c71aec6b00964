"""For each family, an e-value that compares two arms within each period. docs/periods.md proves it.

No result depends on the order of the periods.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from allocation.arms import models
from allocation.arms.contrasts import Contrasts
from allocation.arms.streams import log_wealth, mixed
from allocation.core.interface import Floats
from allocation.stopping.cells import Cells


class Sides(NamedTuple):
    """Some contrasts, period by period. Arrays run over periods, the two arms, and contrasts."""

    contrasts: Contrasts
    counts: Floats
    """1 stands in where a period lacks an arm."""
    means: Floats
    variances: Floats
    """Those of the cells' outcomes, with the divisor n."""
    shared: Floats
    """1 for a period that has both arms, or else 0."""

    @classmethod
    def of(cls, cells: Cells, contrasts: Contrasts) -> "Sides":
        counts, means, squares = (part[:, contrasts.arms] for part in cells[:3])
        some = counts.clip(1)
        return cls(contrasts, some, means, squares / some, np.minimum(counts.min(axis=1), 1))

    @property
    def gaps(self) -> Floats:
        return (self.contrasts.signs * self.means).sum(axis=1) + self.contrasts.offsets

    def spread(self, variances: Floats) -> Floats:
        """The variance of each gap, if outcomes have these variances."""
        return (abs(self.contrasts.signs) * variances / self.counts).sum(axis=1)

    @property
    def sizes(self) -> Floats:
        """As how many outcomes of one arm a gap counts: mn/(m + n)."""
        return self.shared / self.spread(np.ones(1))


def _bounded(sides: Sides, sd: Floats) -> Floats:
    """Bet on each outcome of the rarer arm against the mean of its part of the other's.

    The log wealth, averaged over all the ways to match them, needs only two moments of a match.
    """
    matches = sides.counts.min(axis=1)
    part = sides.counts / matches[:, None]
    low = np.floor(part)
    shrink = (low + 1 - part) / low + (part - low) / (low + 1)  # the mean of 1/(size of a part)
    within = (abs(sides.contrasts.signs) * sides.variances * shrink).sum(axis=1)
    weights, gaps = matches * sides.shared, sides.gaps
    n = weights.sum(axis=0)
    mean = (weights * gaps).sum(axis=0) / n.clip(1)
    variance = (weights * (within + (gaps - mean) ** 2)).sum(axis=0) / n.clip(1)
    return log_wealth(n, mean, variance, sides.contrasts.least(0.0, 1.0))


def _poisson(sides: Sides, sd: Floats) -> Floats:
    """A count of mean μ gives (1 + u)^count the mean e^(uμ), so the two levels cancel."""
    sizes, contrasts = sides.sizes, sides.contrasts
    moves, totals = contrasts.signs * sizes[:, None] / sides.counts, sides.counts * sides.means
    offsets = contrasts.offsets * sizes.sum(axis=0)

    def growth(odds: float) -> Floats:
        stake = odds / (1 + odds)
        return (totals * np.log1p(stake * moves)).sum(axis=(0, 1)) + stake * offsets

    return mixed(growth)


def _known_sd(sides: Sides, sd: Floats) -> Floats:
    return _from_scores(sides.gaps / np.sqrt(sides.spread(sd[sides.contrasts.arms] ** 2)), sides)


def _unknown_sd(sides: Sides, sd: Floats) -> Floats:
    """Welch's statistic has lighter tails than Student's on the smaller sample."""
    from scipy.special import ndtri, stdtr

    degrees = sides.counts.min(axis=1) - 1
    spread = sides.spread(sides.variances * sides.counts / (sides.counts - 1).clip(1))
    known = (degrees > 0) & (spread > 0)
    t = sides.gaps / np.sqrt(np.where(known, spread, 1))
    scores = -np.sign(t) * ndtri(stdtr(degrees.clip(1), -abs(t)).clip(1e-300))
    return _from_scores(scores, sides._replace(shared=sides.shared * known))


def _exponential(sides: Sides, sd: Floats) -> Floats:
    """The ratio of two means has an F law. It can tell only which of them is the larger."""
    from scipy.special import fdtr, ndtri

    (m, n), (x, y) = sides.counts.swapaxes(0, 1), sides.means.swapaxes(0, 1).clip(1e-150)
    scores = sides.contrasts.signs[0] * ndtri(fdtr(2 * m, 2 * n, x / y).clip(1e-15, 1 - 1e-15))
    return _from_scores(scores, sides._replace(shared=sides.shared * is_order(sides.contrasts)))


def is_order(contrasts: Contrasts) -> Floats:
    """Whether a pitfall implies that its challenger's mean is at least its defender's."""
    return (contrasts.signs.sum(axis=0) == 0) & (contrasts.offsets >= 0)


def _from_scores(scores: Floats, sides: Sides) -> Floats:
    """The normal mixture martingale, for scores that are sub-Gaussian in a pitfall."""
    sizes = sides.sizes
    total, size = (np.sqrt(sizes) * scores).sum(axis=0), sizes.sum(axis=0)
    return mixed(lambda effect: effect * total - effect**2 * size / 2)


WEALTH: dict[type[models.Arms], Callable[[Sides, Floats], Floats]] = {
    models.Bernoulli: _bounded,
    models.Poisson: _poisson,
    models.Exponential: _exponential,
    models.Gaussian: _known_sd,
    models.GaussianUnknownSd: _unknown_sd,
}
"""For each family, a log e-value against each contrast being at most 0 in every period."""
