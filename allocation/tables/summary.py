"""Reduce a table to each arm's sample size, mean and standard deviation."""

import math
import unicodedata
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from allocation.interface import Floats
from allocation.tables.columns import Columns
from allocation.tables.families import Family
from allocation.tables.numbers import read_numbers
from allocation.tables.table import Column, Table
from allocation.wording import counted, listing, quoted

MAX_ARMS = 100_000


@dataclass(frozen=True)
class Summary:
    """A summary of each arm, in order of first appearance. NaN marks what doesn't exist."""

    names: tuple[str, ...]
    n: Floats
    means: Floats
    sds: Floats
    binary: bool = False
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def summarise(table: Table, columns: Columns, family: Family | None = None) -> Summary:
    """Pool each arm's rows. With a family, outcomes outside its range are refused."""
    # Every shape of row is a batch: a size, a sum, and the squared deviations from its mean.
    if columns.trials and columns.sd:
        sizes, sums, squares = _read_means(table, columns.outcome, columns.trials, columns.sd)
    elif columns.trials:
        sizes, sums, squares = _read_successes(table, columns.outcome, columns.trials, columns.arm)
    else:
        sums = read_numbers(table, columns.outcome)
        sizes, squares = np.ones_like(sums), np.zeros_like(sums)

    named = np.array([bool(name) for name in columns.arm.cells])
    complete = ~np.isnan(sizes + sums)
    used = named & complete & (sizes > 0)
    if not used.any():
        raise ValueError(f"no row has both an arm in {columns.arm} and data in {columns.outcome}")
    means = np.divide(sums, sizes, out=np.full_like(sums, np.nan), where=used)
    if family:
        low, high = family.bounds
        outside = (means < low) | (means > high)
        _refuse(columns.outcome, outside, f"is outside the range of --family {family}")

    groups = _group(columns.arm, used)
    n, arm_means, sds = np.array(
        [_pool(sizes[rows], sums[rows], squares[rows]) for rows in groups.values()]
    ).T
    binary = not columns.sd and bool(columns.trials or np.isin(sums[used], (0, 1)).all())
    left_out = [
        *table.left_out,
        *_describe_rows(columns.arm, ~named, "with no arm"),
        *_describe_rows(columns.arm, named & ~complete, "with an empty or NA value"),
    ]
    notes = _lookalikes(list(groups))
    if columns.trials and (repeats := sum(len(rows) > 1 for rows in groups.values())):
        notes.append(f"Rows with the same name were pooled, for {counted(repeats, 'arm')}.")
    return Summary(tuple(groups), n, arm_means, sds, binary, tuple(left_out), tuple(notes))


def _read_successes(
    table: Table, outcome: Column, trials: Column, arm: Column
) -> tuple[Floats, Floats, Floats]:
    sizes = read_numbers(table, trials, counts=True)
    successes = read_numbers(table, outcome, counts=True)
    if (excess := successes > sizes).any():
        i = int(excess.argmax())
        raise outcome.error(i, f"exceeds the {sizes[i]:.0f} trials of arm {quoted(arm.cells[i])}")
    return sizes, successes, successes * (sizes - successes) / np.maximum(sizes, 1)


def _read_means(
    table: Table, outcome: Column, trials: Column, sd: Column
) -> tuple[Floats, Floats, Floats]:
    sizes = read_numbers(table, trials, counts=True)
    means, sds = read_numbers(table, outcome), read_numbers(table, sd)
    _refuse(sd, sds < 0, "is negative, which no standard deviation is")
    _refuse(sd, np.isnan(sds) & ~np.isnan(means) & (sizes > 1), "is missing: a mean needs its sd")
    return sizes, sizes * means, (sizes - 1) * np.nan_to_num(sds) ** 2


def _group(arm: Column, used: NDArray[np.bool_]) -> dict[str, list[int]]:
    """The positions of each arm's usable rows. An arm that has none is still an arm."""
    groups: dict[str, list[int]] = {name: [] for name in arm.cells if name}
    if len(groups) > MAX_ARMS:
        raise ValueError(f"column {arm} has {len(groups):,} names: the limit is {MAX_ARMS:,} arms")
    for position in np.flatnonzero(used).tolist():
        groups[arm.cells[position]].append(position)
    return groups


def _pool(sizes: Floats, sums: Floats, squares: Floats) -> tuple[float, float, float]:
    """The size, mean and sample standard deviation of several batches together."""
    n = sizes.sum()
    if n == 0:
        return 0, math.nan, math.nan
    # Rounding must neither break a tie between arms nor give a constant arm some spread.
    means = sums / sizes
    mean = float(f"{math.fsum(sums) / n:.15g}")
    between = sizes @ (means - mean) ** 2 if np.ptp(means) else 0.0
    return n, mean, math.sqrt((squares.sum() + between) / (n - 1)) if n > 1 else math.nan


def _refuse(column: Column, bad: NDArray[np.bool_], problem: str) -> None:
    if bad.any():
        raise column.error(int(bad.argmax()), problem)


def _describe_rows(column: Column, chosen: NDArray[np.bool_], reason: str) -> list[str]:
    rows = list(compress(column.rows, chosen))
    return [f"{counted(len(rows), 'row')} {reason} ({listing(rows, limit=3)})"] if rows else []


def _lookalikes(names: list[str]) -> list[str]:
    """A warning about names that may be one arm typed in two ways."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        key = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        spellings.setdefault(key, []).append(quoted(name))
    alike = [" / ".join(group) for group in spellings.values() if len(group) > 1]
    if not alike:
        return []
    return [
        "Names that differ only in letter case, spacing or a final point count as different "
        f"arms: {listing(alike, limit=2)}."
    ]
