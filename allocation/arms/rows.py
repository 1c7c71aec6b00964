"""Compiled loops over listed pitfalls."""

import math

import numpy as np

from allocation.arms.levels import (
    PRECISION,
    between,
    distance,
    limit,
    minimise,
    moved,
    pooled,
    price,
    pulls,
    span,
)
from allocation.arms.terms import Records
from allocation.compiled import kernel
from allocation.families import Family
from allocation.interface import Floats, Ints


@kernel
def bracket(family: Family, terms: Records, rows: Records, floor: float, ceiling: float) -> Floats:
    """Fill in each row's range of levels.

    Return, for each row, what its challenger and its leading defender would pay to meet halfway.
    One of the two is infinite if the pitfall can't happen.
    """
    prices = np.zeros((len(rows), 2))
    for x in range(len(rows)):
        row = rows[x]
        challenger = terms[row["challenger"]]
        if row["first"] == row["last"]:
            low = high = complex(floor, 0.0)
            possible = distance(low, limit(family, challenger, 1.0)) >= 0
        else:
            leader = terms[row["first"]]
            low, high = span(family, challenger, leader, complex(floor, 0), complex(ceiling, 0))
            possible = distance(low, high) >= 0
        row["low"], row["high"] = low, high
        if not possible:
            prices[x, 0] = math.inf
            continue
        middle = between(low, high, 1.0)
        prices[x, 0] = price(family, challenger, middle)[0]
        if pooled(terms, row, middle) > row["first"]:
            prices[x, 1] = price(family, terms[row["first"]], middle)[0]
    return prices


@kernel
def evaluate(
    family: Family, terms: Records, rows: Records, w: Floats
) -> tuple[Floats, Ints, Ints, Floats, Floats, np.ndarray]:
    """The fields of a `SparseEvaluation`, and the levels.

    By the envelope theorem ∂_i C_x = d_i. The Hessian is −v vᵀ/f″ with v_i = d_i′, or zero if the
    level is held at an end of its range.
    """
    values, levels = np.empty(len(rows)), np.empty(len(rows), np.complex128)
    starts = np.zeros(len(rows) + 1, np.int64)
    for x in range(len(rows)):
        values[x], levels[x] = minimise(family, terms, rows[x], w)
        starts[x + 1] = starts[x] + 1 + pooled(terms, rows[x], levels[x]) - rows[x]["first"]

    arms = np.empty(starts[-1], np.int64)
    slopes, bends = np.empty(starts[-1]), np.empty(starts[-1])
    for x in range(len(rows)):
        row, level, curvature = rows[x], levels[x], 0.0
        for entry in range(starts[x], starts[x + 1]):
            place = entry - starts[x]
            term = terms[row["first"] + place - 1 if place else row["challenger"]]
            arms[entry] = term["arm"]
            slopes[entry], bends[entry], second = price(family, term, level)
            curvature += w[term["arm"]] * second if w[term["arm"]] > 0 else 0.0
        free = distance(row["low"], level) > 0 and distance(level, row["high"]) > 0
        scale = 1 / math.sqrt(curvature) if free and curvature > 0 else 0.0
        for entry in range(starts[x], starts[x + 1]):
            bends[entry] = bends[entry] * scale if scale > 0 else 0.0
    return values, starts, arms, slopes, bends, levels


@kernel
def ridges(family: Family, terms: Records, rows: Records, w: Floats) -> np.ndarray:
    """For each row whose C_x has a kink near w, a level between its two minima; NaN for the rest.

    At a kink the best level jumps. So nudge the challenger's weight both ways, by less and less,
    and look for a ridge of f between the two levels.
    """
    cuts = np.full(len(rows), complex(math.nan, 0.0))
    nudged = w.copy()
    for x in range(len(rows)):
        row = rows[x]
        arm = terms[row["challenger"]]["arm"]
        for digits in range(8):
            factor = 1 + 0.1**digits
            nudged[arm] = w[arm] * factor
            low = minimise(family, terms, row, nudged)[1]
            nudged[arm] = w[arm] / factor
            high = minimise(family, terms, row, nudged)[1]
            nudged[arm] = w[arm]
            middle = moved(low, distance(low, high) / 2)
            sides = max(pulls(family, terms, row, w, low)[0], pulls(family, terms, row, w, high)[0])
            if pulls(family, terms, row, w, middle)[0] > sides * (1 + PRECISION):
                cuts[x] = middle
                break
    return cuts
