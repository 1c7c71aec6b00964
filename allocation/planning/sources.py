"""From a table and the options about it to the arms of each experiment in it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from allocation.core.wording import quoted
from allocation.tables.families import Family
from allocation.tables.hints import Hints
from allocation.tables.infer import clues
from allocation.tables.infer.guessing import choose_shape
from allocation.tables.infer.pooling import Allowed
from allocation.tables.read.groups import join, select, split
from allocation.tables.read.reading import STANDARD_INPUT, read_table
from allocation.tables.read.table import Table
from allocation.tables.summary import Bounds, Summary

Group = tuple[str | None, Summary, dict[str, str]]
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
    open_direction: bool,
) -> Iterator[Group]:
    """`open_direction` says that higher counts as better only by default."""
    allowed = _allowed(family, bounds)
    table = select(read_table(source, decimal, sheet), where)
    if hints.arm:
        table, arm = join(table, hints.arm)
        hints = replace(hints, arm=arm)
    groups: dict[Any, Table] = {None: table} if by is None else dict(split(table, by))
    if not groups:
        raise ValueError(f"column {quoted(by or '')} is empty, so there are no groups")
    # One reading serves all groups. The largest shows best which it is.
    largest = max(groups.values(), key=lambda group: len(group.rows))
    shape = choose_shape(largest, hints, bounded=bounds is not None)
    for name, group in groups.items():
        own = shape.moved(largest, group)
        arms = own.summarise(group, allowed, hints)
        if bounds and arms.wins is not None:
            raise ValueError("--bounds has no meaning for duels")
        if open_direction and own.measures and all(map(clues.is_unwanted, own.measures)):
            arms = arms.doubting(
                f"A higher {own.measures[0]} counts as better, though its name suggests otherwise: "
                "pass --lower-is-better or --higher-is-better."
            )
        assumed = {"Data": _name(source), "Columns": str(own), **arms.assumed}
        if by is not None:
            assumed["Group"] = f"{by} is {quoted(name)}"
        yield name, replace(arms, bounds=bounds or arms.bounds, stated=bool(bounds)), assumed


def _allowed(family: Family | None, bounds: Bounds | None) -> Allowed:
    if bounds is None:
        return Allowed(*family.bounds, f"--family {family}") if family else Allowed()
    if family:
        raise ValueError("--bounds is a family of its own: leave out --family")
    return Allowed(*bounds, "--bounds")


def _name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if str(source) == STANDARD_INPUT else str(source)
    return str(getattr(source, "name", "a file")) if hasattr(source, "read") else "a data frame"
