"""Outcomes that failed or went missing, and what the user says that they are."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allocation.arms.checks import loses_most
from allocation.core.interface import Floats
from allocation.core.wording import listing, quoted
from allocation.tables.hints import BLANK, Missing
from allocation.tables.read.arrays import Mask, as_numpy
from allocation.tables.read.numbers import possible_values, read_numbers
from allocation.tables.read.table import Column, Table, is_missing

LOW_CODES, HIGH_CODES = (-1, -9, -99, -999, -9999), (999, 9999, 99999, 999999)
LONGEST_RUN = 3  # a longer run of blanks in an arm's column is a stretch that it wasn't given


class Outcomes(NamedTuple):
    values: Floats
    """NaN where one is left out."""
    blank: Mask | None
    """The empty cells, unless the user has said what they are."""


def read_outcomes(
    table: Table, column: Column, missing: Missing | None, *, counts: bool = False
) -> Outcomes:
    """A column's numbers. Each code in `missing` is left out, or counts as the value given."""
    codes = {BLANK if is_missing(code) else code: worth for code, worth in (missing or {}).items()}
    found: dict[str, Mask] = {}
    for code in codes.keys() - {BLANK}:
        text = pc.utf8_lower(pc.utf8_trim_whitespace(column.values.cast(pa.string())))
        typed = pc.fill_null(pc.equal(text, code.lower()), False)
        found[code] = as_numpy(typed, bool)
        column = replace(column, values=pc.if_else(typed, None, column.values))
    values = read_numbers(table, column, counts=counts)
    blank = np.isnan(values)
    for code, cells in found.items():
        blank &= ~cells
        for number in list(possible_values(code).values())[:1]:  # -1 may be typed as -1.0
            cells |= values == number
    for code, worth in codes.items():
        values[found.get(code, blank)] = math.nan if worth is None else worth
    return Outcomes(values, None if BLANK in codes or not blank.any() else blank)


def failure_code(values: Floats) -> str:
    """A doubt about a value such as −1 or 999 that stands apart from all the others."""
    low, high = np.fmin.reduce(values, None, initial=0), np.fmax.reduce(values, None, initial=0)
    if low in LOW_CODES and not (values[values > low] < 0).any():
        code = low
    elif high in HIGH_CODES and not (values[values < high] > high / 2).any():
        code = high
    else:
        return ""
    return (
        f"The outcome {code:g} looks like a code for failure: pass --missing {code:g} to leave it "
        f"out, or --missing {code:g}=VALUE to count it as that value, which may be {code:g}."
    )


def uneven_losses(names: Sequence[str], lost: Any, kept: Any, tolerated: float = 0.0) -> str:
    """A doubt if one arm loses more of its outcomes: those that remain may be its best."""
    arm = loses_most(lost, kept, tolerated)
    if arm is None:
        return ""
    return (
        f"{quoted(names[arm])} has no outcome in {lost[arm]:,.0f} of {lost[arm] + kept[arm]:,.0f} "
        f"tries, more often than the other arms: pass --missing {BLANK}=VALUE to count each as "
        f"that value, or --missing {BLANK} if being lost has nothing to do with the outcome."
    )


def losses(names: Sequence[str], lost: Any) -> tuple[str, ...]:
    """Such as "by arm, 24 of 'risky' and 1 of 'steady'"; or nothing, if none is lost."""
    order = np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)].tolist()
    each = [f"{lost[arm]:,.0f} of {quoted(names[arm])}" for arm in order]
    return (f"by arm, {listing(each, 5)}",) if each else ()


def scattered(blank: Mask) -> int:
    """How many blanks of an arm's column lie in short runs, with outcomes on both sides."""
    runs = np.diff(np.flatnonzero(~blank)) - 1
    return int(runs[runs <= LONGEST_RUN].sum())
