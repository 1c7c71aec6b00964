"""The confidence bounds of KL-LUCB: the means whose N · d(sample mean, mean) is within a radius."""

import math

import numpy as np

from allocation.core.compiled import formula, kernel
from allocation.core.interface import Floats
from allocation.families.divergences import Family
from allocation.queries.levels import Term, limit, price, score_at
from allocation.queries.terms import TERM


@formula
def bound(family: Family, term: Term, count: float, radius: float, side: float) -> float:
    """The furthest score within the radius: Newton's method on √d, inside a bracket."""
    own, goal = score_at(term, term["mean"]), radius / count
    near, far = 0.0, abs(limit(family, term, side).real - own)
    step = math.sqrt(2 * goal / price(family, term, complex(own, 0.0))[2])
    for _ in range(60 if far > 0 else 0):
        if not near < step < far:
            step = (near + far) / 2 if far < math.inf else max(2 * near, goal)
        value, slope, _ = price(family, term, complex(own, side * step))
        if abs(value - goal) <= 1e-6 * goal:
            return own + side * step
        near, far = (step, far) if value < goal else (near, step)
        step += 2 * (math.sqrt(goal * value) - value) / abs(slope)
    return own + side * near


@kernel
def intervals_at(family: Family, means: Floats, counts: Floats, radius: float) -> Floats:
    """The lower and upper bound of each arm."""
    ends, terms = np.empty((len(means), 2)), np.zeros(len(means), TERM)
    for arm in range(len(means)):
        terms[arm]["arm"], terms[arm]["mean"], terms[arm]["sign"] = arm, means[arm], 1.0
        for end in range(2):
            ends[arm, end] = bound(family, terms[arm], counts[arm], radius, 2.0 * end - 1)
    return ends
