"""Read a file, standard input or a data frame into a Table. The first bytes tell the format."""

import io
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from allocation.tables.limits import MAX_MEGABYTES, check_size
from allocation.tables.read import formats
from allocation.tables.read.delimited import read_delimited
from allocation.tables.read.table import DecimalMark, Table
from allocation.tables.read.totals import without_totals

STANDARD_INPUT = "-"
BLOCK = 2**20
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, which is a zip file, and xls


def read_table(source: Any, decimal: str | None = None, sheet: str | None = None) -> Table:
    """Read a path, "-" for standard input, a binary file, a data frame or a dict of columns."""
    if isinstance(source, str | os.PathLike):
        if str(source) == STANDARD_INPUT:
            return read_table(sys.stdin.buffer, decimal, sheet)
        with Path(source).open("rb") as file:
            return read_table(file, decimal, sheet)
    if isinstance(source, io.BufferedIOBase):
        table = _read_file(source, sheet)  # type: ignore[arg-type]
    else:
        table = formats.read_frame(source)
    return without_totals(replace(table, decimal=DecimalMark(decimal) if decimal else None))


def _read_file(file: BinaryIO, sheet: str | None) -> Table:
    if not file.seekable():
        file = io.BytesIO(file.read(MAX_MEGABYTES * 10**6 + 1))
    check_size(file.seek(0, os.SEEK_END), MAX_MEGABYTES)
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if start in WORKBOOKS:
        return formats.read_workbook(file, sheet)
    if sheet is not None:
        raise ValueError("--sheet is for workbooks, and this file is not one")
    if start == b"PAR1":
        return formats.read_parquet(file)

    encoding, head = _decode(file)
    if not head.strip():
        raise ValueError("the file is empty")
    if "\0" in head:
        raise ValueError("the file is not plain text (it holds NUL bytes): save it as CSV")
    read = formats.read_json if formats.JSON.match(head) else read_delimited
    return read(file, encoding)


def _decode(file: BinaryIO) -> tuple[str, str]:
    """The encoding and the first characters. Of a long file, only the telling part is decoded."""
    from bs4 import UnicodeDammit

    blocks = iter(lambda: file.read(BLOCK) + file.readline(BLOCK), b"")
    sample = next(blocks, b"")
    if sample.isascii():
        sample += next((block for block in blocks if not block.isascii()), b"")
    elif b"\0" in sample:  # a line of UTF-16 ends in the middle of a character
        sample = sample[: len(sample) // 2 * 2]
    file.seek(0)
    decoded = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"])
    return decoded.original_encoding or "utf-8", (decoded.unicode_markup or "")[:10_000]
