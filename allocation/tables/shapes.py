"""The shapes that a table of results can have, and how each reduces to a Summary."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from allocation.interface import Floats
from allocation.tables import clues
from allocation.tables.limits import MAX_ARMS, MAX_CELLS, MAX_PAIRED_ARMS, check_count
from allocation.tables.numbers import read_numbers
from allocation.tables.pooling import EMPTY, Allowed, by_arm, with_laws, with_range, with_rounding
from allocation.tables.summary import Summary, lookalikes, pool
from allocation.tables.table import Column, Table
from allocation.wording import counted, listing, quoted


class Shape(ABC):
    """The columns in use. As text, it says how they are read."""

    @abstractmethod
    def summarise(self, table: Table, allowed: Allowed) -> Summary: ...

    @property
    def measure(self) -> Column | None:
        """The column whose name says what is measured."""
        return getattr(self, "outcome", None)

    def moved(self, old: Table, new: Table) -> Self:
        """The same shape, for other rows of the same columns."""
        twins = dict(zip(old.columns, new.columns, strict=True))

        def move(part: Any) -> Any:
            if isinstance(part, dict):
                return {twins[column]: value for column, value in part.items()}
            return tuple(map(move, part)) if isinstance(part, tuple) else twins.get(part, part)

        return type(self)(**{name: move(part) for name, part in vars(self).items()})


@dataclass(frozen=True)
class Observations(Shape):
    """A row for each observation. Rows with the same `pair` are of one question or subject."""

    arm: Column
    outcome: Column
    pair: Column | None = None
    frequency: Column | None = None
    """How many observations a row stands for."""

    def __str__(self) -> str:
        paired = f", paired by {self.pair}" if self.pair else ""
        times = f", as many as {self.frequency} says" if self.frequency else ""
        return f"arms in {self.arm}; single observations in {self.outcome}{paired}{times}"

    def summarise(self, table: Table, allowed: Allowed) -> Summary:
        values = read_numbers(table, self.outcome)
        allowed.check(self.outcome, values)
        sizes = read_numbers(table, self.frequency, counts=True) if self.frequency else None
        arms = with_range(by_arm(table, self.arm, values, sizes), self.outcome, values)
        if self.pair:
            return replace(arms, paired=self._pivot(self.pair, values))
        return with_laws(arms, allowed, self.arm.coded[1], values, sizes)

    def _pivot(self, pair: Column, values: Floats) -> Floats:
        (names, arms), (items, rows) = self.arm.coded, pair.coded
        check_count(len(names), MAX_PAIRED_ARMS, "paired arms")
        check_count(len(names) * len(items), MAX_CELLS, "cells in the paired table")
        used = (arms >= 0) & ~np.isnan(values)
        pair.refuse(used & (rows < 0), "is empty, so the row can't be paired")
        places = rows[used].astype(np.int64) * len(names) + arms[used]
        paired = np.full((len(items), len(names)), np.nan)
        paired.flat[places] = values[used]
        if np.count_nonzero(~np.isnan(paired)) < len(places):
            used[np.flatnonzero(used)[np.unique(places, return_index=True)[1]]] = False
            pair.refuse(used, "comes twice for one arm: average those rows first")
        return paired


@dataclass(frozen=True)
class Successes(Shape):
    arm: Column
    outcome: Column
    trials: Column

    def __str__(self) -> str:
        return f"arms in {self.arm}; successes in {self.outcome} out of {self.trials}"

    def summarise(self, table: Table, allowed: Allowed) -> Summary:
        sizes = read_numbers(table, self.trials, counts=True)
        successes = read_numbers(table, self.outcome, counts=True)
        if (excess := successes > sizes).any():
            i = int(excess.argmax())
            arm = quoted(self.arm.cell(i))
            raise self.outcome.error(i, f"exceeds the {sizes[i]:.0f} trials of arm {arm}")
        rates = successes / np.maximum(sizes, 1)
        allowed.check(self.outcome, rates)
        arms = by_arm(table, self.arm, rates, sizes, successes * (1 - rates))
        return replace(arms, binary=True, bounds=(0.0, 1.0))


@dataclass(frozen=True)
class Rates(Shape):
    """Means of bounded outcomes, such as accuracies, with their sizes."""

    arm: Column
    outcome: Column
    trials: Column

    def __str__(self) -> str:
        return f"arms in {self.arm}; rates in {self.outcome}, n in {self.trials}"

    def summarise(self, table: Table, allowed: Allowed) -> Summary:
        sizes = read_numbers(table, self.trials, counts=True)
        rates = read_numbers(table, self.outcome)
        if not np.isfinite(allowed.high):
            signed = any(cell.endswith("%") for cell in self.outcome.sample)
            percent = clues.PERCENT.fullmatch(self.outcome.name) or (rates > 1).any()
            allowed = Allowed(0.0, 100.0 if percent and not signed else 1.0, "a rate")
        allowed.check(self.outcome, rates)
        most = sizes * (rates - allowed.low) * (allowed.high - rates)  # that bounds can allow
        arms = by_arm(table, self.arm, rates, sizes, most)
        return with_rounding(replace(arms, bounds=allowed[:2]), self.outcome)


@dataclass(frozen=True)
class Means(Shape):
    """Means with their sizes and spreads."""

    arm: Column
    outcome: Column
    trials: Column
    spread: Column
    kind: str
    """What the spread is: "sd", "standard errors" or "variances"."""

    def __str__(self) -> str:
        spread = f"{self.kind} in {self.spread}"
        return f"arms in {self.arm}; means in {self.outcome}, {spread}, n in {self.trials}"

    def summarise(self, table: Table, allowed: Allowed) -> Summary:
        sizes = read_numbers(table, self.trials, counts=True)
        means, spreads = read_numbers(table, self.outcome), read_numbers(table, self.spread)
        allowed.check(self.outcome, means)
        self.spread.refuse(spreads < 0, "is negative, which no spread is")
        missing = np.isnan(spreads) & ~np.isnan(means) & (sizes > 1)
        self.spread.refuse(missing, "is missing: a mean needs its spread")
        if len({c.sample[0].endswith("%") for c in (self.outcome, self.spread) if c.sample}) > 1:
            raise ValueError(
                f"{self.outcome} and {self.spread} must both be percentages, or neither"
            )
        variances = np.nan_to_num(spreads) ** (1 if self.kind == "variances" else 2)
        variances *= sizes if self.kind == "standard errors" else 1
        arms = by_arm(table, self.arm, means, sizes, (sizes - 1) * variances)
        return with_rounding(arms, self.outcome)


@dataclass(frozen=True)
class Levels(Shape):
    """A column for each value that an outcome can have, which counts how often it did."""

    arm: Column
    levels: dict[Column, float]

    def __str__(self) -> str:
        levels = listing([f"{value:g} in {column}" for column, value in self.levels.items()])
        return f"arms in {self.arm}; counts of the outcome {levels}"

    def summarise(self, table: Table, allowed: Allowed) -> Summary:
        counts = np.column_stack([read_numbers(table, c, counts=True) for c in self.levels])
        values, sizes = np.array(list(self.levels.values())), counts.sum(axis=1)
        low, high = min(self.levels.values()), max(self.levels.values())
        if low < allowed.low or high > allowed.high:
            raise ValueError(f"the levels are outside the range of {allowed.option}")
        for column, empty in zip(self.levels, np.isnan(counts).T, strict=True):
            partly = empty & ~np.isnan(counts).all(axis=1)
            column.refuse(partly, "is empty beside other counts: write 0 if there were none")
        means = counts @ values / np.maximum(sizes, 1)
        squares = (counts * (values - means[:, None]) ** 2).sum(axis=1)
        arms = by_arm(table, self.arm, means, sizes, squares)
        arms = replace(arms, binary=set(values) == {0, 1}, bounds=(low, high))
        if len(values) == 2:
            return arms
        codes = self.arm.coded[1] + 1
        totals = [np.bincount(codes, np.nan_to_num(c), len(arms.n) + 1)[1:] for c in counts.T]
        return replace(arms, laws=(values, np.column_stack(totals)))


@dataclass(frozen=True)
class ArmColumns(Shape):
    """A column for each arm. Unless told otherwise, a row is one question or subject."""

    columns: tuple[Column, ...]
    paired: bool = True

    def __str__(self) -> str:
        rows = "paired" if self.paired else "not paired"
        return f"a column for each arm: {listing(self.columns, 5)}; rows are {rows}"

    def summarise(self, table: Table, allowed: Allowed) -> Summary:
        names = [column.name for column in self.columns]
        check_count(len(names), MAX_PAIRED_ARMS if self.paired else MAX_ARMS, "columns of arms")
        if len(known := Counter(names)) < len(names):
            name, times = known.most_common(1)[0]
            raise ValueError(f"{times} columns are called {quoted(name)}: rename one")
        values = np.empty((len(table.rows), len(names)), order="F")
        parts = []
        for column, cells in zip(self.columns, values.T, strict=True):
            cells[:] = read_numbers(table, column)
            allowed.check(column, cells)
            seen = cells[~np.isnan(cells)]
            parts.append(pool(1, np.zeros(len(seen), np.intp), seen))
        n, means, sds = np.concatenate(parts, axis=1)

        empty = int(values.size - n.sum())
        unused = [column for column in table.columns if column.name not in known]
        left_out = table.left_out + (f"{counted(empty, 'cell')} {EMPTY}",) * bool(empty)
        left_out += (f"{counted(len(unused), 'column')} ({listing(unused, 5)})",) * bool(unused)
        shared = self.paired and n.sum() > np.count_nonzero(~np.isnan(values).all(axis=1))
        arms = Summary(tuple(names), n, means, sds, left_out=left_out, notes=lookalikes(names))
        arms = with_range(arms, None, values)
        if shared:
            return replace(arms, paired=values)
        return with_laws(arms, allowed, np.arange(len(names)), values)
