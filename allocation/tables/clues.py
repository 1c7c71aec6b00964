"""What a column's name and cells suggest about its role."""

import re
from itertools import islice, pairwise

from allocation.tables.numbers import TRUTH, is_missing, possible_values
from allocation.tables.table import Column

# Each pattern must match a column's whole key: its name without case or punctuation.
ARM = re.compile(r"(arm|condition|group|treatment|variant|variation|version)(id|name)?")
OUTCOME = re.compile(r"outcome|reward")
SUCCESSES = re.compile(r"(n|num)?(clicks|conversions|correct|events|successes|wins)")
TRIALS = re.compile(r"(n|num)?(attempts|impressions|sessions|trials|users|views|visitors|visits)")
SIZE = re.compile(r"n|nobs|n?samples|samplesize|n?total")
MEAN = re.compile(r"(average|avg|mean).*|.*(average|avg|mean)")
SD = re.compile(r"sd|std|stdd?ev|standarddeviation")
UNNAMED = re.compile(r"(column|unnamed)\d+")
LABEL = re.compile(
    r"(uu|gu)?id|index|idx|rownames?|rank|seed|date(time)?|timestamp|year"
    r"|(block|col|customer|day|fold|item|iter|iteration|order|participant|patient|player|rep"
    r"|replicate|row|run|sample|session|subject|test|trial|user|visitor)(id|no|number)?"
)
LABEL_SUFFIX = re.compile(r".*([\W_](?i:id|index|date|at)|[a-z](Id|ID|Index|Date))")
QUANTITY = re.compile(r"[^\w\s]{0,2} ?\d[\d.,\s]*([^\W\d]{0,4}|\W)")  # 12 kg, $5, (3.5)


def is_named(column: Column, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(column.key) for pattern in patterns)


def is_label(column: Column) -> bool:
    """Whether it is an ID, an index or a date: something that labels a row, not measures it."""
    if is_named(column, LABEL) or LABEL_SUFFIX.fullmatch(column.name):
        return True
    if not all(cell.isdecimal() and len(cell) < 20 for cell in column.cells):
        return False
    numbers = [int(cell) for cell in column.cells]
    if len(numbers) >= 20 and all(a < b for a, b in pairwise(numbers)):
        return True
    return len(numbers) >= 4 and all(b - a == 1 for a, b in pairwise(sorted(numbers)))


def is_numeric(column: Column) -> bool:
    """Whether it is meant to hold numbers. A few bad cells are reported later, by row."""
    cells = _sample(column)
    return bool(cells) and 2 * sum(bool(possible_values(cell)) for cell in cells) >= len(cells)


def has_units(column: Column) -> bool:
    """Whether it holds numbers with units or signs attached, such as `12 kg`."""
    cells = _sample(column)
    return 2 * sum(bool(QUANTITY.fullmatch(cell)) for cell in cells) > len(cells)


def is_whole(column: Column) -> bool:
    """Whether it could hold counts."""
    return all(
        cell.casefold() not in TRUTH
        and not cell.endswith("%")
        and any(value.is_integer() for value in possible_values(cell).values())
        for cell in _sample(column)
        if possible_values(cell)
    )


def is_unique(column: Column) -> bool:
    names = [cell for cell in column.cells if cell]
    return len(set(names)) == len(names)


def varies(column: Column) -> bool:
    return len(set(column.cells) - {""}) > 1


def _sample(column: Column) -> list[str]:
    return list(islice((cell for cell in column.cells if not is_missing(cell)), 500))
