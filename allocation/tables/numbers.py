"""Read a column's cells as numbers: decimal commas, thousands, percentages, TRUE and FALSE."""

import math
import re
import unicodedata

import numpy as np

from allocation.interface import Floats
from allocation.tables.table import Column, DecimalMark, Table
from allocation.wording import quoted

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
LARGEST = 1e100  # squares of outcomes must stay finite


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)? ?%?")


NOTATIONS = {
    DecimalMark.POINT: (_pattern(".", ","), str.maketrans("", "", ", '%")),
    DecimalMark.COMMA: (_pattern(",", "."), str.maketrans(",", ".", ". '%")),
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def possible_values(cell: str) -> dict[DecimalMark, float]:
    """The cell's value with each decimal mark that can read it; empty for text."""
    text = unicodedata.normalize("NFKC", cell).casefold().replace("−", "-")
    if text in TRUTH:
        return dict.fromkeys(DecimalMark, TRUTH[text])
    scale = 100 if text.endswith("%") else 1
    return {
        mark: float(text.translate(plain)) / scale
        for mark, (pattern, plain) in NOTATIONS.items()
        if pattern.fullmatch(text)
    }


def read_numbers(table: Table, column: Column, *, counts: bool = False) -> Floats:
    """The column's numbers, with NaN where one is missing. Counts are whole and not negative."""
    readings = {
        cell: possible_values(cell) for cell in dict.fromkeys(column.cells) if not is_missing(cell)
    }
    mark = _decimal_mark(table, column, readings, counts)
    values = {cell: reading[mark] for cell, reading in readings.items()}
    first = next(iter(values), "")
    for cell, value in values.items():
        if abs(value) > LARGEST:
            raise _error(column, cell, f"is too large: the limit is {LARGEST:g}")
        if cell.endswith("%") != first.endswith("%"):
            raise _error(column, cell, f"and {quoted(first)} are not both percentages")
        if counts and (value < 0 or not value.is_integer() or cell.endswith("%")):
            raise _error(column, cell, "is not a count: it must be a whole number, 0 or more")
    return np.array([values.get(cell, math.nan) for cell in column.cells])


def _decimal_mark(
    table: Table, column: Column, readings: dict[str, dict[DecimalMark, float]], counts: bool
) -> DecimalMark:
    """The one mark that reads the whole column."""
    marks = {table.decimal} if table.decimal else set(DecimalMark)
    for cell, reading in readings.items():
        if not reading:
            raise _error(column, cell, "is not a number")
        if marks.isdisjoint(reading):
            raise _error(column, cell, f"does not fit the column's decimal {marks.pop()}")
        marks.intersection_update(reading)
    if len(marks) == 1:
        return marks.pop()

    for cell, reading in readings.items():
        point, comma = reading[DecimalMark.POINT], reading[DecimalMark.COMMA]
        # Files with decimal commas use semicolons, so elsewhere 1.234 is what it seems.
        plain = "," not in cell and table.separator != ";"
        if point != comma and not plain and not (counts and table.separator == ","):
            raise _error(
                column, cell, f"could be {point:g} or {comma:g}: pass --decimal point or comma"
            )
    return DecimalMark.POINT


def _error(column: Column, cell: str, problem: str) -> ValueError:
    return column.error(column.cells.index(cell), problem)
