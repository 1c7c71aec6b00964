"""From a table and the options about it to the arms of each experiment in it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from allocation.tables import clues
from allocation.tables.families import Family
from allocation.tables.groups import select, split
from allocation.tables.guessing import choose_shape
from allocation.tables.hints import Hints
from allocation.tables.pooling import Allowed
from allocation.tables.reading import STANDARD_INPUT, read_table
from allocation.tables.shapes import Observations, Shape
from allocation.tables.summary import Bounds, Summary
from allocation.tables.table import Table
from allocation.wording import quoted

Experiment = tuple[str | None, Summary, dict[str, str]]
"""A group's name, its arms, and what was assumed to read them."""


def experiments(
    source: Any,
    hints: Hints,
    *,
    where: Mapping[str, object],
    by: str | None,
    sheet: str | None,
    decimal: str | None,
    family: Family | None,
    bounds: Bounds | None,
    higher_is_better: bool,
) -> Iterator[Experiment]:
    allowed = _allowed(family, bounds)
    table = select(read_table(source, decimal, sheet), where)
    groups: dict[Any, Table] = {None: table} if by is None else dict(split(table, by))
    if not groups:
        raise ValueError(f"column {quoted(by or '')} is empty, so there are no groups")
    # One reading serves all groups. The largest shows best which it is.
    largest = max(groups.values(), key=lambda group: len(group.rows))
    shape = choose_shape(largest, hints, bounded=bounds is not None)
    for name, group in groups.items():
        own = shape.moved(largest, group)
        arms = own.summarise(group, allowed)
        if bounds and arms.wins is not None:
            raise ValueError("--bounds has no meaning for duels")
        notes = (*arms.notes, *_doubts(own, group, higher_is_better))
        assumed = {"Data": _name(source), "Columns": str(own)}
        if by is not None:
            assumed["Group"] = f"{by} is {quoted(name)}"
        yield name, replace(arms, bounds=bounds or arms.bounds, notes=notes), assumed


def _allowed(family: Family | None, bounds: Bounds | None) -> Allowed:
    if bounds is None:
        return Allowed(*family.bounds, f"--family {family}") if family else Allowed()
    if family:
        raise ValueError("--bounds is a family of its own: leave out --family")
    if len(bounds) != 2 or not -1e50 <= bounds[0] < bounds[1] <= 1e50:
        raise ValueError("--bounds takes the least and the greatest outcome, such as 1,5")
    return Allowed(*bounds, "--bounds")


def _doubts(shape: Shape, table: Table, higher_is_better: bool) -> Iterator[str]:
    if higher_is_better and shape.measure and clues.is_named(shape.measure, clues.COST):
        yield f"A higher {shape.measure} counts as better. If it isn't, pass --lower-is-better."
    if isinstance(shape, Observations) and not shape.pair:
        for column in table.columns:
            unit = column is not shape.arm and clues.is_named(column, clues.ITEM, clues.SUBJECT)
            if unit and clues.repeats(column):
                yield (
                    f"Rows count as independent, though values of {column} recur. If each arm has "
                    "one row for each, pass --pair with that column; if several, average them."
                )


def _name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if str(source) == STANDARD_INPUT else str(source)
    return str(getattr(source, "name", "a file")) if hasattr(source, "read") else "a data frame"
