"""Smooth stand-ins for a user's divergence, where rounding takes its digits.

Near its mean, d(θ, θ + s) = s² g(s) for a smooth g. Fitted as a polynomial where d is still large,
g keeps its accuracy however small s is. A noisy d would leave the solver searching for minutes.

A formula whose terms nearly cancel, as they do at large means, is noisy everywhere. Differences
would magnify that, so it gets a polynomial on each `tile` of the range.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from allocation.core.interface import Floats
from allocation.families.divergences import Jet

NODES = chebyshev.chebpts1(20)
POWERS = polynomial.polyvander(NODES, 13)
FITTER = np.linalg.pinv(POWERS)
WIDE = 0.01  # a divergence that is large enough to have most of its digits
EXACT = 1e-12
NOISY = (
    1e-11  # a patch's error past which differences, 500 times as noisy, would spoil a gap of 1e-8
)


class Patch(NamedTuple):
    """Within `radius` of the mean, d is a polynomial in s/radius, to a relative `error`."""

    radius: float = 0.0
    error: float = math.inf
    coefficients: tuple[float, ...] = ()
    """From the highest power down."""

    def jet(self, shift: float) -> Jet:
        x, value, slope, bend = shift / self.radius, 0.0, 0.0, 0.0
        for coefficient in self.coefficients:
            value, slope, bend = value * x + coefficient, slope * x + value, bend * x + 2 * slope
        return value, slope / self.radius, bend / self.radius**2


def patch(
    divergence: Callable[[float, float], float], mean: float, unit: float, room: float
) -> Patch:
    """The best fit among radii up to a quarter of the `room` to the bounds. `unit` is a first try.

    A wider one is spoilt by the shape of d, and a narrower one by its rounding.
    """
    radius, best = min(unit, room / 4), Patch()
    for _ in range(40):
        if not divergence(mean, mean + radius) < WIDE:
            break
        radius = min(4 * radius, room / 4)
    for _ in range(40):
        found = _fit(divergence, mean, radius)
        best, radius = min(best, found, key=lambda each: each.error), radius / 4
        if best.error < EXACT or found.error > 10 * best.error:
            break
    return best


def tile(
    divergence: Callable[[float, float], float], mean: float, centre: float, radius: float
) -> Patch:
    """d within `radius` of a `centre` that is several radii from the mean and from the bounds."""
    values = np.array([divergence(mean, x) for x in (centre + radius * NODES).tolist()])
    coefficients, error = _polynomial(values)
    return Patch(radius, error, coefficients)


def _polynomial(values: Floats) -> tuple[tuple[float, ...], float]:
    """The fit to values at the nodes, from its highest power down, and its relative error."""
    coefficients = FITTER @ (values - values.mean())
    coefficients[0] += values.mean()
    return tuple(coefficients[::-1].tolist()), abs(POWERS @ coefficients / values - 1).max()


def _fit(divergence: Callable[[float, float], float], mean: float, radius: float) -> Patch:
    points = mean + radius * NODES
    with np.errstate(all="ignore"):
        g = (
            np.array([divergence(mean, x) for x in points.tolist()])
            / ((points - mean) / radius) ** 2
        )
    if not 0 < g.min() <= g.max() < math.inf:
        return Patch()
    coefficients, error = _polynomial(g)
    return Patch(radius, error, (*coefficients, 0.0, 0.0))
