"""A damped Newton method that runs on many small smooth problems at once."""

from typing import Any, Protocol

import numpy as np

from allocation.core.interface import Floats

ITERATIONS = 200
RIDGE = 1e-13  # as a share of the diagonal; it lets a flat direction through


class Losses(Protocol):
    """Functions that are never negative, one for each row of the points."""

    precision: float
    """A row is done after a step that promised to gain less than this share of its value."""

    def values(self, points: Floats) -> Floats:
        """Infinite or NaN outside the domain."""

    def steps(self, points: Floats) -> tuple[Floats, Floats]:
        """A Newton step from each point, and the gain that its slope promises."""


def descend(losses: Losses, points: Floats, slack: float = 0.0) -> tuple[Floats, Floats]:
    """Minimisers and minima, from points in the domain. A minimum that was not reached is NaN.

    `slack` is a gain too small to matter. It ends a descent toward a minimum that is not attained.
    """
    values, going = losses.values(points), np.ones(len(points), bool)
    last = np.full(len(points), np.inf)
    for _ in range(ITERATIONS):
        steps, gains = losses.steps(points)
        lengths = 1.0 * going
        near = gains <= 1e-5 * values  # rounding in the values could hide so small a gain
        for _ in range(60):
            with np.errstate(all="ignore"):
                trial = losses.values(points + lengths[:, None] * steps)
            enough = np.where(near, 1.00001 * values + slack, values - 1e-4 * lengths * gains)
            if (good := (trial <= enough) | (lengths == 0)).all():
                break
            lengths[~good] /= 2
        points = np.where(good[:, None], points + lengths[:, None] * steps, points)
        values = np.where(good, trial, values)
        stuck = (gains <= 1e-12 * values) & (gains > last / 2)  # on rounding error
        going, last = going & (gains > losses.precision * values + slack) & ~stuck, gains
        if not (going & good).any():
            break
    return points, np.where(going, np.nan, values)


def newton_steps(gradients: Floats, hessians: Floats, longest: float) -> tuple[Floats, Floats]:
    """The steps and their gains, shortened so that no variable moves by more than `longest`."""
    steps: Any = -np.linalg.solve(steadied(hessians), gradients[..., None])[..., 0]
    steps /= np.maximum(abs(steps).max(axis=1, keepdims=True) / longest, 1)
    return steps, -(steps * gradients).sum(axis=1)


def steadied(hessians: Floats) -> Floats:
    """The same matrices, made invertible. A variable that nothing depends on gets a 1."""
    index = np.arange(hessians.shape[-1])
    diagonal, steady = hessians[:, index, index], hessians.copy()
    steady[:, index, index] = np.where(diagonal > 0, diagonal * (1 + RIDGE), 1.0)
    return steady
