"""The nearest Poisson or Bernoulli means across one plane: a·(ϑ − θ) = −gap.

With a multiplier λ and the ratios r = a/w, each arm has d′(θ, ϑ) = −λr, which gives ϑ in closed
form. That leaves one equation, F(λ) = −a·(ϑ − θ) = gap.
"""

import math
from typing import NamedTuple

import numpy as np

from allocation.core.interface import Floats
from allocation.structured.forms.descent import ITERATIONS

ACCURACY = 4e-15


class Crossing(NamedTuple):
    """The nearest means are `bases + steps`, split so as to keep their digits."""

    bases: Floats
    steps: Floats
    flexes: Floats
    """1/d″ there."""


def poisson(means: Floats, plane: Floats, gap: float, weights: Floats) -> Crossing:
    """Here ϑ = θ/(1 + λr), which has a pole.

    Put λ = x/(1 + Rx) for R = max(−r, 0). Then the shifts are −θrx/(1 + (R + r)x), and F is concave
    and rising in x. So Newton's method climbs to the root from 0, and nothing cancels.
    """
    padded, ratios = np.where(means > 0, means, 1e-30 * gap / abs(plane).max()), plane / weights
    steepest = max(-ratios.min(), 0.0)
    dampings, pulls, x = steepest + ratios, plane * ratios * padded, 0.0
    for _ in range(ITERATIONS):
        shrinks = 1 / (1 + dampings * x)
        if (short := gap - x * (pulls @ shrinks)) <= ACCURACY * gap:
            break
        x += float(short / (pulls @ shrinks**2))
    points = padded * (1 + steepest * x) * shrinks
    near = points > padded / 2
    steps = np.where(near, -padded * ratios * x * shrinks, 0.0)
    return Crossing(np.where(near, means, points), steps, points**2 / padded)


def bernoulli(means: Floats, plane: Floats, gap: float, weights: Floats) -> Crossing:
    """Here ϑ − θ = sϑ(1 − ϑ) for s = −λr. Newton's method runs on log F and log λ, in a bracket."""
    ratios, both = plane / weights, np.array([means, 1 - means])
    pulls = plane * ratios
    multiplier = gap / (pulls @ (both.prod(axis=0) + gap / abs(plane).sum()))
    low, high = 0.0, math.inf
    for _ in range(ITERATIONS):
        # ϑ and 1 − ϑ solve the same quadratic, with θ and s mirrored. Each root has two forms.
        slopes = np.multiply.outer((-multiplier, multiplier), ratios)
        rests = 1 - slopes
        squares = rests**2 + 4 * slopes * both  # equal, but one is a sum of positive terms
        roots = np.sqrt(np.where(ratios < 0, squares[0], squares[1])) + 1e-150
        sums = abs(rests) + roots
        wins, losses = np.where(rests >= 0, 2 * both / sums, sums / (2 * np.maximum(slopes, 1)))
        variances = wins * losses
        reached, flexes = multiplier * (pulls @ variances), variances / roots
        low, high = (multiplier, high) if reached < gap else (low, multiplier)
        if abs(reached - gap) <= ACCURACY * gap or high - low <= ACCURACY * low:
            break
        growth = multiplier * (pulls @ flexes)
        step = math.log(gap / reached) * reached / growth if growth > 0 else gap - reached
        multiplier *= math.exp(step if growth > 0 and abs(step) < 5 else math.copysign(5, step))
        if not low < multiplier < high:
            multiplier = math.sqrt(low * high) if 0 < low < high < math.inf else multiplier
    fallen, risen = 2 * wins < both[0], 2 * losses < both[1]
    bases = np.where(fallen, wins, np.where(risen, 1.0, means))
    steps = np.where(fallen, 0.0, np.where(risen, -losses, slopes[0] * variances))
    return Crossing(bases, steps, flexes)
