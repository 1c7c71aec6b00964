"""Outcomes summarised by period and arm, and the arms' means once the periods' levels are out."""

from typing import NamedTuple, Self

import numpy as np

from allocation.core.interface import Floats


class Cells(NamedTuple):
    """Each array has a row for each period and a column for each arm. An empty cell holds 0."""

    counts: Floats
    means: Floats
    squares: Floats
    """The sum of the squared deviations from the cell's mean."""
    cubes: Floats
    """The same for cubes; 0 where they are unknown."""

    @classmethod
    def of(cls, counts: Floats, means: Floats, sds: Floats, cubes: Floats | None = None) -> Self:
        """From sample sds, with NaN for what doesn't exist. One row of arms is one period."""
        parts = counts, means, (counts - 1) * sds**2, 0 * counts if cubes is None else cubes
        return cls(*(np.atleast_2d(np.nan_to_num(part)) for part in parts))

    def rescaled(self, low: float, width: float) -> Self:
        """The cells of (outcome − low)/width."""
        means = np.where(self.counts > 0, (self.means - low) / width, 0.0)
        return type(self)(self.counts, means, self.squares / width**2, self.cubes / width**3)

    @property
    def degrees(self) -> Floats:
        """Each arm's degrees of freedom within periods."""
        return (self.counts - 1).clip(0).sum(axis=0)

    @property
    def pooled_means(self) -> Floats:
        """Each arm's mean over all its outcomes; NaN if it has none."""
        n = self.counts.sum(axis=0)
        return (self.counts * self.means).sum(axis=0) / np.where(n > 0, n, np.nan)

    def adjusted_means(self) -> Floats:
        """Each arm's mean, had it been sampled in the same periods as all the others.

        It is the least-squares fit of mean = arm + period, with the periods' levels averaging 0.
        The search starts from levels of 0, so arms that share no period keep their own means.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        n, plain = self.counts, self.pooled_means
        by_period, by_arm = n.sum(axis=1), n.sum(axis=0).clip(1)
        residuals = (n * (self.means - np.nan_to_num(plain))).sum(axis=1)
        scale = abs(self.means).max(initial=0)
        if abs(residuals).sum() <= 1e-13 * scale * n.sum():
            return plain
        shape = len(n), len(n)
        normal = LinearOperator(
            shape, lambda levels: by_period * levels - n @ (levels @ n / by_arm)
        )
        diagonal = LinearOperator(shape, lambda values: values / by_period.clip(1))
        floor = 1e-14 * scale * np.linalg.norm(by_period)
        levels = cg(normal, residuals, rtol=1e-12, atol=floor, maxiter=1000, M=diagonal)[0]
        shifts = levels @ n / by_arm
        # Rounding must not break a tie, as between arms that have the same share of each period.
        return plain - np.round(shifts / scale, 12) * scale
