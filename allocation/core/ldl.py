"""A sparse LDLᵀ factorisation of diag + Σ_x (u_x u_xᵀ + v_x v_xᵀ), which is never formed.

The factor is built a row at a time along the elimination tree (the up-looking method). Arms are
eliminated in order of how many pitfalls they are in, so stars and paths make little or no fill.

A few long pitfalls would make the matrix dense, so each of their vectors adds a factor instead:
D + q qᵀ = L̃ D̃ L̃ᵀ, with L̃_ij = q_i β_j below the diagonal. This is the product form. The Woodbury
formula would lose every digit as the diagonal tends to 0.
"""

from typing import NamedTuple

import numpy as np

from allocation.core.compiled import formula, kernel
from allocation.core.interface import Floats, Ints

SMALLEST_PIVOT = 1e-15  # as a share of its diagonal entry; anything less is rounding error
AFFORDABLE = 5e7  # multiplications to spend on winning such a pivot back


class SparseFactor(NamedTuple):
    """Each arm's place in the order; L by columns, less its unit diagonal; the (q, β); and D."""

    place: Ints
    starts: Ints
    rows: Ints
    entries: Floats
    updates: Floats
    pivots: Floats

    def backsolve(self, right: Floats) -> Floats:
        return _backsolve(self, right)


@kernel
def _backsolve(factor: SparseFactor, right: Floats) -> Floats:
    place, starts, rows, entries, updates, pivots = factor
    x, solution = np.empty(len(right)), np.empty(len(right))
    for arm in range(len(x)):
        x[place[arm]] = right[arm]
    _forward(factor, len(updates), x)
    for k in range(len(x)):
        x[k] /= pivots[k]
    for update in range(len(updates) - 1, -1, -1):
        total = 0.0
        for k in range(len(x) - 1, -1, -1):
            x[k] -= updates[update, k, 1] * total
            total += updates[update, k, 0] * x[k]
    for k in range(len(x) - 1, -1, -1):
        for entry in range(starts[k], starts[k + 1]):
            x[k] -= entries[entry] * x[rows[entry]]
    for arm in range(len(x)):
        solution[arm] = x[place[arm]]
    return solution


@kernel
def factorise(starts: Ints, arms: Ints, u: Floats, v: Floats, diagonal: Floats) -> SparseFactor:
    """Factor the matrix whose u_x and v_x fill `arms[starts[x]:starts[x + 1]]`."""
    size = len(diagonal)
    longest = 32
    while 4 * len(_longer(starts, longest)) > longest:  # until the longer are few for their length
        longest *= 2
    while True:
        place, columns, rows, entries, pivots, lost = _factorise_short(
            starts, arms, u, v, diagonal, longest
        )
        # Near-identical arms in a pool leave a pivot that cancels. The product form only adds.
        safer = 0 if len(starts) ** 2 * size < AFFORDABLE else 3
        if not (lost and longest > safer and len(_longer(starts, safer)) ** 2 * size < AFFORDABLE):
            break
        longest = safer
    long_ones = _longer(starts, longest)
    updates = np.empty((2 * len(long_ones), size, 2))
    factor = SparseFactor(place, columns, rows, entries, updates, pivots)
    for update in range(len(updates)):
        x, vector, q = long_ones[update // 2], v if update % 2 else u, np.zeros(size)
        for entry in range(starts[x], starts[x + 1]):
            q[place[arms[entry]]] += vector[entry]
        _forward(factor, update, q)
        before = 1.0
        for k in range(size):
            after = before + q[k] * q[k] / pivots[k]
            updates[update, k, 0], updates[update, k, 1] = q[k], q[k] / (pivots[k] * after)
            pivots[k], before = pivots[k] * after / before, after
    return factor


@formula
def _forward(factor: SparseFactor, count: int, x: Floats) -> None:
    """Apply the inverse of L, and of the first `count` further factors."""
    _, starts, rows, entries, updates, _ = factor
    for k in range(len(x)):
        for entry in range(starts[k], starts[k + 1]):
            x[rows[entry]] -= entries[entry] * x[k]
    for update in range(count):
        total = 0.0
        for k in range(len(x)):
            x[k] -= updates[update, k, 0] * total
            total += updates[update, k, 1] * x[k]


@formula
def _factorise_short(
    starts: Ints, arms: Ints, u: Floats, v: Floats, diagonal: Floats, longest: int
) -> tuple[Ints, Ints, Ints, Floats, Floats, bool]:
    size, lost = len(diagonal), False
    first_use, uses = _group(arms, size)
    degree, place = np.empty(size, np.int64), np.empty(size, np.int64)
    for arm in range(size):
        degree[arm] = first_use[arm + 1] - first_use[arm]
    order = _group(degree, len(starts))[1]
    for k in range(size):
        place[order[k]] = k

    # A pitfall is a clique, so its earliest arm leads up the elimination tree to all its others.
    owner, earliest = np.empty(len(arms), np.int64), np.empty(len(starts), np.int64)
    for x in range(len(starts) - 1):
        earliest[x] = size
        for entry in range(starts[x], starts[x + 1]):
            owner[entry] = x
            if starts[x + 1] - starts[x] <= longest:
                earliest[x] = min(earliest[x], place[arms[entry]])

    parent, mark, path = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    columns, filled = np.zeros(size + 1, np.int64), np.zeros(size, np.int64)
    rows, entries, pivots, work = np.empty(0, np.int64), np.empty(0), np.empty(size), np.zeros(size)
    for numeric in range(2):  # the first pass only counts the entries of each column
        for k in range(size):
            # Spread row k of the matrix over `work`, and list its row of L, children first.
            top, parent[k], mark[k], work[k] = size, -1, k, diagonal[order[k]]
            for use in range(first_use[order[k]], first_use[order[k] + 1]):
                own, x = uses[use], owner[uses[use]]
                i, length = earliest[x], 0
                if i == size:
                    continue
                while mark[i] != k:
                    if parent[i] < 0:
                        parent[i] = k
                    path[length], mark[i] = i, k
                    i, length = parent[i], length + 1
                for step in range(length - 1, -1, -1):
                    top -= 1
                    path[top] = path[step]
                for entry in range(starts[x], starts[x + numeric]):
                    if place[arms[entry]] <= k:
                        work[place[arms[entry]]] += u[own] * u[entry] + v[own] * v[entry]

            pivot, least, work[k] = work[k], SMALLEST_PIVOT * work[k], 0.0
            for step in range(top, size):
                i = path[step]
                if numeric:
                    value, work[i] = work[i], 0.0
                    for entry in range(columns[i], filled[i]):
                        work[rows[entry]] -= entries[entry] * value
                    rows[filled[i]], entries[filled[i]] = k, value / pivots[i]
                    pivot -= entries[filled[i]] * value
                filled[i] += 1
            pivots[k], lost = max(pivot, least), lost or pivot < 10 * least

        if not numeric:
            for k in range(size):
                columns[k + 1], filled[k] = columns[k] + filled[k], columns[k]
            rows, entries = np.empty(columns[size], np.int64), np.empty(columns[size])
    return place, columns, rows, entries, pivots, lost


@formula
def _longer(starts: Ints, length: int) -> Ints:
    """The pitfalls with more than this many entries."""
    longer, found = np.empty(len(starts), np.int64), 0
    for x in range(len(starts) - 1):
        longer[found] = x
        found += starts[x + 1] - starts[x] > length
    return longer[:found]


@formula
def _group(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """A counting sort: the indices with key k are `order[starts[k]:starts[k + 1]]`."""
    starts, order = np.zeros(size + 2, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(size):
        starts[key + 2] += starts[key + 1]
    for index in range(len(keys)):
        order[starts[keys[index] + 1]] = index
        starts[keys[index] + 1] += 1
    return starts, order


class SmallFactor(NamedTuple):
    """Of a small dense matrix: L below the diagonal, and the inverse of D on it."""

    matrix: Floats

    def backsolve_into(self, right: Floats, x: Floats) -> None:
        matrix = self.matrix
        for k in range(len(x)):
            total = right[k]
            for j in range(k):
                total -= matrix[k, j] * x[j]
            x[k] = total
        for k in range(len(x)):
            x[k] *= matrix[k, k]
        for k in range(len(x) - 1, -1, -1):
            for j in range(k):
                x[j] -= matrix[k, j] * x[k]


@formula
def factorise_small(matrix: Floats) -> SmallFactor:
    """In place. Above the diagonal it keeps D Lᵀ."""
    for k in range(len(matrix)):
        pivot = matrix[k, k]
        for j in range(k):
            total = matrix[k, j]
            for i in range(j):
                total -= matrix[i, k] * matrix[j, i]
            matrix[j, k], matrix[k, j] = total, total * matrix[j, j]
            pivot -= total * matrix[k, j]
        matrix[k, k] = 1 / max(pivot, SMALLEST_PIVOT * matrix[k, k])
    return SmallFactor(matrix)
