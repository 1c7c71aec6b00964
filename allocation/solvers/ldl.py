"""A sparse LDLᵀ factorisation of diag + Σ_x (u_x u_xᵀ + v_x v_xᵀ), which is never formed.

The factor is built a row at a time along the elimination tree (the up-looking method). Arms are
eliminated in order of how many pitfalls they are in, so stars and paths make little or no fill.
A few long pitfalls would make the matrix dense. Each stays factored, as two last rows of the
bordered matrix [[M, u], [uᵀ, −1]], whose Schur complement is M + u uᵀ.
"""

from typing import NamedTuple

import numpy as np

from allocation.compiled import formula
from allocation.interface import Floats, Ints

SMALLEST_PIVOT = 1e-15  # as a share of its diagonal entry; anything less is rounding error


class SparseFactor(NamedTuple):
    """L by columns, below its unit diagonal; D; and each arm's place in the order."""

    starts: Ints
    rows: Ints
    entries: Floats
    pivots: Floats
    place: Ints

    def backsolve(self, right: Floats) -> Floats:
        starts, rows, entries, pivots, place = self
        x = np.zeros(len(pivots))
        for arm in range(len(right)):
            x[place[arm]] = right[arm]
        for k in range(len(x)):
            for entry in range(starts[k], starts[k + 1]):
                x[rows[entry]] -= entries[entry] * x[k]
        for k in range(len(x) - 1, -1, -1):
            x[k] /= pivots[k]
            for entry in range(starts[k], starts[k + 1]):
                x[k] -= entries[entry] * x[rows[entry]]
        solution = np.empty(len(right))
        for arm in range(len(right)):
            solution[arm] = x[place[arm]]
        return solution


@formula
def factorise(starts: Ints, arms: Ints, u: Floats, v: Floats, diagonal: Floats) -> SparseFactor:
    """Factor the matrix whose u_x and v_x fill `arms[starts[x]:starts[x + 1]]`."""
    count = len(diagonal)
    longest, border = _border(starts)
    size = count + 2 * len(border)

    owner = np.empty(len(arms), np.int64)
    for x in range(len(starts) - 1):
        for entry in range(starts[x], starts[x + 1]):
            owner[entry] = x
    first_use, uses = _group(arms, count)
    degree, place = np.empty(count, np.int64), np.empty(count, np.int64)
    for arm in range(count):
        degree[arm] = first_use[arm + 1] - first_use[arm]
    order = _group(degree, 2 * len(starts))[1]
    for k in range(count):
        place[order[k]] = k

    parent, mark = np.empty(size, np.int64), np.empty(size, np.int64)
    path, sources = np.empty(size, np.int64), np.empty(len(arms), np.int64)
    columns, filled = np.zeros(size + 1, np.int64), np.zeros(size, np.int64)
    rows, entries = np.empty(0, np.int64), np.empty(0)
    pivots, work = np.empty(size), np.zeros(size)
    for numeric in range(2):  # the first pass only counts the entries of each column
        for k in range(size):
            # Spread row k of the matrix over `work`, and note where its entries can start.
            found = 0
            if k < count:
                work[k] = diagonal[order[k]]
                for use in range(first_use[order[k]], first_use[order[k] + 1]):
                    own = uses[use]
                    begin, end = starts[owner[own]], starts[owner[own] + 1]
                    if end - begin <= longest:
                        sources[found] = k  # a pitfall is a clique: its first arm leads to the rest
                        for entry in range(begin, end):
                            i = place[arms[entry]]
                            sources[found] = min(sources[found], i)
                            if numeric and i <= k:
                                work[i] += u[own] * u[entry] + v[own] * v[entry]
                        found += 1
            else:
                x, vector = border[(k - count) // 2], v if (k - count) % 2 else u
                work[k] = -1.0
                for entry in range(starts[x], starts[x + 1]):
                    sources[found] = place[arms[entry]]
                    work[sources[found]] += numeric * vector[entry]
                    found += 1

            # Row k of L covers the paths up the tree from there. List children before parents.
            top, parent[k], mark[k] = size, -1, k
            for source in range(found):
                i, length = sources[source], 0
                while mark[i] != k:
                    if parent[i] < 0:
                        parent[i] = k
                    path[length], mark[i] = i, k
                    i, length = parent[i], length + 1
                for step in range(length - 1, -1, -1):
                    top -= 1
                    path[top] = path[step]

            pivot = own_entry = work[k]
            work[k] = 0.0
            for step in range(top, size):
                i = path[step]
                if numeric:
                    value, work[i] = work[i], 0.0
                    for entry in range(columns[i], filled[i]):
                        work[rows[entry]] -= entries[entry] * value
                    rows[filled[i]], entries[filled[i]] = k, value / pivots[i]
                    pivot -= entries[filled[i]] * value
                filled[i] += 1
            pivots[k] = max(pivot, SMALLEST_PIVOT * own_entry) if k < count else min(pivot, -1.0)

        if not numeric:
            for k in range(size):
                columns[k + 1], filled[k] = columns[k] + filled[k], columns[k]
            rows, entries = np.empty(columns[size], np.int64), np.empty(columns[size])
    return SparseFactor(columns, rows, entries, pivots, place)


@formula
def _border(starts: Ints) -> tuple[int, Ints]:
    """The longest pitfall to multiply out, and the longer ones, which are few for their length."""
    longest, border = 16, np.empty(len(starts), np.int64)
    while True:
        longest, found = 2 * longest, 0
        for x in range(len(starts) - 1):
            if starts[x + 1] - starts[x] > longest:
                border[found] = x
                found += 1
        if 4 * found <= longest:
            return longest, border[:found]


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
