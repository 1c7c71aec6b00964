"""Find the pairs of a grid that matter, without evaluating all of them.

A pair's value is the minimum over t of a_c(t) + b_d(t): the challenger's cost plus the defender's.
Branch and bound runs on t. On an interval, each cost lies above the line that leaves the cheaper
end at the smaller of the two end slopes. A term is dropped from the interval if its line and the
lowest line of the other side add up to too much. That bound is tight to second order.
"""

import math

import numpy as np

from allocation.core.compiled import formula, kernel
from allocation.core.interface import Floats, Ints
from allocation.families.divergences import Family
from allocation.queries.levels import (
    PRECISION,
    Level,
    Term,
    between,
    distance,
    limit,
    minimise,
    price,
    rise,
    score,
    span,
)
from allocation.queries.terms import ROW, Records

COARSENESS = 1e-3
"""`search` finds the lowest value to within this share of its distance from the bar."""

DEPTH = 200  # halvings of the range; more would pass the digits of a level
FEW = 8  # try all pairs once there are this few for each term


@kernel
def search(
    family: Family, terms: Records, w: Floats, bar: float, challengers: Ints, defenders: Ints
) -> tuple[float, Ints]:
    """The lowest value below `bar`, and for each term its worst partner found below it, or −1."""
    worst, partner = np.full(len(terms), bar), np.full(len(terms), -1)
    lines, bounds = np.empty((len(terms), 2)), np.empty(len(terms))
    scratch, lowest = np.empty(1, ROW), bar

    # A node is an interval and the terms still in play, which are kept at the front of each side.
    ends, sizes = np.empty((DEPTH + 2, 2), np.complex128), np.empty((DEPTH + 2, 3), np.int64)
    bottom, top = terms[challengers[-1]], terms[defenders[0]]
    ends[0, 0], ends[0, 1] = score(bottom, bottom["mean"]), score(top, top["mean"])
    sizes[0, 0], sizes[0, 1], sizes[0, 2] = len(challengers), len(defenders), 0
    node = 0
    while node >= 0:
        low, high, depth = ends[node, 0], ends[node, 1], sizes[node, 2]
        rising, falling = challengers[: sizes[node, 0]], defenders[: sizes[node, 1]]
        for c in rising:
            lines[c, 0], lines[c, 1] = _line(family, terms[c], w, low, high, 1.0)
        for d in falling:
            lines[d, 1], lines[d, 0] = _line(family, terms[d], w, high, low, -1.0)
        bound, best_c, best_d = _bound(terms, lines, rising, falling, bounds)
        _bound(terms, lines, falling, rising, bounds)
        slack = max(PRECISION * bar, COARSENESS * (bar - lowest))
        node -= 1
        if not bound < bar - slack:
            continue
        rising, falling = _keep(rising, bounds, bar - slack), _keep(falling, bounds, bar - slack)

        value = _try(family, terms, scratch, w, best_c, best_d, worst, partner)
        lowest = min(lowest, value)
        if len(rising) * len(falling) <= FEW * (len(rising) + len(falling)) or depth == DEPTH:
            for c in rising:
                for d in falling:
                    if min(lines[c, 0] + lines[d, 0], lines[c, 1] + lines[d, 1]) < bar - slack:
                        value = _try(family, terms, scratch, w, c, d, worst, partner)
                        lowest = min(lowest, value)
        elif value <= bound + slack:  # nothing here is much worse, so just collect partners
            for c in rising:
                lowest = min(lowest, _try(family, terms, scratch, w, c, best_d, worst, partner))
            for d in falling:
                lowest = min(lowest, _try(family, terms, scratch, w, best_c, d, worst, partner))
        else:
            middle = between(low, high, 1.0)
            for start, end in ((low, middle), (middle, high)):
                node += 1
                ends[node, 0], ends[node, 1] = start, end
                sizes[node, 0], sizes[node, 1], sizes[node, 2] = (
                    len(rising),
                    len(falling),
                    depth + 1,
                )
    return lowest, partner


@formula
def _line(
    family: Family, term: Term, w: Floats, near: Level, far: Level, side: float
) -> tuple[float, float]:
    """The two ends of a line below the term's cost."""
    weight = w[term["arm"]]
    if side * distance(near, limit(family, term, side)) < 0:
        return math.inf, math.inf
    if weight == 0 or side * rise(term, near) <= 0:
        return 0.0, 0.0
    value, slope, _ = price(family, term, near)
    slope = min(abs(slope), abs(price(family, term, far)[1]))
    return weight * value, weight * (value + slope * abs(distance(near, far)))


@formula
def _bound(
    terms: Records, lines: Floats, side: Ints, others: Ints, bounds: Floats
) -> tuple[float, int, int]:
    """Bound each term's pairs from below. Return the lowest bound and the pair that has it."""
    lowest, best, best_other = math.inf, side[0], others[0]
    for term in side:
        bounds[term] = math.inf
    for end in range(2):
        first = second = -1  # an arm can't pair with itself, so keep a runner-up
        for other in others:
            if first < 0 or lines[other, end] < lines[first, end]:
                first, second = other, first
            elif second < 0 or lines[other, end] < lines[second, end]:
                second = other
        for term in side:
            other = second if terms[term]["arm"] == terms[first]["arm"] else first
            if other >= 0:
                bounds[term] = min(bounds[term], lines[term, end] + lines[other, end])
                if bounds[term] < lowest:
                    lowest, best, best_other = bounds[term], term, other
    return lowest, best, best_other


@formula
def _keep(side: Ints, bounds: Floats, bar: float) -> Ints:
    """Move the terms whose bound is below the bar to the front, and return them."""
    kept = 0
    for place in range(len(side)):
        if bounds[side[place]] < bar:
            side[kept], side[place] = side[place], side[kept]
            kept += 1
    return side[:kept]


@formula
def _try(
    family: Family,
    terms: Records,
    scratch: Records,
    w: Floats,
    c: int,
    d: int,
    worst: Floats,
    partner: Ints,
) -> float:
    """Evaluate one pair, and note it for each of its terms if it is their worst so far."""
    low, high = span(family, terms[c], terms[d], complex(-math.inf, 0), complex(math.inf, 0))
    if terms[c]["arm"] == terms[d]["arm"] or distance(low, high) < 0:
        return math.inf
    row = scratch[0]
    row["challenger"], row["first"], row["last"], row["low"], row["high"] = c, d, d + 1, low, high
    value = minimise(family, terms, row, w)[0]
    for term, other in ((c, d), (d, c)):
        if value < worst[term]:
            worst[term], partner[term] = value, other
    return value


def proposals(
    challengers: Ints, defenders: Ints, partner: Ints, across: Floats, down: Floats, early: bool
) -> tuple[Ints, Ints]:
    """Pairs worth adding, from the worst partners and from each term's total weight in μ.

    Tied arms all share one worst partner, so those alone would take a round for each arm. But in a
    one-parameter family binding pairs never cross: μ* couples its own marginals quantile by
    quantile. So add the band around that coupling and, early on, while those marginals are poor,
    an even coupling of the terms that fell short.
    """
    rising, falling = challengers[partner[challengers] >= 0], defenders[partner[defenders] >= 0]
    pairs = [(rising, partner[rising]), (partner[falling], falling)]
    if early:
        c, d = _staircase(np.ones(len(rising)), np.ones(len(falling)))
        pairs.append((rising[c], falling[d]))
    if across[challengers].any():
        c, d = _staircase(across[challengers], down[defenders])
        pairs += [(challengers[c], defenders.take(d + step, mode="clip")) for step in (-1, 0, 1)]
    return np.concatenate([c for c, _ in pairs]), np.concatenate([d for _, d in pairs])


def _staircase(first: Floats, second: Floats) -> tuple[Ints, Ints]:
    """Couple the masses of two ordered sides by the north-west corner rule of optimal transport."""
    across, down = np.cumsum(first), np.cumsum(second)
    across, down = across / across[-1], down / down[-1]
    corners = np.union1d(across, down)
    return np.searchsorted(across, corners), np.searchsorted(down, corners)
