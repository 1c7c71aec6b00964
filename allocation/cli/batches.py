"""The CSV file that --output saves."""

import csv
import io
from pathlib import Path

from allocation.cli.report import Plans
from allocation.cli.saving import beginning, check_suffix
from allocation.core.storage import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
HEADERS = (["arm", "next"], ["first", "second", "next"])


def check_batch_file(path: Path) -> None:
    """A CSV file that isn't an earlier batch is likely to be someone's results."""
    check_suffix("--output", path, (".csv",))
    lines = beginning(path).splitlines()
    if lines and lines[0].strip().removeprefix("group,").split(",") not in HEADERS:
        raise ValueError(f"--output would replace {path}, which is not a batch: choose another")


def save_batch(plans: Plans, path: Path) -> None:
    """A row for each arm, or for each pair that duels."""
    rows: list[list[str | int | None]] = []
    for group, plan in plans.items():
        start = [] if group is None else [group]
        if plan.duels is None:
            rows += ([*start, arm.name, arm.next] for arm in plan.arms)
        else:
            rows += ([*start, duel.first, duel.second, duel.next] for duel in plan.duels)
    header = ["group"] * len(start) + HEADERS[plan.duels is not None]
    cells = [[_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    # Excel needs a byte-order mark to see UTF-8, but plain ASCII is safer without one.
    plain = all(str(cell).isascii() for row in cells for cell in row)
    csv.writer(text := io.StringIO()).writerows([header, *cells])
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8" if plain else "utf-8-sig"))


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula. An apostrophe stops it."""
    is_number = name[1:].replace(".", "", 1).isdecimal() and name[0] == "-"
    return f"'{name}" if name.startswith(FORMULA_STARTS) and not is_number else name
