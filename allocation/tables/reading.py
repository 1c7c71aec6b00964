"""Read delimited text into a Table: find the header, and drop what is not data."""

import io
import math
import re
import statistics
import unicodedata
from pathlib import Path
from typing import NamedTuple

from allocation.tables.numbers import possible_values
from allocation.tables.table import Column, DecimalMark, Table, name_key
from allocation.wording import counted, quoted

MAX_MEGABYTES = 20
SEPARATORS = [",", ";", "\t", "|"]
TOTAL = re.compile(r"(grand|sub)?totals?")
PERHAPS_TOTAL = re.compile(r"all|gesamt|overall|sum|summe")  # these are names of arms too


class Row(NamedTuple):
    number: int
    cells: list[str]


def read_table(path: Path, decimal: DecimalMark | None = None) -> Table:
    """Read a CSV or TSV file of at most MAX_MEGABYTES."""
    from bs4 import UnicodeDammit

    limit = MAX_MEGABYTES * 10**6
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ValueError(
            f"the file is larger than the limit of {MAX_MEGABYTES} MB: "
            "keep only the columns you need, or total it to one row for each arm"
        )
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError("the file is not plain text (it holds NUL bytes): save it as CSV")
    return parse_table(text, decimal)


def parse_table(text: str, decimal: DecimalMark | None = None) -> Table:
    """Read a table from delimited text."""
    if not text.strip():
        raise ValueError("the file is empty")
    # Names that look the same must be the same: one form for accents, and one for a space.
    separator, rows = _split(unicodedata.normalize("NFC", text).replace("\xa0", " "))
    start = _find_header(rows)
    header, body = rows[start], rows[start + 1 :]
    if not body:
        raise ValueError("the file has a header but no data")
    _check_quotes(body, separator, _extent(header))
    _check_widths(header, body)

    left_out = [f"{counted(start, 'row')} above the header"] if start else []
    if totals := _find_totals(body):
        body.remove(totals)
        left_out.append(f"row {totals.number}, which totals the others")

    numbers = [row.number for row in body]
    columns = tuple(
        Column(name or f"column {j + 1}", [row.cells[j] for row in body], numbers)
        for j, name in enumerate(header.cells[: _extent(header)])
    )
    return Table(columns, separator, decimal, tuple(left_out))


def _split(text: str) -> tuple[str, list[Row]]:
    """The separator, and the rows that are not blank."""
    import clevercsv

    dialect = clevercsv.Detector().detect(text[:10_000], delimiters=SEPARATORS)
    if dialect is None or not dialect.delimiter:
        raise ValueError("found no columns separated by commas, semicolons, tabs or bars")
    # The head of a file need not show its quoting, so only the separator is taken from it.
    lines = io.StringIO(text, newline=None)
    reader = clevercsv.reader(lines, delimiter=dialect.delimiter, quotechar='"')
    rows = []
    try:
        for number, cells in enumerate(reader, start=1):
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(Row(number, cells))
    except clevercsv.Error as error:
        raise ValueError(f"row {reader.line_num + 1} has a quote that is not closed") from error
    if not rows:
        raise ValueError("the file has only empty cells")
    return dialect.delimiter, rows


def _find_header(rows: list[Row]) -> int:
    """The first row that is as full as the data. Titles and export details are narrower."""
    # An index column often has no name, so the first cell always counts as filled.
    filled = [1 + sum(map(bool, row.cells[1:])) for row in rows[:100]]
    usual = statistics.median_low([count for count in filled if count > 1] or [0])
    if not usual:
        raise ValueError("the table needs two columns or more: the arm and its outcome")
    return next(i for i, count in enumerate(filled) if count >= usual)


def _extent(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max(j for j, cell in enumerate(row.cells, start=1) if cell)


def _check_quotes(body: list[Row], separator: str, width: int) -> None:
    """Refuse a cell that holds whole rows: a stray quote has swallowed them."""
    for row in body:
        for cell in row.cells:
            if "\n" in cell:
                breaks = sum(map(bool, cell.split("\n"))) - 1
                if cell.count(separator) >= breaks * (width - 1):
                    raise ValueError(f"row {row.number} has a quote that is not closed")


def _check_widths(header: Row, body: list[Row]) -> None:
    width = _extent(header)
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            raise ValueError(
                f"row {row.number} has {counted(_extent(row), 'cell')} but the header, row "
                f"{header.number}, has {width}: look for a missing or an unquoted separator"
            )


def _find_totals(body: list[Row]) -> Row | None:
    """The first or last row, if it alone is labelled as a total and it adds up."""
    for row in (body[-1], body[0]):
        for j, label in enumerate(row.cells):
            is_total = TOTAL.fullmatch(name_key(label))
            if not (is_total or PERHAPS_TOTAL.fullmatch(name_key(label))):
                continue
            others = [other for other in body if other is not row]
            if any(other.cells[j] == label for other in others):
                continue
            sums = [_is_sum(row, k, others) for k, c in enumerate(row.cells) if possible_values(c)]
            if any(sums) and (is_total or all(sums)):
                return row
            if any(sums) or is_total:
                raise ValueError(
                    f"row {row.number} is labelled {quoted(label)} but is not the sum of the "
                    "other rows: delete it, or rename it if it is an arm"
                )
    return None


def _is_sum(total: Row, j: int, others: list[Row]) -> bool:
    """Whether cell j is the sum of the rest of its column, with either decimal mark."""
    parts = [possible_values(row.cells[j]) for row in others]
    return len(parts) > 1 and any(
        value and math.isclose(value, sum(part.get(mark, 0.0) for part in parts), rel_tol=1e-6)
        for mark, value in possible_values(total.cells[j]).items()
    )
