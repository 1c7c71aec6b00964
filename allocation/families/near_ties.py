"""Smooth stand-ins for a user's divergence, where rounding takes its digits.

Near its mean, d(θ, θ + s) = s² g(s) for a smooth g. Fitted as a polynomial where d is still large,
g keeps its accuracy however small s is. A noisy d would leave the solver searching for minutes.

A formula whose terms nearly cancel, as they do at large means, is noisy everywhere. Differences
would magnify that, so it gets a polynomial on each *tile* of the range.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from allocation.core.compiled import formula, generic
from allocation.core.interface import Floats
from allocation.families.divergences import Jet

NODES = chebyshev.chebpts1(20)
POWERS = np.ascontiguousarray(polynomial.polyvander(NODES, 13)[:, ::-1])  # from the highest down
FITTER = np.linalg.pinv(POWERS)
WIDE = 0.01  # a divergence that is large enough to have most of its digits
EXACT = 1e-12
NOISY = 1e-11  # past this error, differences (500 times as noisy) would spoil a gap of 1e-8

Patch = Any
"""Within a radius of its centre, d is a polynomial in s/radius, to a relative error. A patch is a
row of numbers: the radius, the error, and the coefficients from the highest power down."""
RADIUS, ERROR, WIDTH = 0, 1, 18


@generic
def given(family: Any, mean: float, other: float) -> float:
    """The user's function."""
    raise NotImplementedError


@formula
def patch_jet(patch: Patch, shift: float) -> Jet:
    radius, value, slope, bend = patch[RADIUS], 0.0, 0.0, 0.0
    x = shift / radius
    for coefficient in patch[2:]:
        value, slope, bend = value * x + coefficient, slope * x + value, bend * x + 2 * slope
    return value, slope / radius, bend / radius**2


@formula
def best_patch(family: Any, mean: float, unit: float, room: float) -> Patch:
    """The best fit among radii up to a quarter of the `room` to the bounds. `unit` is a first try.

    A wider one is spoilt by the shape of d, and a narrower one by its rounding.
    """
    radius, best = min(unit, room / 4), _no_patch()
    for _ in range(40):
        if radius == room / 4 or not given(family, mean, mean + radius) < WIDE:
            break
        radius = min(4 * radius, room / 4)
    for _ in range(40):
        points = mean + radius * NODES
        g = _values(family, mean, points) / ((points - mean) / radius) ** 2
        found = _fitted(g, radius, 2) if 0 < g.min() <= g.max() < math.inf else _no_patch()
        best, radius = found if found[ERROR] < best[ERROR] else best, radius / 4
        if best[ERROR] < EXACT or found[ERROR] > 10 * best[ERROR]:
            break
    return best


@formula
def fit_tile(family: Any, mean: float, centre: float, radius: float) -> Patch:
    """d within `radius` of a `centre` that is several radii from the mean and from the bounds."""
    return _fitted(_values(family, mean, centre + radius * NODES), radius, 0)


@formula
def _values(family: Any, mean: float, points: Floats) -> Floats:
    return np.array([given(family, mean, point) for point in points])


@formula
def _fitted(values: Floats, radius: float, power: int) -> Patch:
    """The fit to values at the nodes, times (s/radius) to a power."""
    patch, middle = np.zeros(WIDTH), values.mean()
    coefficients = (FITTER * (values - middle)).sum(axis=1)
    coefficients[-1] += middle
    patch[RADIUS], patch[ERROR] = (
        radius,
        np.abs((POWERS * coefficients).sum(axis=1) / values - 1).max(),
    )
    for k, coefficient in enumerate(coefficients):
        patch[WIDTH - power - len(coefficients) + k] = coefficient
    return patch


@formula
def _no_patch() -> Patch:
    patch = np.zeros(WIDTH)
    patch[ERROR] = math.inf
    return patch
