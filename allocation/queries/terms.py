"""Pitfalls as data, so that a new query needs no compiling.

A *term* gives an arm a score, ``sign * mean - offset``. In a pitfall, one term, the *challenger*,
scores at least as much as each of a run of others, the *defenders*. Equivalently there is a level
t with challenger ≥ t ≥ every defender, and C_x is a minimum over that one number.

Kernels read these records, so this file names allocation.core.compiled: see `caching.py` there.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocation.core.interface import Ints

Records = NDArray[np.void]

TERM = np.dtype([("arm", "i8"), ("mean", "f8"), ("sign", "f8"), ("offset", "f8")], align=True)

ROW = np.dtype(
    [
        *((index, "i8") for index in ("challenger", "first", "last")),
        *((end, "c16") for end in ("low", "high")),
        ("pooled", "?"),
    ],
    align=True,
)
"""A pitfall: its challenger, its defenders ``terms[first:last]``, the range of its level, and
whether the data chose the defenders from all the arms. With no defenders, the level is 0."""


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

    @property
    def grid_size(self) -> int:
        return len(self.grid[0]) * len(self.grid[1])

    @property
    def sides(self) -> tuple[Ints, Ints]:
        challengers, defenders = (np.arange(side.start, side.stop) for side in self.grid)
        return challengers, defenders

    def pairs(self, challengers: Ints, defenders: Ints) -> Records:
        """The pitfalls between these terms, less any of an arm against itself."""
        pairs, arms = make_rows(challengers, defenders, 1), self.terms["arm"]
        return pairs[arms[pairs["challenger"]] != arms[pairs["first"]]]

    def every_row(self) -> Records:
        """The grid's pairs and then the listed rows, as a new array."""
        if not self.grid_size:
            return self.rows.copy()
        challengers, defenders = self.sides
        pairs = np.tile(challengers, len(defenders)), np.repeat(defenders, len(challengers))
        return np.concatenate([self.pairs(*pairs), self.rows])


def make_rows(challenger: Ints, first: Ints | int, defenders: int) -> Records:
    """One pitfall for each challenger. `rows.bracket` fills in the range of the level."""
    rows = np.zeros(len(challenger), ROW)
    rows["challenger"], rows["first"], rows["last"] = challenger, first, first + defenders
    return rows
