"""Compare arms within periods, so that their common level may change freely between periods.

docs/periods.md has the proof. Each pitfall is a contrast of two arms, and only the periods that
have both count for it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from allocation.arms import models
from allocation.arms.checks import TOLERATED
from allocation.arms.contrasts import Contrasts, every_contrast
from allocation.arms.families.unknown_sd import student_margins
from allocation.arms.strata import Sides, is_order
from allocation.core.interface import Floats, Names
from allocation.core.wording import arms_in_words, counted
from allocation.queries.builtin import Query
from allocation.stopping.cells import Cells

# These three were chosen on equal arms whose periods vary 2 to 100 times as much as their law
# allows, to keep the error under δ.
STEADY = 1 / 10  # the level of the t-test across periods, as a share of δ
DOUBTFUL = 0.05  # a scatter with a smaller chance under the law lowers that level in proportion
ERRATIC = 0.002  # and with less than this, the period is the unit
CALMEST = 0.1  # the least dispersion that is believed
FEWEST = 4  # about how many periods the t-test takes, for a gap that the law has just passed
USUAL = 5  # outcomes: the weight of the usual variance in a period's own
THIN = 3  # outcomes of an arm in a period
BLOCK = 2**18  # cells at a time


class Scatter(NamedTuple):
    """Each contrast's gaps in the periods that have both arms, weighted by their precision."""

    periods: Floats
    gaps: Floats
    """Their mean; 0 if there is none."""
    precisions: Floats
    """That of the mean, if the gaps vary only as the outcomes within a period do."""
    dispersions: Floats
    """By what factor they vary more than that."""

    @property
    def chances(self) -> Floats:
        """Of so large a dispersion, under the law."""
        from scipy.special import chdtrc

        degrees = (self.periods - 1).clip(1)
        return np.where(
            self.dispersions > TOLERATED, chdtrc(degrees, degrees * self.dispersions), 1
        )

    @property
    def erratic(self) -> Any:
        return self.chances < ERRATIC


class Comparison(NamedTuple):
    """The contrasts of the answer so far, and by how many nats each is ruled out."""

    contrasts: Contrasts
    margins: Floats
    by_law: Floats
    """The margins before the scatter across periods is weighed."""
    scatter: Scatter


class Periods:
    """The cells of an experiment, and the family of their outcomes. `sd` is the known one."""

    def __init__(self, family: type[models.Arms], sd: Floats, cells: Cells) -> None:
        self.family, self.sd, self.cells = family, sd, cells
        stated, degrees = family.moments.variance, cells.degrees
        weights, squares = (cells.counts - 1).clip(0), cells.squares
        if stated:
            weights, squares = cells.counts, cells.counts * stated(cells.means, sd)
        noise = squares.sum(axis=0) / weights.sum(axis=0).clip(1)
        self.noise = np.where(noise > 0, noise, noise.max() or 1.0)
        """Each arm's variance within a period. One that shows none borrows the others'."""
        local = ((squares / self.noise).sum(axis=1) + USUAL) / (weights.sum(axis=1) + USUAL)
        self.widths = np.sqrt(local)[:, None]
        """Each period's sd over the usual one. A sale widens the gaps along with the noise."""
        self.sees_noise = bool(stated or degrees.any())
        self.means = cells.adjusted_means().clip(*family.allowed[:2])

    def filled(self, query: Query) -> Floats:
        """The means, with an arm that has no data as the worst, so that it is never the answer."""
        seen = self.means[~np.isnan(self.means)]
        return np.nan_to_num(self.means, nan=seen[query.ranked(seen)[-1]] if len(seen) else 0.5)

    def compare(self, query: Query, delta: float) -> Comparison:
        """A contrast must be ruled out under the law, and across the periods too.

        Luck that lasts a whole period isn't in the law. So the gaps must also pass a t-test across
        the periods; and if they are erratic, the proven test that takes each period as one sample.
        """
        from scipy.special import stdtr

        contrasts = every_contrast(query, self.filled(query))
        found, each = self.scatter(contrasts), delta / query.contrast_statements(len(self.means))
        degrees = (found.periods - 1).clip(1)
        z = found.gaps * np.sqrt(found.precisions) * (found.periods > 1)
        dispersions = found.dispersions
        if self.sees_noise:  # gaps that agree very closely do so by chance
            dispersions = dispersions.clip(CALMEST)
        t = z / np.sqrt(np.where(dispersions > 1e-12 * z**2, dispersions, np.inf))
        as_units = student_margins(found.periods, t, np.sqrt(degrees), each)
        if self.family.learns_sd and not self.sees_noise:
            return Comparison(contrasts, as_units, as_units, found)

        by_law = self._blocks(contrasts, lambda sides: self.family.within_periods(sides, self.sd))
        by_law += math.log(each)
        steady = math.log(STEADY * delta) - np.log(stdtr(degrees, -t).clip(1e-320))
        steady += np.log((found.chances / DOUBTFUL).clip(1e-300, 1))
        across = np.where(self.as_units(found), as_units, np.maximum(steady, as_units))
        across[(by_law == np.inf) | (not self.sees_noise)] = np.inf
        return Comparison(contrasts, np.minimum(by_law, across), by_law, found)

    def as_units(self, found: Scatter) -> Any:
        """For which contrasts a period counts as one sample."""
        return found.erratic if self.sees_noise else found.periods > 1

    def obstacle(self, found: Comparison, names: Names, remedy: str) -> tuple[str, Floats]:
        """What the periods lack that more samples alone won't give, and the samples that it takes.

        `remedy` says how to do without periods.
        """
        contrasts, margins, by_law, scatter = found
        counts, more, remaining = self.cells.counts, np.zeros(len(self.means)), margins < 0
        apart = (
            remaining
            & (scatter.periods == 0)
            & (counts.sum(axis=0)[contrasts.arms].min(axis=0) > 0)
        )
        if apart.any():
            pair = arms_in_words(contrasts.arms[:, apart.argmax()].tolist(), names)
            return f"No period has both {pair}: sample them side by side, or {remedy}.", more
        if self.family.only_orders and not is_order(contrasts).all():
            kind = self.family.__name__.lower()
            return f"Within periods, {kind} arms can only be put in order: {remedy}.", more
        if remaining.any() and self.sees_noise and np.median(counts[counts > 0]) < THIN:
            return (
                f"Most periods have too few outcomes to compare: use longer ones, or {remedy}.",
                more,
            )
        if not remaining.any():
            return "", more

        x, arms = margins.argmin(), contrasts.arms_of(margins)
        pair = arms_in_words(np.unique(contrasts.arms[:, x]).tolist(), names)
        periods = int(scatter.periods[x])
        usual = np.ceil(counts.sum(axis=0) / np.count_nonzero(counts, axis=0).clip(1))[arms]
        if by_law.min() < 0:
            more[arms] = usual * (periods == 1)
            return "", more
        more[arms] = usual * max(1, FEWEST - periods)
        if scatter.erratic[x]:
            return (
                f"For {pair}, periods vary {scatter.dispersions[x]:,.1f} times as much as chance "
                "would have them, so each counts as one sample: add more periods."
            ), more
        return (
            f"For {pair}, {counted(periods, 'period')} can't yet show that the gap lasts: add "
            f"more periods, or {remedy}."
        ), more

    def scatter(self, contrasts: Contrasts) -> Scatter:
        def measure(sides: Sides) -> Floats:
            weights = sides.shared / sides.spread(self.noise[sides.contrasts.arms])
            periods, total = sides.shared.sum(axis=0), weights.sum(axis=0)
            gaps = sides.gaps / self.widths
            mean = (weights * gaps).sum(axis=0) / np.where(total > 0, total, 1)
            residual = (weights * (gaps - mean) ** 2).sum(axis=0)
            return np.array([periods, mean, total, residual / (periods - 1).clip(1)])

        return Scatter(*self._blocks(contrasts, measure))

    def _blocks(self, contrasts: Contrasts, measure: Callable[[Sides], Floats]) -> Floats:
        step = max(BLOCK // max(len(self.cells.counts), 1), 1)
        blocks = (slice(at, at + step) for at in range(0, max(len(contrasts.offsets), 1), step))
        parts = [measure(Sides.of(self.cells, contrasts.only(block))) for block in blocks]
        return np.concatenate(parts, axis=-1)
