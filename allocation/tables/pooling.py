"""Pool the rows of each arm, and note what their values show about the outcomes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from allocation.interface import Floats
from allocation.tables import clues
from allocation.tables.arrays import Codes, Mask
from allocation.tables.limits import MAX_ARMS, check_count
from allocation.tables.numbers import last_place
from allocation.tables.summary import Bounds, Summary, lookalikes, pool
from allocation.tables.table import Column, Table
from allocation.wording import counted

RATING_SCALES = [(1.0, 5.0), (0.0, 5.0), (1.0, 7.0), (1.0, 10.0), (0.0, 10.0), (0.0, 100.0)]
MOST_VALUES = 101
EMPTY = "with an empty or NA value"


class Allowed(NamedTuple):
    """The range that an option sets for outcomes."""

    low: float = -np.inf
    high: float = np.inf
    option: str = ""

    def check(self, column: Column, values: Floats) -> None:
        if self.option:
            outside = (values < self.low) | (values > self.high)
            column.refuse(outside, f"is outside the range of {self.option}")


def arms_in(column: Column) -> tuple[list[str], Codes]:
    """The names in a column, and each row's place among them."""
    if len(column) > MAX_ARMS and len(set(column.sample)) > len(column.sample) / 2:
        check_count(column.distinct - bool(column.values.null_count), MAX_ARMS, f"arms in {column}")
    check_count(len(column.coded[0]), MAX_ARMS, f"arms in {column}")
    return column.coded


def by_arm(
    table: Table,
    arm: Column,
    means: Floats,
    sizes: Floats | None = None,
    squares: Floats | None = None,
) -> Summary:
    """Pool the rows of each arm. An arm with no usable row is still an arm."""
    names, codes = arms_in(arm)
    named: Mask = codes >= 0
    empty = np.isnan(means) if sizes is None else np.isnan(sizes + means) & (sizes != 0)
    used = named & ~empty & (True if sizes is None else sizes > 0)
    if not names:
        raise ValueError(f"no row has an arm in {arm}")
    pick = slice(None) if used.all() else used
    batches = [part[pick] for part in (sizes, squares) if part is not None]
    n, centres, sds = pool(len(names), codes[pick], means[pick], *batches)

    left_out = (
        *table.left_out,
        *table.describe_rows(~named, "with no arm"),
        *table.describe_rows(named & empty, EMPTY),
    )
    notes = lookalikes(names)
    if squares is not None and (repeats := np.count_nonzero(np.bincount(codes[pick]) > 1)):
        notes += (f"Rows with the same name were pooled, for {counted(int(repeats), 'arm')}.",)
    return Summary(tuple(names), n, centres, sds, left_out=left_out, notes=notes)


def with_range(arms: Summary, column: Column | None, values: Floats) -> Summary:
    """Mark single outcomes as binary, as shares of a whole, or as ratings, if they look so."""
    if not arms.n.any():
        return arms
    low, high = np.nanmin(values), np.nanmax(values)
    if low < 0 or high > 100:
        return arms
    whole = not any((part > np.floor(part)).any() for part in np.array_split(values, 200))
    if high <= 1:
        return replace(arms, binary=whole, bounds=(0.0, 1.0) if whole or high == 1 else None)
    scales: list[Bounds] = []
    if column and clues.is_named(column, clues.RATING):
        is_score = column.key.endswith("score")  # which may be anything, unless it is small
        scales = RATING_SCALES[:-1] * whole if is_score else RATING_SCALES
    elif whole and arms.n.sum() >= 20:
        scales = RATING_SCALES[:1]
    return replace(arms, bounds=next((s for s in scales if s[0] <= low and high <= s[1]), None))


def with_laws(
    arms: Summary, allowed: Allowed, codes: Codes, values: Floats, sizes: Floats | None = None
) -> Summary:
    """Count how often each arm gave each value, if the values are bounded and few."""
    if arms.binary or not (arms.bounds or np.isfinite(allowed.high)):
        return arms
    for part in values[:10_000], values:  # the head is quick to rule it out
        support = np.unique(part[~np.isnan(part)])
        if len(support) > MOST_VALUES:
            return arms
    codes, size = np.broadcast_to(codes, values.shape), len(arms.names)
    weights = None if sizes is None else np.nan_to_num(sizes)
    counts = [
        np.bincount(codes[hit] + 1, None if weights is None else weights[hit], size + 1)[1:]
        for hit in (values == value for value in support)
    ]
    return replace(arms, laws=(support, np.array(counts, float).T)) if counts else arms


def with_rounding(arms: Summary, column: Column) -> Summary:
    """Warn if means were rounded by more than their standard errors."""
    place = min(map(last_place, column.sample), default=0)
    if not (arms.sds > 0).any() or place <= 2 * np.nanmax(arms.sds / np.sqrt(arms.n.clip(1))):
        return arms
    note = (
        f"The means in {column} are taken as exact. If they were rounded to {place:g}, which is "
        "more than their standard errors, the verdict may be too sure: give more digits."
    )
    return replace(arms, notes=(*arms.notes, note))
