"""Recognise a table with a column for each arm."""

import re
from collections.abc import Sequence

from allocation.tables import clues
from allocation.tables.numbers import possible_values
from allocation.tables.table import Column, Table

ALL = "all"
ROLES = clues.ARM, clues.PERHAPS_ARM, clues.OUTCOME, clues.SUCCESSES, clues.TRIALS, clues.SIZE
SIZES = re.compile(f".*({clues.TRIALS.pattern})")


def has_column_for_each_arm(table: Table) -> bool:
    """Whether all but the labels are measurements of one kind, and no name suggests a role."""
    labels = _labels(table)
    arms = [column for column in table.columns if column not in labels and column.sample]
    if len(arms) < 2 or not all(map(clues.is_numeric, arms)) or any(map(clues.is_serial, arms)):
        return False
    # A column of prompts, or of unnamed text, lists arms as often as questions.
    for label in labels:
        if clues.is_named(label, clues.UNNAMED, clues.PERHAPS_ARM) and clues.is_text(label):
            if not all(map(clues.is_binary, arms)):
                return False
        elif clues.is_named(label, clues.ARM, clues.PERHAPS_ARM):
            return False
    if any(clues.is_named(column, clues.CONTROL) for column in arms):
        return True
    if any(clues.is_named(c, *ROLES, clues.PERHAPS_SIZE) or clues.is_spread(c) for c in arms):
        return False
    if any(len({clues.is_named(c, kind) for c in arms}) > 1 for kind in (clues.MEASURE, SIZES)):
        return False
    if all(possible_values(c.name) and not c.name.isalnum() for c in arms[1:]):
        return False  # the header is missing
    # A few recurring whole numbers beside a measurement are more likely the codes of arms.
    variety = [len(clues.sampled_values(column)) for column in arms]
    return not any(
        clues.is_whole(column) and 2 * own <= len(column.sample) and 3 * own <= max(variety)
        for column, own in zip(arms, variety, strict=True)
    )


def arm_columns(table: Table, names: Sequence[str] | None) -> tuple[Column, ...]:
    """The named columns, or else all but labels and text. One that is still empty is a new arm."""
    if names and list(names) != [ALL]:
        return tuple(table.column(name) for name in names)
    labels = _labels(table)
    return tuple(c for c in table.columns if c not in labels and not clues.is_text(c))


def _labels(table: Table) -> set[Column]:
    """An arm may be called `test` or `run`: fractions, or a control beside it, show that."""
    controlled = any(clues.is_named(column, clues.CONTROL) for column in table.columns)
    return {
        column
        for column in table.columns
        if (clues.is_label if column is table.columns[0] else clues.is_named_label)(column)
        and (clues.is_whole(column) or not clues.is_numeric(column))
        and not (controlled and column.key == "test" and clues.is_numeric(column))
    }
