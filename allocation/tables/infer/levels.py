"""Recognise columns that count the levels of a rating, and find what each level is worth."""

import re
from collections.abc import Iterator

import numpy as np

from allocation.core.interface import Floats
from allocation.core.wording import listing
from allocation.tables.infer import clues
from allocation.tables.read.numbers import decimal_mark, last_place, parse
from allocation.tables.read.table import Column, Table

NUMBERED = re.compile(r"(n|count|level|rated|rating|stars?|votes)?(\d{1,2})(stars?)?(count|votes)?")
SCALES: list[dict[str, float]] = [
    {"stronglydisagree": 1, "disagree": 2, "neutral": 3, "agree": 4, "stronglyagree": 5},
    {"verydissatisfied": 1, "dissatisfied": 2, "neutral": 3, "satisfied": 4, "verysatisfied": 5},
    {"verypoor": 1, "poor": 2, "fair": 3, "good": 4, "excellent": 5},
    {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5},
    {"losses": 0, "draws": 0.5, "wins": 1},
    {"losses": 0, "ties": 0.5, "wins": 1},
    {"losses": 0, "wins": 1},
    {"failures": 0, "successes": 1},
    {"failed": 0, "passed": 1},
    {"incorrect": 0, "correct": 1},
    {"downvotes": 0, "upvotes": 1},
]
MOST_LEVELS = 11


def find_levels(
    table: Table, free: list[Column], mean: Column | None
) -> dict[Column, float] | None:
    """The worth of each level, from a column of means that they explain or else from the names."""
    if len(free) > 5 * MOST_LEVELS:
        return None
    counts = [c for c in free if clues.is_numeric(c) and clues.is_whole(c)]
    sizes = [c for c in counts if clues.is_named(c, clues.TRIALS, clues.SIZE, clues.PERHAPS_SIZE)]
    counts = [column for column in counts if column not in sizes]
    named = None if mean else _by_name(table, counts)
    if named and (not sizes or any(_add_up(table, list(named), size) for size in sizes)):
        return named

    means = [mean] if mean else [c for c in free if clues.is_numeric(c) and not clues.is_whole(c)]
    for parts in _partitions(table, counts, sizes):
        fits = {fit: None for column in means if (fit := _fit(table, parts, column))}
        if len(fits) == 1:
            return dict(zip(parts, next(iter(fits)), strict=True))
        if not means:
            example = ",".join(f"{part.name}={i}" for i, part in enumerate(parts, start=1))
            raise ValueError(
                f"columns {listing(parts)} seem to count ratings: say what each is worth, as in "
                f'--levels "{example}", or name one as the successes with --outcome'
            )
    return None


def find_frequencies(
    arm: Column, free: list[Column], outcome: Column | None
) -> tuple[Column, Column] | None:
    """An outcome of few values, and the column that says how often each arm gave each."""
    counts = [c for c in free if clues.is_named(c, clues.FREQUENCY) and clues.is_whole(c)]
    others = (
        [outcome] if outcome else [c for c in free if c not in counts and not clues.is_label(c)]
    )
    if len(counts) != 1 or len(others) != 1 or clues.is_unique(arm):
        return None
    level, cells = others[0], list(zip(arm.cells(0, 1000), others[0].cells(0, 1000), strict=True))
    plausible = outcome or clues.is_named(level, clues.RATING, clues.OUTCOME, clues.MEASURE)
    if not plausible or clues.is_named(level, clues.SUCCESSES, clues.MEAN, clues.RATE):
        return None
    # Every level comes once for an arm, and the arms have their levels in common.
    values = clues.sampled_values(level)
    few = len(values) <= min(MOST_LEVELS, 0.7 * len(cells)) and all(map(float.is_integer, values))
    return (level, counts[0]) if few and len(set(cells)) == len(cells) else None


def _by_name(table: Table, counts: list[Column]) -> dict[Column, float] | None:
    keys = {re.sub(r"^(n_|num_?)|stars?$", "", c.name.casefold()): c for c in counts}
    keys = {re.sub(r"[\W_]", "", name): column for name, column in keys.items()}
    for scale in SCALES:
        if scale.keys() <= keys.keys():
            return {keys[word]: float(value) for word, value in scale.items()}

    levels = {c: float(match[2]) for c in counts if (match := NUMBERED.fullmatch(c.key))}
    values = sorted(levels.values())
    if len(values) < 3 or values[0] > 1 or set(np.diff(values)) != {1}:
        return None
    # Columns 1, 2, 3 may be repeats or raters. Counts of levels differ widely within a row.
    cells = _head(table, list(levels))
    alike = (cells.max(axis=1) <= np.maximum(1.5 * cells.min(axis=1), values[-1])).all()
    return None if alike and not all("star" in column.key for column in levels) else levels


def _partitions(table: Table, counts: list[Column], sizes: list[Column]) -> Iterator[list[Column]]:
    """Runs of three or more neighbouring columns that add up to a sample size."""
    for size in sizes:
        for length in range(min(len(counts), MOST_LEVELS), 2, -1):
            for start in range(len(counts) - length + 1):
                if _add_up(table, parts := counts[start : start + length], size):
                    yield parts


def _add_up(table: Table, parts: list[Column], size: Column) -> bool:
    cells = _head(table, [size, *parts])
    return len(cells) > 0 and bool((cells[:, 1:].sum(axis=1) == cells[:, 0]).all())


def _fit(table: Table, parts: list[Column], mean: Column) -> tuple[float, ...] | None:
    """Round values for the levels that give every mean, to its last digit."""
    cells = _head(table, [mean, *parts])
    cells = cells[cells[:, 1:].any(axis=1)]
    means, shares = cells[:, 0], cells[:, 1:] / cells[:, 1:].sum(axis=1, keepdims=True)
    steps = np.arange(len(parts), dtype=float)
    tried = [steps + 1, steps[::-1] + 1]
    if len(cells) > len(parts):
        tried.append(np.round(2 * np.linalg.lstsq(shares, means)[0]) / 2 + 0.0)
    rounding = max(0.51 * min(map(last_place, mean.sample)), 1e-6 * abs(means).max(initial=0))
    for values in tried:
        if len(cells) and np.ptp(values) and (abs(shares @ values - means) <= rounding).all():
            return tuple(values.tolist())
    return None


def _head(table: Table, columns: list[Column]) -> Floats:
    """The first complete rows of some columns. A bad cell matters only if its column is used."""
    heads = (Column(c.name, c.values[:1000], c.rows[:1000]) for c in columns)
    cells = np.column_stack([parse(c, decimal_mark(table, c, clues.is_whole(c))) for c in heads])
    return cells[np.isfinite(cells).all(axis=1)]
