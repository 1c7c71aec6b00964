"""Find the header among the first rows of a file or a sheet."""

import statistics
from collections.abc import Sequence

from allocation.core.wording import counted

HEAD = 100  # rows


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is as full as the data. Titles and export details are narrower."""
    # An index column often has no name, so the first cell always counts as filled.
    filled = [1 + sum(map(bool, row[1:])) for row in rows[:HEAD]]
    usual = statistics.median_low([count for count in filled if count > 1] or [0])
    if not usual:
        raise ValueError("the table needs two columns or more")
    return next(i for i, count in enumerate(filled) if count >= usual)


def describe_titles(above: Sequence[Sequence[str]]) -> str:
    count = sum(map(any, above))
    return f"{counted(count, 'row')} above the header" if count else ""


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return max((j for j, cell in enumerate(cells, start=1) if cell), default=0)
