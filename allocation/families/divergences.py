"""Divergences d(θ, ϑ) from an arm's mean θ to an alternative ϑ, with two derivatives in ϑ.

The alternative arrives as an unevaluated sum, ``base + step``. So ϑ − θ, ϑ and 1 − ϑ each keep
their relative accuracy, however small they are.
"""

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from allocation.core.compiled import generic, inlined
from allocation.core.interface import Floats

if TYPE_CHECKING:
    from allocation.solvers.moves import Moves

EDGE = 1e-12  # this near a bound, for its distance from the mean, a formula may fail by rounding

Jet = tuple[float, float, float]
"""A value, its slope and its curvature."""


class Family(Protocol):
    """A divergence, as a NamedTuple. Each generic function below calls its method of that name.

    It must have `divergence`, and either `convex` or `least_curvature`. Without `reach` its means
    are unbounded, and without `conic` the cross-check refuses it. The others only save time.
    """

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet: ...


class Conic(NamedTuple):
    """Moves, in a coordinate where the divergence is the standard Gaussian or a sum of Poissons."""

    direction: Floats
    shifts: Floats
    counts: list[Floats]
    """The Poisson means: the first gains the shift, and the second loses it."""
    conjugate: Literal["square", "log", "exp"]
    """That of the Gaussian divergence, of the Poisson one, or of the reversed Poisson one."""


def require(part: Any, method: str, purpose: str) -> None:
    """Refuse by name a part, or a class of parts, that lacks an optional method."""
    if getattr(part, method, None) is None:
        name = getattr(part, "__name__", type(part).__name__)
        raise ValueError(f"{purpose} needs the method {method}, and {name} has none")


def no_conic_form(cause: str) -> ValueError:
    return ValueError(f'method="cvxpy" has no conic model here: {cause}; use the default method')


@generic
def divergence(family: Family, arm: int, mean: float, base: float, step: float) -> Jet:
    """d(mean, base + step), with its slope and curvature."""
    raise NotImplementedError("a family needs a divergence method")


@generic
def reach(family: Family, mean: float) -> tuple[float, float]:
    """The range of alternatives open to an arm with this mean."""
    return -math.inf, math.inf


@generic
def least_curvature(family: Family, arm: int, mean: float, low: float, high: float) -> float:
    """A lower bound on d″ for ϑ − θ in [low, high], which lies on one side of 0.

    The default is for a `convex` family. Otherwise |d′| must rise and then fall as ϑ leaves θ.
    """
    return 0.0


@generic
def convex(family: Family) -> bool:
    """Whether d is convex in ϑ. It is not compiled."""
    require(family, "least_curvature", "a divergence with no convex method")
    return False


@generic
def conic(family: Family, moves: "Moves") -> Conic:
    """The form in which `solvers/conic.py` can conjugate it. It is not compiled."""
    raise no_conic_form(f"it knows no conjugate for {type(family).__name__}")


@generic
def precision(family: Family, arm: int) -> float:
    """How much a sample of this arm tells, compared with one of another at the same mean."""
    return 1.0


@generic
def meets_at_mean(family: Family, apart: bool) -> bool:
    """Whether two arms meet most cheaply at their weighted mean, even if they must end `apart`."""
    return False


@inlined
def poisson_jet(mean: float, point: float, shift: float) -> Jet:
    """The Poisson divergence to point = mean + shift, from which several others are built."""
    if mean == 0:
        return max(point, 0.0), 1.0, 0.0
    if point <= 0:
        return math.inf, -math.inf, math.inf
    inverse = 1 / point
    return deviance(mean, point, shift), shift * inverse, mean * inverse * inverse


@inlined
def reversed_poisson_jet(mean: float, point: float, shift: float) -> Jet:
    if point <= 0:
        return mean, -math.inf, math.inf
    if mean == 0:
        return math.inf, math.inf, math.inf
    slope = math.log1p(shift / mean) if 2 * point > mean else math.log(point / mean)
    return deviance(point, mean, -shift), slope, 1 / point


@inlined
def deviance(x: float, y: float, shift: float) -> float:
    """x log(x/y) − x + y for positive x and y = x + shift, free of cancellation.

    Near y = x it uses log(y/x) = 2 artanh v, with v = shift/(x + y), and cancels the first term
    of that series by hand.
    """
    v = shift / (x + y)
    if abs(v) > 0.1:
        return shift - x * math.log(y / x)
    u = v * v
    w = u * u  # Estrin's scheme: a sampling rule waits for this at every step
    near, far = (1 / 3 + 1 / 5 * u) + (1 / 7 + 1 / 9 * u) * w, (1 / 11 + 1 / 13 * u) + 1 / 15 * w
    return v * shift - 2 * x * v * u * (near + far * (w * w))
