"""Pitfalls spelled out for the conic model: how far each mean would have to move."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocation.arms.pitfalls import ArmPitfalls
from allocation.core.interface import Floats, Ints
from allocation.families.divergences import meets_at_mean

MAX_PITFALLS = 1_000
MAX_TERMS = 5_000

Flags = NDArray[np.bool_]


class Moves(NamedTuple):
    """An entry for each term of each pitfall, unless the term never has to move."""

    pitfall: Ints
    arm: Ints
    mean: Floats
    direction: Floats
    """1 if the mean must rise, −1 if it must fall."""
    shifts: Floats
    """ϑ − θ with the level at each end of its range, in two columns."""
    price: Floats
    """The divergence of a middling shift, or of the only one if the level is fixed."""
    fixed: Flags
    """Whether the level is fixed."""
    abreast: Flags
    """Whether the level puts this arm at the same mean as the challenger."""

    def where(self, chosen: Flags) -> "Moves":
        return Moves._make(column[chosen] for column in self)


def refuse_large(pitfalls: ArmPitfalls) -> None:
    """Count the pitfalls and their terms without listing them."""
    table = pitfalls.table
    quadratic = meets_at_mean(pitfalls.family, True)  # which takes one cone a term
    cheap = quadratic and pitfalls.actions <= 300
    most_pitfalls, most_terms = (
        limit * (10 if cheap else 1) for limit in (MAX_PITFALLS, MAX_TERMS)
    )
    pairs, rows = len(table.grid[0]) * len(table.grid[1]), table.rows
    count = pairs + len(rows)
    terms = 2 * pairs + int(np.sum(1 + rows["last"] - rows["first"]))
    if count > most_pitfalls or terms > most_terms:
        raise ValueError(
            f'method="cvxpy" takes at most {most_pitfalls:,} pitfalls and {most_terms:,} terms, '
            f"and this problem has {count:,} and {terms:,}; use the default method"
        )


def list_moves(pitfalls: ArmPitfalls) -> Moves:
    """The moves of one or more pitfalls."""
    return Moves._make(map(np.array, zip(*_entries(pitfalls), strict=True)))


def _entries(pitfalls: ArmPitfalls) -> Iterator[tuple[Any, ...]]:
    terms = pitfalls.table.terms[["arm", "mean", "sign", "offset"]].tolist()
    rows = pitfalls.rows[["challenger", "first", "last", "low", "high"]].tolist()
    for x, (challenger, first, last, low, high) in enumerate(rows):
        for place, (arm, mean, sign, offset) in enumerate([terms[challenger], *terms[first:last]]):
            direction = -sign if place else sign
            shifts = [sign * math.fsum([t.real, t.imag, offset, -sign * mean]) for t in (low, high)]
            middling = sum(shift for shift in shifts if direction * shift > 0) / 2
            if middling:
                price = pitfalls.family.divergence(arm, mean, mean, middling)[0]
                abreast = (sign, offset) == terms[challenger][2:]
                yield x, arm, mean, direction, shifts, price, low == high, abreast
