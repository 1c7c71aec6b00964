"""The IDS inclusion ṗ ∈ conv{h^x : x lowest} − p, solved in the sense of Filippov.

With weights μ, each log C_y grows at (Mμ)_y − 1, where M_xy = Σ_i h^x_i h^y_i / p_i. The flow
slides where those speeds are equal for the active pitfalls and no lower for the other tied ones.
These are the conditions for μ to minimise μᵀMμ, so the velocity is unique. While the active set
stays the same, μ solves a linear system and the field is smooth.
"""

from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.optimize import nnls

import allocation as al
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
        pulls, lags = _pulls(at, self.active)
        _, weights, singular = dposv(pulls * p @ pulls.T, lags)
        if singular:  # only at a trial point, which this rejects
            weights = np.full(len(lags), np.nan)
        mu = np.zeros(len(at.values))
        mu[self.active] = weights = weights / weights.sum()
        return mu, weights @ pulls - 1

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
        pulls, lags = _pulls(at, tied)
        scales = 1 / np.sqrt(pulls**2 @ p)
        columns = np.vstack([(pulls * np.sqrt(p)).T, lags / scales.max()]) * scales
        weights = nnls(columns, np.append(np.zeros(len(p)), 1.0), maxiter=50 * len(tied))[0]

        field = type(self)(self.landscape)
        field.active, field.scales = tied[weights > 0], (scales[weights > 0] / scales.max()) ** 2
        field.allowance = np.minimum(at.values / at.values[field.active].min(), 1) - OVERSHOOT
        return field


def _pulls(at: al.Evaluation, chosen: Ints) -> tuple[Floats, Floats]:
    """h^x/p for some pitfalls, and the speed asked of each, as a multiple of the common one.

    One that has drifted above the rest is asked for a little less, which closes the tie again.
    """
    values = at.values[chosen]
    return at.gradients[chosen] / values[:, None], values.min() / values
