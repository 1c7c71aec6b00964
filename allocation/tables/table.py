"""A table as it was typed: named columns of text that remember their rows."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from allocation.wording import listing, quoted


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True, eq=False)
class Column:
    """One column. `rows` numbers its cells as a spreadsheet would, from 1."""

    name: str
    cells: Sequence[str]
    rows: Sequence[int]

    def __str__(self) -> str:
        return quoted(self.name)

    @property
    def key(self) -> str:
        return name_key(self.name)

    def error(self, position: int, problem: str) -> ValueError:
        """An error about one cell. `problem` continues a sentence that starts with its text."""
        place = f"row {self.rows[position]}, column {self}"
        return ValueError(f"{place}: {quoted(self.cells[position])} {problem}")


@dataclass(frozen=True)
class Table:
    """Columns, what is known of how their numbers are written, and what reading left out."""

    columns: tuple[Column, ...]
    separator: str
    decimal: DecimalMark | None = None
    left_out: tuple[str, ...] = ()

    def column(self, name: str) -> Column:
        """The column of that name. Letter case, spaces and punctuation only break ties."""
        matches = [column for column in self.columns if column.name == name] or [
            column for column in self.columns if column.key == name_key(name)
        ]
        if not matches:
            raise ValueError(f"no column is called {quoted(name)}: found {listing(self.columns)}")
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are called {quoted(name)}: rename one")
        return matches[0]


def name_key(name: str) -> str:
    """A name without letter case, spaces or punctuation: `Sample Size` is `samplesize`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())
