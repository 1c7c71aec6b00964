"""Say what a query asks, and keep users' text from being obeyed."""

import re
from collections.abc import Sequence

from allocation.queries import builtin as queries
from allocation.queries.builtin import Query

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

QUESTIONS: dict[type, str] = {
    queries.BestArm: "the best arm",
    queries.BestK: "the best {k} arms",
    queries.Subset: "{k} arms that include the best",
    queries.AllGood: "all good arms",
    queries.Threshold: "the arms {beyond} {threshold:g}",
    queries.Closest: "the arm closest to {threshold:g}",
    queries.AnyBelow: "whether some arm is below {threshold:g}",
    queries.Ranking: "the order of the arms, best first",
    queries.BeatsControl: "the arms that beat the control, {standard}",
}


def describe(query: Query, names: Sequence[str]) -> str:
    fields = vars(query)
    lower = fields.get("lower_is_better")
    words = QUESTIONS.get(type(query), "{query}").format(
        **fields,
        query=query,
        standard=names[fields.get("control", 0)],
        beyond="below" if lower else "above",
    )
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
