"""What the user says about a table's columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # importing it loads Arrow
    from allocation.tables.table import Column, Table


class Named(NamedTuple):
    """The columns that hints name."""

    taken: list[Column]
    wins: list[Column]
    levels: dict[Column, float]
    arm: Column | None
    outcome: Column | None
    trials: Column | None
    sd: Column | None
    se: Column | None
    pair: Column | None
    frequency: Column | None
    versus: Column | None


@dataclass(frozen=True)
class Hints:
    """The columns that the user named. docs/files.md explains each."""

    arm: str | None = None
    outcome: str | None = None
    trials: str | None = None
    sd_column: str | None = None
    se_column: str | None = None
    pair: str | None = None
    frequency: str | None = None
    levels: Mapping[str, float] | None = None
    arm_columns: Sequence[str] | None = None
    unpaired: bool = False
    versus: str | None = None
    wins: Sequence[str] | None = None

    def find(self, table: Table) -> Named:
        names = [self.arm, self.outcome, self.trials, self.sd_column, self.se_column]
        names += [self.pair, self.frequency, self.versus]
        single: Any = [None if name is None else table.column(name) for name in names]
        wins = [table.column(name) for name in self.wins or ()]
        levels = {table.column(name): float(value) for name, value in (self.levels or {}).items()}
        taken = [*filter(None, single), *wins, *levels]
        for column in taken:
            if taken.count(column) > 1:
                raise ValueError(f"column {column} is named by two options: it has only one role")
        if self.wins is not None and len(wins) not in (2, 3):
            raise ValueError("--wins takes each side's column, and then perhaps that of the ties")
        if self.levels is not None and len(set(levels.values())) < 2:
            raise ValueError("--levels needs two columns or more, of different worth")
        if self.sd_column and self.se_column:
            raise ValueError("give --sd-column or --se-column, not both")
        return Named(taken, wins, levels, *single)

    def allow(self, shape: str, *options: str) -> None:
        """Refuse any other option, which the table's shape would silently ignore."""
        for field in fields(self):
            if getattr(self, field.name) and field.name not in options:
                raise ValueError(f"{flag(field.name)} has no meaning for a table of {shape}")


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
