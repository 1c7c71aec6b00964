"""Each query's answer at given means, and that answer's pitfalls as terms and rows.

A query reaches compiled code as data, a `Shape`, so a loop that is compiled for one serves all.
An answer is a `Standing` and a *cut*: the arms `order[:cut]` are in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from allocation.core.compiled import formula, inlined, kernel
from allocation.core.interface import Floats, Ints
from allocation.queries.terms import Records

BEST_ARM, BEST_K, SUBSET, ALL_GOOD, THRESHOLD, ANY_BELOW, CLOSEST, RANKING, CONTROL = range(9)

Extent = tuple[int, int, int, int, int, int]
"""How many terms and rows were written, and the ranges of the grid's challengers and defenders."""


class Shape(NamedTuple):
    kind: int
    sign: float
    k: int = 1
    """How many arms to choose, or which is the control."""
    epsilon: float = 0.0
    threshold: float = 0.0
    floor: float = -math.inf
    ceiling: float = math.inf


class Standing(NamedTuple):
    order: Ints
    """The arms inside the answer and then the others, each best first."""
    place: Ints
    """Where each arm is in that order."""


def standing(order: Ints) -> Standing:
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return Standing(order, place)


@inlined
def merit(shape: Shape, mean: Any) -> Any:
    return -abs(mean - shape.threshold) if shape.kind == CLOSEST else shape.sign * mean


@formula
def sort(shape: Shape, means: Floats, standing: Standing, start: int, stop: int) -> None:
    """Sort part of the order by insertion: it is nearly sorted, and tied arms keep their places."""
    order, place = standing
    for end in range(start, stop):
        arm, at = order[end], end
        while at > start and merit(shape, means[order[at - 1]]) < merit(shape, means[arm]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = arm
    for at in range(start, stop):
        place[order[at]] = at


@kernel
def arrange(shape: Shape, means: Floats, standing: Standing) -> int:
    """Sort the arms into the answer at these means, and return its cut."""
    order = standing.order
    sort(shape, means, standing, 0, len(means))
    if shape.kind == RANKING:
        return len(means)
    if shape.kind == CONTROL:
        return standing.place[shape.k]
    if shape.kind == ANY_BELOW:
        return 1 if means[order[0]] < shape.threshold else 0
    if shape.kind not in (THRESHOLD, ALL_GOOD):
        return shape.k
    base, cut = means[order[0]] if shape.kind == ALL_GOOD else shape.threshold, 0
    while cut < len(means) and shape.sign * (means[order[cut]] - base) + shape.epsilon > 0:
        cut += 1
    return cut


@kernel
def lay_out(
    shape: Shape, means: Floats, standing: Standing, cut: int, terms: Records, rows: Records
) -> Extent:
    """Write an answer's pitfalls. `terms` and `rows` each need room for twice the arms."""
    if shape.kind == BEST_ARM:
        extent = _best_arm(shape, standing, terms, rows)
    elif shape.kind == BEST_K:
        extent = _best_k(shape, standing, cut, terms)
    elif shape.kind == SUBSET:
        extent = _subset(shape, standing, cut, terms, rows)
    elif shape.kind == ALL_GOOD:
        extent = _all_good(shape, standing, cut, terms, rows)
    elif shape.kind == ANY_BELOW and cut > 0:
        extent = _all_above(shape, standing, terms, rows)
    elif shape.kind in (THRESHOLD, ANY_BELOW):
        extent = _crossings(shape, standing, cut, terms, rows)
    elif shape.kind == CLOSEST:
        extent = _closest(shape, means, standing, terms, rows)
    elif shape.kind == RANKING:
        extent = _ranking(shape, standing, terms, rows)
    else:
        extent = _control(shape, standing, cut, terms, rows)
    for index in range(extent[0]):
        terms[index]["mean"] = means[terms[index]["arm"]]
    return extent


@formula
def _best_arm(shape: Shape, standing: Standing, terms: Records, rows: Records) -> Extent:
    count, best = len(standing.order), standing.order[0]
    for arm in range(count):
        _term(terms, arm, arm, shape.sign, 0.0 if arm == best else shape.epsilon)
        if arm != best:
            write_row(rows, arm - (arm > best), arm, best, best + 1)
    return count, count - 1, 0, 0, 0, 0


@formula
def _best_k(shape: Shape, standing: Standing, cut: int, terms: Records) -> Extent:
    count = len(standing.order)
    for at in range(count):
        _term(terms, at, standing.order[at], shape.sign, 0.0 if at < cut else shape.epsilon)
    return count, 0, cut, count, 0, cut


@formula
def _subset(shape: Shape, standing: Standing, cut: int, terms: Records, rows: Records) -> Extent:
    count, x = len(standing.order), 0
    for arm in range(count):
        if standing.place[arm] < cut:
            _term(terms, standing.place[arm], arm, shape.sign, 0.0)
        else:
            _term(terms, cut + x, arm, shape.sign, 0.0)
            write_row(rows, x, cut + x, 0, cut)
            x += 1
    return count, x, 0, 0, 0, 0


@formula
def _all_good(shape: Shape, standing: Standing, cut: int, terms: Records, rows: Records) -> Extent:
    """A good arm is left behind if any other overtakes it by epsilon: the grid.

    A bad arm joins the good if it overtakes all the others, each handicapped by epsilon.
    """
    count = len(standing.order)
    for at in range(count):
        _term(terms, at, standing.order[at], shape.sign, shape.epsilon)
        _term(terms, count + at, standing.order[at], shape.sign, 0.0)
        if at >= cut:
            write_row(rows, at - cut, count + at, 0, count)
    return 2 * count, count - cut, 0, count, count, count + cut


@formula
def _crossings(shape: Shape, standing: Standing, cut: int, terms: Records, rows: Records) -> Extent:
    """Each arm crosses the threshold by itself."""
    count = len(standing.order)
    for arm in range(count):
        sign = -shape.sign if standing.place[arm] < cut else shape.sign
        _term(terms, arm, arm, sign, sign * shape.threshold)
        write_row(rows, arm, arm, 0, 0)
    return count, count, 0, 0, 0, 0


@formula
def _all_above(shape: Shape, standing: Standing, terms: Records, rows: Records) -> Extent:
    count = len(standing.order)
    for at in range(count):
        sign = -1.0 if at else 1.0
        _term(terms, at, standing.order[at], sign, sign * shape.threshold)
    write_row(rows, 0, 0, 1, count)
    return count, 1, 0, 0, 0, 0


@formula
def _closest(
    shape: Shape, means: Floats, standing: Standing, terms: Records, rows: Records
) -> Extent:
    """An arm's distance from the threshold is the larger of two scores, one for each sign."""
    count, nearest = len(means), standing.order[0]
    for arm in range(count):
        for far in range(2):
            sign = 1.0 if (means[arm] >= shape.threshold) != far else -1.0
            _term(terms, 2 * arm + far, arm, sign, sign * shape.threshold)
            if arm != nearest:
                x = 2 * (arm - (arm > nearest)) + far
                write_row(rows, x, 2 * nearest + far, 2 * arm, 2 * arm + 2)
    return 2 * count, 2 * count - 2, 0, 0, 0, 0


@formula
def _ranking(shape: Shape, standing: Standing, terms: Records, rows: Records) -> Extent:
    count = len(standing.order)
    for at in range(count):
        _term(terms, at, standing.order[at], shape.sign, 0.0)
        if at > 0:
            write_row(rows, at - 1, at, at - 1, at)
    return count, count - 1, 0, 0, 0, 0


@formula
def _control(shape: Shape, standing: Standing, cut: int, terms: Records, rows: Records) -> Extent:
    count, control = len(standing.order), shape.k
    for arm in range(count):
        _term(terms, arm, arm, shape.sign, 0.0)
        if arm != control:
            ahead, behind = (arm, control) if standing.place[arm] < cut else (control, arm)
            write_row(rows, arm - (arm > control), behind, ahead, ahead + 1)
    return count, count - 1, 0, 0, 0, 0


@inlined
def _term(terms: Records, index: int, arm: int, sign: float, offset: float) -> None:
    term = terms[index]
    term["arm"], term["sign"], term["offset"] = arm, sign, offset


@inlined
def write_row(rows: Records, x: int, challenger: int, first: int, last: int) -> None:
    row = rows[x]
    row["challenger"], row["first"], row["last"] = challenger, first, last
