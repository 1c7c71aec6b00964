"""The inner problem: C_x(w) = min over the level t of f(t) = Σ w_i d_i(t).

The challenger pays to rise to t, and each defender above t pays to fall to it.
"""

import math
from typing import Any

import numpy as np

from allocation.core.compiled import formula, inlined
from allocation.core.interface import Floats
from allocation.families.divergences import Family, Jet, divergence, least_curvature, reach
from allocation.queries.terms import Records

Level = complex
"""A number held as the sum of two floats, the real and imaginary parts, for twice the digits.

Between means 1e-9 apart, one float would place the level only to 1e-7 of the gap.
"""

Term = Any
Row = Any

PRECISION = 1e-13


@formula
def exact_sum(a: float, b: float) -> Level:
    """a + b, with its rounding error (Knuth's two-sum)."""
    total = a + b
    part = total - a
    return complex(total, (a - (total - part)) + (b - part) if abs(total) < math.inf else 0.0)


@formula
def moved(level: Level, step: float) -> Level:
    total = exact_sum(level.real, step)
    return exact_sum(total.real, total.imag + level.imag)


@formula
def distance(start: Level, end: Level) -> float:
    return (end.real - start.real) + (end.imag - start.imag)


@formula
def between(low: Level, high: Level, odds: float) -> Level:
    """The level that divides a range in the ratio odds : 1, measured from the nearer end."""
    width = distance(low, high)
    return moved(low, width * odds / (1 + odds)) if odds < 1 else moved(high, -width / (1 + odds))


@formula
def score(term: Term, mean: float) -> Level:
    return exact_sum(term["sign"] * mean, -term["offset"])


@formula
def limit(family: Family, term: Term, side: float) -> Level:
    """The highest (side = 1) or lowest (side = −1) score that a term can reach."""
    low, high = reach(family, term["mean"])
    return score(term, high if side * term["sign"] > 0 else low)


@formula
def rise(term: Term, level: Level) -> float:
    """How far the level is above the term's own score."""
    return distance(score(term, term["mean"]), level)


@formula
def price(family: Family, term: Term, level: Level) -> Jet:
    """The divergence of moving a term to a level, with its derivatives in the level."""
    sign, point = term["sign"], exact_sum(level.real, term["offset"])
    base, step = sign * point.real, sign * (point.imag + level.imag)
    value, slope, curvature = divergence(family, term["arm"], term["mean"], base, step)
    return value, sign * slope, curvature


@formula
def span(
    family: Family, challenger: Term, leader: Term, low: Level, high: Level
) -> tuple[Level, Level]:
    """Narrow [low, high] to the levels worth trying against the leading defender.

    The result is backwards if the pitfall lies outside the family's range.
    """
    bottom, top = score(challenger, challenger["mean"]), score(leader, leader["mean"])
    bottom, top = _lower(_higher(bottom, low), high), _lower(_higher(top, low), high)
    return _higher(bottom, limit(family, leader, -1.0)), _lower(top, limit(family, challenger, 1.0))


@formula
def frame(family: Family, terms: Records, row: Row, floor: float, ceiling: float) -> bool:
    """Fill in a row's range of levels, and return whether it lies within the family's range."""
    challenger, low = terms[row["challenger"]], complex(floor, 0.0)
    if row["first"] == row["last"]:
        row["low"] = row["high"] = 0j
        return distance(0j, limit(family, challenger, 1.0)) >= 0
    row["low"], row["high"] = span(
        family, challenger, terms[row["first"]], low, complex(ceiling, 0)
    )
    return distance(row["low"], row["high"]) >= 0


@inlined
def score_at(term: Term, mean: float) -> float:
    """`score`, in one float."""
    return term["sign"] * mean - term["offset"]


@inlined
def mean_at(term: Term, level: float) -> float:
    """The mean at which a term has a score."""
    return term["sign"] * (level + term["offset"])


@formula
def _lower(a: Level, b: Level) -> Level:
    return b if distance(a, b) < 0 else a


@formula
def _higher(a: Level, b: Level) -> Level:
    return b if distance(a, b) > 0 else a


@formula
def pooled(terms: Records, row: Row, level: Level) -> int:
    """The end of the run of defenders that must fall to reach the level."""
    end = row["first"]
    while end < row["last"] and rise(terms[end], level) <= 0:
        end += 1
    return end


@formula
def pulls(
    family: Family, terms: Records, row: Row, w: Floats, level: Level
) -> tuple[float, float, float, float, float]:
    """f(t); then f′ as the challenger's pull less the defenders', and f″ as the sum of theirs."""
    value = down = up = down_slope = up_slope = 0.0
    challenger = terms[row["challenger"]]
    weight = w[challenger["arm"]]
    if weight > 0 and rise(challenger, level) >= 0:
        d, slope, curvature = price(family, challenger, level)
        value, down, down_slope = weight * d, weight * slope, weight * curvature
    for index in range(row["first"], pooled(terms, row, level)):
        weight = w[terms[index]["arm"]]
        if weight > 0:
            d, slope, curvature = price(family, terms[index], level)
            value += weight * d
            up -= weight * slope
            up_slope += weight * curvature
    return value, down, up, down_slope, up_slope


@formula
def minimise(family: Family, terms: Records, row: Row, w: Floats) -> tuple[float, Level]:
    """The global minimum of f over the row's range, and where it is.

    Sweep upward in strides. Where f is provably convex, descend. Elsewhere, pass a stride only if
    a parabola below f stays above the best value so far, and otherwise halve it.
    """
    start, high = row["low"], row["high"]
    if start == high:
        return pulls(family, terms, row, w, start)[0], start
    if row["last"] - row["first"] > 8:
        start = _worthwhile(family, terms, row, w)
    best, where, stride = math.inf, start, distance(start, high)
    while stride > 0 and distance(start, high) > 0:
        end = moved(start, stride) if stride < distance(start, high) else high
        width = distance(start, end)
        sag = _least_curvature(family, terms, row, w, start, end)
        if sag >= 0:
            value, level = _descend(family, terms, row, w, start, end)
            settled = True
        else:
            left, right = pulls(family, terms, row, w, start), pulls(family, terms, row, w, end)
            value, level = (left[0], start) if left[0] < right[0] else (right[0], end)
            enough = min(best, value) * (1 - PRECISION) - sag * width * width / 2
            settled = (
                left[0] + (left[1] - left[2]) * width >= enough
                or right[0] - (right[1] - right[2]) * width >= enough
            )
        # A stride's end can match the minimum to rounding and still have the wrong gradient.
        if level == start != row["low"] or level == end != high:
            value *= 1 + PRECISION / 2
        if value < best:
            best, where = value, level
        start, stride = (end, 2 * stride) if settled else (start, width / 2)
    return (best if stride > 0 else math.nan), where


@formula
def _worthwhile(family: Family, terms: Records, row: Row, w: Floats) -> Level:
    """A level below which the leader alone pays too much. It keeps a long pool from being read."""
    low, high, leader = row["low"], row["high"], terms[row["first"]]
    enough = pulls(family, terms, row, w, between(low, high, _weighted_odds(terms, row, w)))[0]
    for _ in range(30):
        higher = between(low, high, 3.0)
        if not w[leader["arm"]] * price(family, leader, higher)[0] > enough:
            break
        low = higher
    return low


@formula
def _weighted_odds(terms: Records, row: Row, w: Floats) -> float:
    """The weighted mean, which is the best level for a pair from a one-parameter family."""
    odds = w[terms[row["first"]]["arm"]] / w[terms[row["challenger"]]["arm"]]
    return odds if 1e-100 < odds < 1e100 else 1.0


@formula
def _least_curvature(
    family: Family, terms: Records, row: Row, w: Floats, start: Level, end: Level
) -> float:
    """A lower bound on f″ from start to end."""
    total = 0.0
    for index in range(row["first"] - 1, pooled(terms, row, start)):
        rising = index < row["first"]
        term = terms[row["challenger"] if rising else index]
        low, high = rise(term, start), rise(term, end)
        idle = not rising and high > 0  # on part of the stride, it needn't move
        a, b = term["sign"] * low, term["sign"] * (0.0 if idle else high)
        least = least_curvature(family, term["arm"], term["mean"], min(a, b), max(a, b))
        if w[term["arm"]] > 0:
            total += w[term["arm"]] * (min(least, 0.0) if idle else least)
    return total


@formula
def _descend(
    family: Family, terms: Records, row: Row, w: Floats, low: Level, high: Level
) -> tuple[float, Level]:
    """Minimise a convex f by balancing the two pulls.

    Newton's method runs on the log of their ratio against the log odds of the level, inside a
    bracket. Near an end the pulls follow power laws, which those logs make straight.
    """
    width = distance(low, high)
    odds = _weighted_odds(terms, row, w) if low == row["low"] and high == row["high"] else 1.0
    below, above = 1e-150, 1e150
    value, level = math.inf, low
    for attempt in range(200):
        level = between(low, high, odds)
        value, down, up, down_slope, up_slope = pulls(family, terms, row, w, level)
        if abs(down - up) <= PRECISION * min(down, up) or above - below <= PRECISION * below:
            break
        if attempt == 0:  # is the minimum at the end that we are heading for?
            end = low if down > up else high
            at_end = pulls(family, terms, row, w, end)
            if at_end[0] < math.inf and (at_end[1] - at_end[2]) * (down - up) >= 0:
                return at_end[0], end
        below, above = (below, odds) if down > up else (odds, above)
        if down > 0 and up > 0:
            slope = (down_slope / down + up_slope / up) * width * odds / (1 + odds) / (1 + odds)
            step = np.log(up / down) / slope  # uncompiled, math.log would raise at 0
            if abs(step) < 1e-15:
                break
            odds *= math.exp(min(max(step, -30.0), 30.0))
        else:
            odds *= 1e-3 if down > up else 1e3
        if not below < odds < above or attempt % 8 == 7:
            odds = math.sqrt(below * above)
    return value, level
