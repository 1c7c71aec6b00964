"""Recognise running totals, whose rows each include the ones before, and take their differences.

Sizes that rise don't show it, as traffic may be growing. So the numbers are weighed under both
readings: a running mean moves much less from row to row than the means of separate batches do.
"""

from typing import NamedTuple

import numpy as np

from allocation.core.interface import Floats
from allocation.tables.infer.rows import Remark, Rows
from allocation.tables.read.arrays import Codes
from allocation.tables.summary import Bounds

# Log odds of running totals. They were chosen so that two rows of equal steps are never summed.
POSSIBLE, LIKELY, CERTAIN = 0.5, 3.0, 7.0
TRAFFIC = 0.2  # the scale of the Cauchy law of a batch's log size, given that of the last
UNTIDY = 5.0  # the log odds against running totals that are out of order, or skip some arms
NOISY = 5.0  # and those against batches that vary far more than their outcomes explain
FEWEST_SORTED = 5  # four values are in order by chance once in 12 times

ASSUMED = "rows are running totals, so each counts for what it adds"
DOUBT = (
    "The numbers only rise, as running totals do: pass --cumulative if each row includes the "
    "ones before, or --no-cumulative if it doesn't."
)


class Steps(NamedTuple):
    """Each arm's rows from the smallest up, and what each adds to the last."""

    totals: Rows
    sizes: Floats
    sums: Floats
    earlier: Floats
    """The size of the last row; 0 for an arm's first."""
    order: int
    """1 if the file has them in that order, −1 for its reverse, and else 0."""


def increments(
    rows: Rows, declared: bool | None, bounds: Bounds, rounding: float
) -> tuple[Rows, Remark]:
    """Batches that don't overlap. `rounding` is what the last digit of a mean is worth."""
    if declared is False or not len(rows.arms):
        return rows, Remark()
    steps = _steps(rows if rows.periods is None else rows.merged(rows.periods))
    slack = (steps.earlier + steps.sizes) * (rounding + 1e-12 * abs(steps.totals.means))
    with np.errstate(invalid="ignore"):  # no sample at all, of an unbounded outcome
        low, high = (np.nan_to_num(end * steps.sizes) for end in bounds)
    possible = ((low - slack <= steps.sums) & (steps.sums <= high + slack)).all()
    if declared and not possible:
        raise ValueError("--cumulative needs running totals, but here a total falls as n rises")
    if declared:
        return _differences(steps, bounds), Remark(ASSUMED)
    if not (possible and (steps.sizes * steps.earlier).any()):
        return rows, Remark()
    by_sizes = _odds_by_sizes(steps)
    by_means, *noisier = (_odds_by_means(steps, rounding, each) for each in (1, 5, 25))
    certain = by_means + by_sizes > CERTAIN and by_means > LIKELY
    suspect = max(by_means, max(noisier) - NOISY) + by_sizes > POSSIBLE
    doubt = DOUBT if suspect and not certain else ""
    if min(by_means + by_sizes - LIKELY, by_means + LIKELY) > 0:
        return _differences(steps, bounds), Remark(ASSUMED, doubt)
    return rows, Remark(doubt=doubt)


def direction(values: Floats) -> int:
    """1 if the values are sorted upward, −1 if downward, and else 0. NaNs don't count."""
    for part in values[:100], values:  # the head is quick to rule it out
        steps = np.diff(part[~np.isnan(part)])
        rises, falls = (steps > 0).any(), (steps < 0).any()
        if rises and falls:
            return 0
    return int(rises) - int(falls) if len(steps) + 1 >= FEWEST_SORTED else 0


def are_sums(rows: Rows) -> bool:
    """Whether each arm has one value for each period, and they only rise."""
    assert rows.periods is not None
    arms = int(rows.arms.max(initial=0)) + 1
    if len(rows.arms) > arms * (int(rows.periods.max(initial=0)) + 1):
        return False
    order = np.argsort(rows.arms, kind="stable")
    each = np.split(rows.means[order], np.flatnonzero(np.diff(rows.arms[order])) + 1)
    return all(map(direction, each))


def gains(arms: Codes, values: Floats) -> Floats:
    """What each of an arm's running sums adds to the next smaller."""
    order, found = np.lexsort((values, arms)), np.empty(len(values))
    first = np.diff(arms[order], prepend=-2) != 0
    found[order] = np.where(first, values[order], np.diff(values[order], prepend=0))
    return found


def _steps(rows: Rows) -> Steps:
    assert rows.sizes is not None
    # Of two equal rows, the earlier is that of the period with less in all.
    all_arms = (
        0 * rows.sizes
        if rows.periods is None
        else np.bincount(rows.periods, rows.sizes)[rows.periods]
    )
    order = np.lexsort((all_arms, rows.sizes, rows.arms))
    totals, n = rows.only(order), rows.sizes[order]
    later = np.diff(totals.arms, prepend=-1) == 0
    earlier, sums = later * np.roll(n, 1), n * totals.means
    moves = np.diff(order, prepend=0)[later & (n > earlier)]
    way = int((moves > 0).all()) - int((moves < 0).all())
    return Steps(totals, n - earlier, sums - later * np.roll(sums, 1), earlier, way)


def _differences(steps: Steps, bounds: Bounds) -> Rows:
    totals, sizes, earlier = steps.totals, steps.sizes, steps.earlier
    assert totals.squares is not None
    means = (steps.sums / sizes.clip(1)).clip(*bounds)
    between = earlier * sizes / (earlier + sizes) * (means - np.roll(totals.means, 1)) ** 2
    squares = (totals.squares - (earlier > 0) * np.roll(totals.squares, 1) - between).clip(0)
    return totals._replace(means=means, sizes=sizes, squares=squares).only(sizes > 0)


def _odds_by_means(steps: Steps, rounding: float, dispersion: float) -> float:
    """Each batch's sum, given the mean of the last. Student's law lets a few periods be unusual."""
    totals, n = steps.totals, steps.earlier + steps.sizes
    assert totals.squares is not None
    told, noise = (steps.earlier > 0) & (totals.squares > 0), totals.squares / n

    def log_density(sizes: Floats, sums: Floats, noise: Floats) -> float:
        last = np.roll(np.maximum.accumulate(np.where(sizes > 0, np.arange(len(n)), 0)), 1)
        misses = sums - sizes * sums[last] / sizes[last]
        growth = 1 + sizes / sizes[last]
        variances = noise * (sizes + 1) * growth + (n * growth * rounding) ** 2 / 6
        misses, variances = misses[told], variances[told]
        return float((-np.log(variances) / 2 - 3 * np.log1p(misses**2 / variances / 5)).sum())

    return log_density(steps.sizes, steps.sums, dispersion * noise) - log_density(
        n, n * totals.means, noise
    )


def _odds_by_sizes(steps: Steps) -> float:
    """Batches tend to be alike in size. The arms share their traffic, so they count as one."""
    grew = steps.sizes > 0
    arms, sizes, earlier = steps.totals.arms[grew], steps.sizes[grew], steps.earlier[grew]
    later, place = earlier > 0, np.arange(len(arms)) - np.searchsorted(arms, arms)
    apart = np.log1p(sizes[later] / earlier[later])
    added = np.log(sizes / np.roll(sizes, 1))[later]
    odds = np.log1p((apart / TRAFFIC) ** 2) - np.log1p((added / TRAFFIC) ** 2)
    odds += abs(steps.order) * np.log1p(np.minimum(earlier / sizes, place)[later])
    # With no dates, only the layout can show which rows follow each other.
    untidy = steps.order < 1 or np.ptp(np.unique_counts(steps.totals.arms).counts) > 0
    penalty = UNTIDY * (untidy and steps.totals.periods is None)
    return float(odds.sum() / len(np.unique(arms[later])) - penalty)
