"""Measure an xlsx workbook before it is loaded, which takes memory for every cell in its span."""

import re
import zipfile
from xml.etree import ElementTree

from allocation.core.wording import quoted
from allocation.tables.limits import MAX_DOCUMENT_MEGABYTES, MAX_SPARSE_CELLS, check_size

FILLED = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*(?<!/)>(?!</)""")
SPARSE = 20  # a span of this many cells for each that is filled is no table


def check_sheets(book: zipfile.ZipFile, sheet: str | None) -> None:
    """Refuse a workbook that is too large, or in which a stray cell lies far from the rest."""
    unpacked = sum(part.file_size for part in book.infolist())
    check_size(unpacked, MAX_DOCUMENT_MEGABYTES, "the workbook, unpacked,")
    for name, part in _parts(book).items():
        if sheet in (None, name) and part in book.NameToInfo:
            _check_span(name, book.read(part))


def _parts(book: zipfile.ZipFile) -> dict[str, str]:
    """The file in the archive that holds each sheet. Other kinds of workbook give none."""
    files = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not set(files) <= book.NameToInfo.keys():
        return {}
    sheets, links = (ElementTree.fromstring(book.read(file)) for file in files)
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        each.get("name", ""): "xl/" + targets.get(link, "").removeprefix("/").removeprefix("xl/")
        for each in sheets.iterfind(".//{*}sheet")
        for key, link in each.items()
        if key.endswith("}id")
    }


def _check_span(name: str, xml: bytes) -> None:
    columns, rows, filled = set(), set(), 0
    for cell in FILLED.finditer(xml):
        columns.add(cell[1])
        rows.add(cell[2])
        filled += 1
    if not filled:
        return
    places = {sum((c - 64) * 26**i for i, c in enumerate(each[::-1])): each for each in columns}
    first, last = min(map(int, rows)), max(map(int, rows))
    span = (max(places) - min(places) + 1) * (last - first + 1)
    if span > max(MAX_SPARSE_CELLS, SPARSE * filled):
        raise ValueError(
            f"sheet {quoted(name)} reaches column {places[max(places)].decode()} and row {last:,}, "
            f"but is nearly empty (the limit is then {MAX_SPARSE_CELLS:,} cells): delete the stray "
            "cells, or pick another sheet with --sheet"
        )
