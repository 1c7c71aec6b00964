"""Recognise rows that repeat one unit, such as a user or a question, and so aren't independent.

A column such as the country also recurs, and also moves the outcome, but it does no harm. A unit
shows in how its values fall among the arms, and in outcomes that cluster within an arm.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from allocation.core.interface import Floats
from allocation.core.wording import listing
from allocation.tables.hints import NONE
from allocation.tables.infer import clues
from allocation.tables.infer.rows import Remark, Rows
from allocation.tables.read.arrays import Codes, Mask, as_numpy, is_blank, joined
from allocation.tables.read.table import Column, Table

MOST_ROWS, RUNS = 120_000, 6  # a longer table is judged on some runs of its rows
HARMLESS = 0.03  # repeats for each row: they raise the variance by no more than that share
FEWEST_LEVELS = 8  # of a column that has no other mark of a unit
SUSPECT, PLAIN = 0.02, 0.001  # chances of as much clustering among independent rows


class Unit(NamedTuple):
    column: Column | None = None
    remark: Remark = Remark()


class Groups(NamedTuple):
    """The rows of each arm and each value of a column."""

    arms: Codes
    levels: Codes
    sizes: Codes
    means: Floats
    variances: Floats

    @property
    def shared(self) -> Mask:
        """Which have a value that another arm has too."""
        return np.bincount(self.levels)[self.levels] > 1

    @property
    def nested(self) -> bool:
        """Whether a value keeps to one arm, as a user does, and doesn't merely describe it."""
        arms = len(np.unique(self.arms))
        return 1 < arms < len(self.arms) and 20 * self.shared.sum() < (self.sizes > 1).sum()

    @property
    def balanced(self) -> bool:
        """Whether most come equally often, as the repeats of a design do."""
        sizes, times = np.unique_counts(self.sizes)
        common = sizes[times.argmax()] > 1 and times.max() >= 0.8 * len(self.sizes)
        return bool(common and self.levels.max() >= 2)


def find_unit(
    table: Table,
    spare: list[Column],
    name: str | None,
    rows: Rows,
    used: Mask,
    copies: int = 1,
    *,
    choose: bool = True,
) -> Unit:
    """The named column, or the one that plainly marks units.

    `rows` are those of the table that are `used`, each so many times in a row. Without
    `choose`, even a plain one is only asked about.
    """
    if name:
        return Unit() if name == NONE else _averaged(table.column(name))
    labels = [c for c in spare if c.sample and (clues.is_whole(c) or clues.is_text(c))]
    if not (labels and len(rows.arms)):
        return Unit()
    picked = some_rows(len(rows.arms))
    picked = picked[~np.isnan(rows.means[picked])]
    places = picked // copies if used.all() else np.flatnonzero(used)[picked // copies]
    found = {column: _groups(column, rows.only(picked), places) for column in labels if len(places)}
    # Where each arm answers each item once, another column sorts the items, and repeats none.
    itemised = any(
        g.sizes.max() == 1 and np.bincount(g.levels).mean() > 1.5 for g in found.values()
    )
    suspects, plain = [], []
    for column, groups in found.items():
        # How many other rows share a row's unit. A part of the table shows only that part of them.
        if groups.sizes @ (groups.sizes - 1) * len(used) * copies / len(picked) ** 2 < HARMLESS:
            continue
        nested, balanced, levels = groups.nested, groups.balanced, groups.levels.max() + 1
        named = clues.is_named(column, clues.ITEM, clues.SUBJECT) and (nested or not itemised)
        ratio, chance = _clustering(groups)
        marked = nested or balanced or levels >= FEWEST_LEVELS
        if (named and levels > 1) or (
            marked and ratio > 1.3 and chance < (SUSPECT if nested or balanced else PLAIN)
        ):
            suspects.append(column)
            repeated = (named or balanced) and not itemised and groups.sizes.mean() <= levels
            labelled = clues.is_text(column) or clues.is_label(column)
            if (nested or repeated) and (named or (labelled and chance < PLAIN)):
                plain.append((column, named))
    chosen = [column for column, named in plain if named or len(suspects) == 1]
    if choose and len(chosen) == 1:
        return _averaged(chosen[0])
    if not suspects:
        return Unit()
    doubt = (
        f"Rows that share a value of {listing(suspects, 4)} seem not to be independent: name the "
        f"column of the user or question with --unit, or pass --unit {NONE} if no row repeats one."
    )
    return Unit(remark=Remark(doubt=doubt))


def unit_codes(column: Column, used: Mask | slice) -> Codes:
    """A number for each row's unit. A row that names none is a unit of its own."""
    return _levels(column.values)[used]


def _levels(cells: Any) -> Codes:
    """A number for each value, and a new one for each blank."""
    chunks = pc.dictionary_encode(cells, null_encoding="encode").chunks
    levels = joined(chunks, lambda chunk: as_numpy(chunk.indices, np.int64), np.int64)
    blank = is_blank(cells)
    levels[blank] = levels.max() + 1 + np.arange(np.count_nonzero(blank))
    return levels


def _averaged(column: Column) -> Unit:
    return Unit(column, Remark(f"an arm's rows with the same {column} count as one: their mean"))


def some_rows(count: int, most: int = MOST_ROWS) -> Codes:
    """The positions of all the rows, or of some runs from all over a long table."""
    if count <= most:
        return np.arange(count)
    starts = np.linspace(0, count - most // RUNS, RUNS).astype(np.int64)
    return (starts[:, None] + np.arange(most // RUNS)).ravel()


def _groups(column: Column, rows: Rows, places: Codes) -> Groups:
    levels = _levels(column.take(places))
    width = int(rows.arms.max()) + 1
    pairs, codes, sizes = np.unique(levels * width + rows.arms, False, True, True)
    values = rows.means - rows.means[0]
    means = np.bincount(codes, values) / sizes
    variances = np.bincount(codes, (values - means[codes]) ** 2) / (sizes - 1).clip(1)
    return Groups(pairs % width, pairs // width, sizes, means, variances)


def _clustering(groups: Groups) -> tuple[float, float]:
    """How many times more the groups differ than their own rows explain, and the chance of that.

    What a value adds to all arms alike is taken out first, as it cancels between them.
    """
    from scipy.special import fdtrc

    # A rare value may fall in one arm by chance, and then its own effect can't be taken out.
    counted = groups.sizes > 1
    if (counted & groups.shared).sum() > 0.4 * counted.sum():
        counted &= np.bincount(groups.levels, counted)[groups.levels] > 1
    arms, levels, n, means, variances = Groups._make(part[counted] for part in groups)
    of_arm, of_level = np.bincount(arms, n)[arms], np.bincount(levels, n)[levels]
    residuals = means - np.bincount(arms, n * means)[arms] / of_arm
    shared = of_level > n
    residuals -= shared * np.bincount(levels, n * residuals)[levels] / of_level
    freedom = (1 - n / of_arm) * (1 - shared * n / of_level)
    seen, expected = np.bincount(levels, n * residuals**2), np.bincount(levels, freedom * variances)
    if not freedom.any() or seen.sum() <= 1e-20 * (n * means**2).sum():
        return 1.0, 1.0
    # Satterthwaite's degrees of freedom: a few levels may hold all the variance.
    degrees = max(x.sum() ** 2 / (x**2).sum() for x in (expected, seen + expected) if x.any())
    ratio = seen.sum() / max(expected.sum(), 1e-12 * seen.sum())
    return ratio, float(fdtrc(degrees, degrees * (n - 1).mean(), ratio))
