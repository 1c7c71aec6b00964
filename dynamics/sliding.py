"""The IDS inclusion ṗ ∈ conv{h^x : x lowest} − p, solved in the sense of Filippov.

With weights μ, each log C_y grows at (Mμ)_y − 1, where M_xy = Σ_i h^x_i h^y_i / p_i. The flow
slides where those speeds are equal for the active pitfalls and no lower for the other tied ones.
These are the conditions for μ to minimise μᵀMμ, so the velocity is unique. While the active set
stays the same, μ solves a linear system and the field is smooth.
"""

from typing import Self

import numpy as np
from scipy.optimize import nnls

import allocation as al
from allocation.compiled import formula, kernel
from allocation.interface import Floats, Ints
from dynamics.fields import Field, Point, softmax
from dynamics.landscape import Landscape

OVERSHOOT = 1e-10
"""How far a pitfall sinks below the active ones, or a weight below 0, before the set changes.

Without it, rounding would switch back and forth among pitfalls that are tied by symmetry.
"""

TIED = 1e-8  # how near the lowest a pitfall must be to join the active set
DRIFT = 1e4  # how many times as far integration error may have lifted one that is in it


class Ids(Field):
    """The field for one active set. `switched` picks the set."""

    horizon, smooth, switches = 1e7, False, True

    def __init__(self, landscape: Landscape) -> None:
        self.landscape = landscape
        self.active: Ints = np.zeros(0, np.int64)
        self.allowance = self.scales = np.zeros(0)

    def steer(self, p: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        return _slide(at.gradients, at.values, p, self.active)

    def margin(self, point: Point) -> float:
        values = point.at.values
        room = values / values[self.active].min() - self.allowance
        # A weight counts by what it adds to the velocity: a tiny share feels a tiny weight.
        room[self.active] = point.mu[self.active] / self.scales + OVERSHOOT
        return room.min()

    def switched(self, state: Floats) -> Self:
        p = softmax(state)
        at = self.landscape.evaluate(p)
        heights = at.values / at.values.min() - 1
        heights[self.active] /= DRIFT
        tied = np.flatnonzero(heights <= TIED)
        pulls, speeds = (
            at.gradients[tied] / at.values[tied, None],
            at.values.min() / at.values[tied],
        )
        scales = 1 / np.sqrt(pulls**2 @ p)
        columns = np.vstack([(pulls * np.sqrt(p)).T, speeds / scales.max()]) * scales
        weights = nnls(columns, np.append(np.zeros(len(p)), 1.0), maxiter=50 * len(tied))[0]

        field = type(self)(self.landscape)
        field.active, field.scales = tied[weights > 0], (scales[weights > 0] / scales.max()) ** 2
        field.allowance = np.minimum(at.values / at.values[field.active].min(), 1) - OVERSHOOT
        return field


@kernel
def _slide(gradients: Floats, values: Floats, p: Floats, active: Ints) -> tuple[Floats, Floats]:
    """μ and ṗ/p, from Mμ ∝ 1/C on the active set.

    That is constant on an exact tie. A pitfall that has drifted above the rest is asked to rise a
    little more slowly, which closes the tie again.
    """
    size = len(active)
    gram, weights = np.zeros((size, size)), np.empty(size)
    involved, pulls = np.empty(size, np.int64), np.empty(size)
    for arm in range(len(p)):
        found = 0
        for k in range(size):
            if gradients[active[k], arm] != 0:
                involved[found], pulls[found] = k, gradients[active[k], arm] / values[active[k]]
                found += 1
        for a in range(found):
            for b in range(a, found):
                gram[involved[a], involved[b]] += p[arm] * pulls[a] * pulls[b]
    for k in range(size):
        weights[k] = values[active[0]] / values[active[k]]
    _solve_in_place(gram, weights)

    mu, velocity, total = np.zeros(len(values)), np.full(len(p), -1.0), 0.0
    for weight in weights:
        total += weight
    for k, x in enumerate(active):
        mu[x] = weights[k] / total
        for arm in range(len(p)):
            velocity[arm] += mu[x] / values[x] * gradients[x, arm]
    return mu, velocity


@formula
def _solve_in_place(upper: Floats, right: Floats) -> None:
    """Gaussian elimination on the upper triangle of a positive definite matrix."""
    size = len(right)
    for k in range(size):
        for i in range(k + 1, size):
            factor, row, pivot_row = upper[k, i] / upper[k, k], upper[i, i:], upper[k, i:]
            if factor != 0:
                right[i] -= factor * right[k]
                for j in range(len(row)):
                    row[j] -= factor * pivot_row[j]
    for k in range(size - 1, -1, -1):
        for i in range(k + 1, size):
            right[k] -= upper[k, i] * right[i]
        right[k] /= upper[k, k]
