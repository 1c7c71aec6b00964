"""Thresholds on the generalised likelihood ratio, from the literature."""

import math

from allocation.core.compiled import inlined


@inlined
def heuristic(samples: float, delta: float) -> float:
    """Garivier and Kaufmann's (2016) practical threshold. It carries no guarantee."""
    return math.log1p(math.log(samples)) - math.log(delta)


@inlined
def wander(count: float) -> float:
    """What each arm adds to Kaufmann and Koolen's (2021) threshold."""
    return 3 * math.log1p(math.log(count))


def kaufmann_koolen(arms: int, statements: int, delta: float) -> float:
    """The rest of that threshold, for a union of statements that each concern so many arms."""
    return arms * calibration((math.log(statements) - math.log(delta)) / arms)


def calibration(x: float) -> float:
    """Their function C for exponential families."""
    y = (_inverse(1 + x) + math.log(math.pi**2 / 3)) / 2
    turn = 1 / math.log(1.5)
    if y < turn - math.log(turn):
        return 3 * (y - math.log(math.log(1.5)))
    return 2 * _inverse(y) * math.exp(1 / _inverse(y))


def _inverse(y: float) -> float:
    """The u ≥ 1 with u − log u = y."""
    from scipy.optimize import brentq

    return brentq(lambda u: u - math.log(u) - y, 1, 2 * y)
