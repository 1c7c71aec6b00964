"""Arms that were tried on the same questions or subjects. docs/planning.md has the proof.

Each contrast is tested on the rows that have both of its arms, so what a row adds to all arms
alike cancels, and nothing is assumed of how the arms of one row depend on each other.
"""

import math
from functools import cached_property

import numpy as np

from allocation.arms.checks import LawCheck, check_law
from allocation.arms.contrasts import Contrasts, every_contrast, nearest_contrasts
from allocation.arms.families.unknown_sd import student_margins
from allocation.arms.streams import log_wealth
from allocation.core.interface import Floats
from allocation.planning.beliefs import Beliefs
from allocation.planning.budgets import Budget, Joint
from allocation.planning.design import TRACE, Verdict
from allocation.planning.independent import Independent
from allocation.planning.outcomes import Outcomes
from allocation.queries.builtin import Query
from allocation.stopping.cells import Cells
from allocation.tables.summary import Summary

BLOCK = 2**20  # cells at a time


class Paired(Independent):
    def __init__(self, arms: Summary, outcomes: Outcomes, costs: Floats | None) -> None:
        if not (outcomes.estimated or outcomes.is_bounded):
            raise ValueError(
                f"paired rows are compared by their differences, which are not {outcomes.words}: "
                "leave out --family and --sd, or pass --unpaired if the rows are unrelated"
            )
        super().__init__(arms, outcomes, costs)
        self.overhead, self.variance_ratio = 3.0, 1.0

    @property
    def premises(self) -> list[str]:
        law = self.outcomes.premise if self.outcomes.is_bounded else "Gaussian differences"
        rows = "units" if "Units" in self.arms.assumed else "rows"
        law = law if self.declared else self.outcomes.premise
        return [f"independent {rows}", law, "differences that are constant over time"]

    def verdict(self, query: Query, delta: float) -> Verdict:
        if not self.knows_noise:
            return super().verdict(query, delta)
        contrasts = every_contrast(query, self.filled(query))
        (n, gaps, variances), delta = self._moments(contrasts), delta / self.statements(query)
        if self.outcomes.is_bounded:
            worst = contrasts.least(self.outcomes.low, self.outcomes.low + self.outcomes.width)
            margins = log_wealth(n, gaps, variances, worst) + math.log(delta)
        else:
            apart = self._variances_apart(contrasts)
            sds = np.sqrt(np.where(variances > 1e-12 * apart, variances, apart))
            margins = student_margins(n, gaps, sds, delta)
        return Verdict(float(margins.min()), contrasts.arms_of(margins))

    def check(self, query: Query, margin: float) -> LawCheck:
        """It is the contrasts that must be Gaussian, not the arms."""
        values, shortfall = self.arms.paired, np.zeros(len(self.means))
        assert values is not None
        if self.outcomes.is_bounded:
            return LawCheck("", "", shortfall)
        contrasts = nearest_contrasts(query, self.filled(query))
        n, gaps, variances = self._moments(contrasts)
        cubes, names = np.zeros(len(n)), []
        for x, (arms, signs) in enumerate(zip(contrasts.arms.T, contrasts.signs.T, strict=True)):
            deviations = values[:, arms] @ signs + contrasts.offsets[x] - gaps[x]
            cubes[x] = np.nansum(deviations * deviations * deviations)
            names.append(" against ".join(dict.fromkeys(self.quoted_names[arm] for arm in arms)))
        plain = variances > 1e-12 * self._variances_apart(contrasts)
        cells = Cells(*np.array([n, gaps, n * variances * plain, cubes])[:, None])
        found = check_law(
            self.outcomes.law, self.outcomes.sds, cells, margin, names, independent=False
        )
        np.maximum.at(shortfall, contrasts.arms, found.shortfall[None])
        return found._replace(shortfall=shortfall)

    def statements(self, query: Query) -> int:
        return query.contrast_statements(len(self.means))

    def gaps(self, contrasts: Contrasts) -> Floats:
        return self._moments(contrasts)[1]

    def beliefs(self) -> Beliefs:
        # Split each error into its own part and one that all arms share. The anchor is the most
        # sampled arm, and its own part is half the least variance of a contrast with it.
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
