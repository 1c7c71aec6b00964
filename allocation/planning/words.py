"""Say what a query asks, and keep users' text from being obeyed."""

import re
from collections.abc import Sequence

from allocation.queries.builtin import Query

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def describe(query: Query, names: Sequence[str]) -> str:
    fields, words = query.parameters, query.question(names)
    lower = fields.get("lower_is_better")
    if fields.get("epsilon"):
        words += f", to within {fields['epsilon']:g}"
    return words if lower is None else f"{words}; {'lower' if lower else 'higher'} is better"


def literal(text: str) -> str:
    """Spell out the characters that a terminal would obey, such as escapes and newlines."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def labels(names: Sequence[str]) -> list[str] | None:
    """The names to show, or None where "arm 2" reads better than a bare number."""
    if all(name == str(arm) for arm, name in enumerate(names)):
        return None
    return [literal(name) for name in names]
