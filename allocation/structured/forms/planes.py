"""The nearest means across one plane: a·(ϑ − θ) = −gap.

With a multiplier λ and the ratios r = a/w, each arm has d′(θ, ϑ) = −λr, which gives ϑ in closed
form. That leaves one equation, F(λ) = −a·(ϑ − θ) = gap.
"""

import math

import numpy as np

from allocation.core.compiled import formula, kernel
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Floats

ACCURACY, ITERATIONS = 4e-15, 200


def across(ends: int, means: Floats, plane: Floats, gap: float, weights: Floats) -> Floats:
    """For a range with so many finite ends, three rows: bases, steps and 1/d″ at the nearest means.

    Those means are bases + steps, split so as to keep their digits.
    """
    given = np.array([means, plane, weights])
    return (_poisson if ends == 1 else _bernoulli)(given[0], given[1], gap, given[2])


def gaussian_planes(spreads: Floats, gaps: Floats, p: Floats, w: Floats) -> DenseEvaluation:
    """C_x = gap²/(2 Σ a_i² σ_i²/w_i), for a row of `spreads` a²σ² each. w is p, kept off 0."""
    variances = spreads @ (1 / w)
    values, logs = gaps**2 / 2 / variances, spreads / w**2
    logs /= variances[:, None]  # the gradients of log C_x
    gradients = values[:, None] * logs

    def hessian(mu: Floats) -> Floats:
        return 2 * (gradients.T * mu) @ logs - 2 * np.diag(mu @ gradients / w)

    return DenseEvaluation(p, values, gradients, hessian)


@kernel
def _poisson(means: Floats, plane: Floats, gap: float, weights: Floats) -> Floats:
    """Here ϑ = θ/(1 + λr), which has a pole.

    Put λ = x/(1 + Rx) for R = max(−r, 0). Then the shifts are −θrx/(1 + (R + r)x), and F is concave
    and rising in x. So Newton's method climbs to the root from 0, and nothing cancels.
    """
    found, steepest, largest, x = np.zeros((3, len(means))), 0.0, 0.0, 0.0
    for i in range(len(means)):
        steepest, largest = max(steepest, -plane[i] / weights[i]), max(largest, abs(plane[i]))
    for _ in range(ITERATIONS):
        short, growth = gap, 0.0
        for i in range(len(means)):
            mean, ratio = means[i] or 1e-30 * gap / largest, plane[i] / weights[i]
            shrink = 1 / (1 + (steepest + ratio) * x)
            point, step = mean * (1 + steepest * x) * shrink, -mean * ratio * x * shrink
            short, growth = short + plane[i] * step, growth + plane[i] * ratio * mean * shrink**2
            found[0, i], found[1, i] = (means[i], step) if point > mean / 2 else (point, 0.0)
            found[2, i] = point**2 / mean
        if short <= ACCURACY * gap:
            break
        x += short / growth
    return found


@kernel
def _bernoulli(means: Floats, plane: Floats, gap: float, weights: Floats) -> Floats:
    """Here ϑ − θ = sϑ(1 − ϑ) for s = −λr. Newton's method runs on log F and log λ, in a bracket."""
    found, span, pull, spread = np.zeros((3, len(means))), 0.0, 0.0, 0.0
    for i in range(len(means)):
        span, pull = span + abs(plane[i]), pull + plane[i] ** 2 / weights[i]
        spread += plane[i] ** 2 / weights[i] * means[i] * (1 - means[i])
    multiplier, low, high = gap / (spread + pull * gap / span), 0.0, math.inf
    for _ in range(ITERATIONS):
        reached = growth = 0.0
        for i in range(len(means)):
            # ϑ and 1 − ϑ solve the same quadratic, with θ and s mirrored.
            mean, slope = means[i], -multiplier * plane[i] / weights[i]
            toward = mean if slope > 0 else 1 - mean
            root = math.sqrt((1 - abs(slope)) ** 2 + 4 * abs(slope) * toward) + 1e-150
            wins, losses = _solution(mean, slope, root), _solution(1 - mean, -slope, root)
            found[0, i], found[1, i] = mean, slope * wins * losses
            if 2 * wins < mean:
                found[0, i], found[1, i] = wins, 0.0
            elif 2 * losses < 1 - mean:
                found[0, i], found[1, i] = 1.0, -losses
            found[2, i] = wins * losses / root
            reached -= plane[i] * slope * wins * losses
            growth -= plane[i] * slope * found[2, i]
        low, high = (multiplier, high) if reached < gap else (low, multiplier)
        if abs(reached - gap) <= ACCURACY * gap or high - low <= ACCURACY * low:
            break
        step = math.log(gap / reached) * reached / growth if growth > 0 else gap - reached
        multiplier *= math.exp(step if growth > 0 and abs(step) < 5 else math.copysign(5, step))
        if not low < multiplier < high and 0 < low < high < math.inf:
            multiplier = math.sqrt(low * high)
    return found


@formula
def _solution(mean: float, slope: float, root: float) -> float:
    """The ϑ in [0, 1] with ϑ − θ = sϑ(1 − ϑ), in whichever of its two forms doesn't cancel."""
    return 2 * mean / (1 - slope + root) if slope <= 1 else (slope - 1 + root) / (2 * slope)
