"""Arms that were tried on the same questions or subjects. docs/planning.md has the proof.

Each contrast is tested on the rows that have both of its arms, so what a row adds to all arms
alike cancels, and nothing is assumed of how the arms of one row depend on each other.
"""

import math
from functools import cached_property

import numpy as np

from allocation.interface import Floats
from allocation.models import GaussianUnknownSd
from allocation.planning.beliefs import Beliefs
from allocation.planning.budgets import Budget, Joint
from allocation.planning.contrasts import Contrasts, every_contrast
from allocation.planning.design import TRACE, Verdict, read_evidence, tags
from allocation.planning.independent import Independent
from allocation.planning.outcomes import Outcomes
from allocation.queries import AllGood, Closest, Query, Subset, Threshold
from allocation.stopping.verdicts import evidence
from allocation.tables.summary import Summary

LOG_ODDS = np.linspace(-12, 4, 41)  # of the share of its wealth that each bettor stakes
CAPITAL = 1 / (1 + ((LOG_ODDS + 1.5) / 1.5) ** 2)
CAPITAL /= CAPITAL.sum()
BLOCK = 2**20  # cells at a time


class Paired(Independent):
    def __init__(self, arms: Summary, outcomes: Outcomes, costs: Floats | None) -> None:
        if not (outcomes.estimated or outcomes.is_bounded):
            raise ValueError(
                f"paired rows are compared by their differences, which are not {outcomes.words}: "
                "leave out --family and --sd, or pass --unpaired if the rows are unrelated"
            )
        super().__init__(arms, outcomes, costs)
        self.overhead, self.fickleness = 3.0, 1.0

    def verdict(self, query: Query, delta: float) -> Verdict:
        if not self.knows_noise:
            return super().verdict(query, delta)
        contrasts = every_contrast(query, self.filled(query))
        (n, gaps, variances), delta = self._moments(contrasts), delta / self.statements(query)
        if self.outcomes.is_bounded:
            ends = self.outcomes.low + self.outcomes.width * (contrasts.signs < 0)
            worst = (contrasts.signs * ends).sum(axis=0) + contrasts.offsets
            margins = log_wealth(n, gaps, variances, worst) + math.log(delta)
            order = np.argsort(margins, kind="stable")
            margin, remain = margins[order[0]], order[margins[order] < 0].tolist()
        else:
            # Each statement of `Threshold` is about one stream, so the streams may be dependent.
            apart = self._variances_apart(contrasts)
            sds = np.sqrt(np.where(variances > 1e-12 * apart, variances, apart))
            streams, test = GaussianUnknownSd(gaps.clip(0), sds), Threshold(0.0)
            risk = min(delta * test.statements(len(n)), 0.5)
            found = evidence(streams, test, n, risk, tags(len(n)))
            margin, remain = read_evidence(found)
        arms = contrasts.arms[:, np.array(remain, int)].T.ravel().tolist()
        return Verdict(float(margin), list(dict.fromkeys(arms)))

    def statements(self, query: Query) -> int:
        """A statement that pools several defenders can be rejected through any one of them."""
        others = len(self.means) - 1
        pooled = others if isinstance(query, Subset | AllGood) else 1 + isinstance(query, Closest)
        return super().statements(query) * pooled

    def gaps(self, contrasts: Contrasts) -> Floats:
        return self._moments(contrasts)[1]

    def beliefs(self) -> Beliefs:
        # The arms share what the most often tried one has in common with its closest twin.
        own, arms = self.errors(), np.arange(len(self.means))
        anchor = np.full_like(arms, np.lexsort((self.means, self.counts))[-1])
        signs = np.outer([1.0, -1.0], np.ones(len(arms)))
        contrasts = Contrasts(np.array([arms, anchor]), signs, np.zeros(len(arms)))
        apart = self.budget(contrasts, self.means).variances
        half = np.delete(apart, anchor[0]).min(initial=2 * own[anchor[0]]) / 2
        errors = np.where(arms == anchor, half, apart - half) + np.where(self.seen, 0, np.inf)
        return Beliefs(self.means, errors, max(own[anchor[0]] - half, 0.0))

    def budget(self, contrasts: Contrasts, means: Floats) -> Budget:
        n, gaps, variances = self._moments(contrasts)
        # Until rows show a correlation, expect none. A rule that learns the noise is also slowed
        # by large gaps.
        prior = 1.0 if self.outcomes.is_bounded else 1 / n.clip(1)
        noise = (n * variances + prior * self._variances_apart(contrasts)) / (n + prior)
        gaps = contrasts.gaps(means)
        noise += (self.outcomes.width * abs(gaps) if self.outcomes.is_bounded else gaps**2) / 3
        return Joint(contrasts.arms, noise, n.clip(TRACE), len(means), len(means))

    def _variances_apart(self, contrasts: Contrasts) -> Floats:
        each = self.outcomes.variance(contrasts.arms, self.means[contrasts.arms], 0.0)
        return (abs(contrasts.signs) * each).sum(axis=0)

    def _moments(self, contrasts: Contrasts) -> tuple[Floats, Floats, Floats]:
        """For each contrast: the rows with both arms, and its mean and variance over those."""
        (rows, sums, squares, products), (i, j), (a, b) = self._sums, *contrasts[:2]
        some = rows[i, j].clip(1)
        shift = (a * sums[i, j] + b * sums[j, i]) / some
        square = (a * a * squares[i, j] + 2 * a * b * products[i, j] + b * b * squares[j, i]) / some
        return rows[i, j], contrasts.gaps(self.means) + shift, (square - shift**2).clip(0)

    @cached_property
    def _sums(self) -> Floats:
        """Over the rows that have both arm i and arm j: Σ 1, Σ x_i, Σ x_i² and Σ x_i x_j.

        x is an outcome less its arm's mean, so that nothing large cancels.
        """
        values, size = self.arms.paired, len(self.means)
        assert values is not None
        sums, step = np.zeros((4, size, size)), max(BLOCK // size, size)
        for start in range(0, len(values), step):
            x = values[start : start + step] - self.means
            missing = np.isnan(x)
            x[missing] = 0
            here = 1.0 - missing
            sums += [here.T @ here, x.T @ here, (x * x).T @ here, x.T @ x]
        return sums


def log_wealth(n: Floats, means: Floats, variances: Floats, worst: Floats) -> Floats:
    """A lower bound on the log wealth from betting that values of at least `worst` exceed 0.

    A stake λ multiplies the wealth by 1 + λx at each value x, in units of |worst|. Of all samples
    with this mean and variance, the least favourable has two values: −1, and one above the mean.
    """
    reach = np.where(worst < 0, -worst, 1.0)
    mean, variance = (means / reach).clip(0), variances / reach**2
    upper = mean + variance / (1 + mean)
    losses = (upper - mean) / (upper + 1)
    total = np.full(len(n), -np.inf)
    for log_odds, capital in zip(LOG_ODDS, CAPITAL, strict=True):
        stake = 1 / (1 + math.exp(-log_odds))
        growth = losses * math.log1p(-stake) + (1 - losses) * np.log1p(stake * upper)
        total = np.logaddexp(total, math.log(capital) + n * growth)
    return np.where(worst > 0, np.inf, total)  # such a pitfall lies outside the outcomes' range
