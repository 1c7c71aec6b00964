"""Pitfalls as data, so that a new query needs no compiling.

A *term* gives an arm a score, ``sign * mean - offset``. In a pitfall, one term, the *challenger*,
scores at least as much as each of a run of others, the *defenders*. Equivalently there is a level
t with challenger ≥ t ≥ every defender, and C_x is a minimum over that one number.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocation.interface import Ints

Records = NDArray[np.void]

TERM = np.dtype([("arm", "i8"), ("mean", "f8"), ("sign", "f8"), ("offset", "f8")], align=True)

ROW = np.dtype(
    [("challenger", "i8"), ("first", "i8"), ("last", "i8"), ("low", "c16"), ("high", "c16")],
    align=True,
)
"""A pitfall: its challenger, its defenders ``terms[first:last]``, and the range of its level."""


class Table(NamedTuple):
    """The pitfalls of one answer.

    Defenders come in order of falling score, so that a long run is read only as far as the level.
    So do both sides of the `grid`: (challengers, defenders), of which each pair of different arms
    is a pitfall too. There can be millions, so they are listed only on demand.
    """

    terms: Records
    rows: Records
    grid: tuple[range, range] = (range(0), range(0))
    floor: float = -math.inf
    ceiling: float = math.inf


def make_rows(challenger: Ints, first: Ints | int, defenders: int) -> Records:
    """One pitfall for each challenger. `rows.bracket` fills in the range of the level."""
    rows = np.zeros(len(challenger), ROW)
    rows["challenger"], rows["first"], rows["last"] = challenger, first, first + defenders
    return rows
