"""The usual way to draw the IDS flow: small fixed steps toward the lowest pitfall's h.

Each function starts at the centre, and says whether it reached the gap by the horizon.
"""

import math

import numba
import numpy as np

import allocation as al


def euler(solution: al.Solution, step: float, gap: float, horizon: float) -> bool:
    """A Python loop over the compiled pitfalls."""
    p, choices = np.full(len(solution.p), 1 / len(solution.p)), np.eye(len(solution.mu))
    for _ in range(int(horizon / step)):
        at = solution.pitfalls.evaluate(p)
        lowest = at.values[x := at.values.argmin()]
        if lowest >= solution.gamma * (1 - gap):
            return True
        p *= 1 - step + step / lowest * at.mix(choices[x])
    return False


def compiled_euler(
    solution: al.Solution, means: np.ndarray, step: float, gap: float, horizon: float
) -> bool:
    """A compiled loop for one problem alone: Bernoulli arms of which the first is the best."""
    p = np.full(len(means), 1 / len(means))
    return _steps(np.array(means), p, step, solution.gamma * (1 - gap), int(horizon / step))


@numba.njit
def _steps(means: np.ndarray, p: np.ndarray, step: float, enough: float, steps: int) -> bool:
    for _ in range(steps):
        lowest, challenger, share = math.inf, 0, 0.0
        for arm in range(1, len(p)):
            level = (p[0] * means[0] + p[arm] * means[arm]) / (p[0] + p[arm])
            own = p[arm] * _divergence(means[arm], level)
            value = p[0] * _divergence(means[0], level) + own
            if value < lowest:
                lowest, challenger, share = value, arm, own / value
        if lowest >= enough:
            return True
        p *= 1 - step
        p[0] += step * (1 - share)
        p[challenger] += step * share
    return False


@numba.njit
def _divergence(mean: float, other: float) -> float:
    return mean * math.log(mean / other) + (1 - mean) * math.log((1 - mean) / (1 - other))
