"""A user's divergence, with derivatives that are accurate enough for the solver's certificate."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from allocation.core.compiled import formula, generic, kernel
from allocation.core.interface import Floats
from allocation.core.native import FunctionError, call, worth_compiling
from allocation.families import near_ties
from allocation.families.divergences import EDGE, Jet, divergence
from allocation.families.jets import jets
from allocation.families.near_ties import ERROR, NOISY, RADIUS, Patch, given, patch_jet

Divergence = Callable[[float, float], float]

ROUGHEST = 1e-6  # the relative error that a divergence may have between near means
SECONDS = 2e-3  # for each arm, about what a solve takes in the interpreter


class GivenKL(NamedTuple):
    """A function that was compiled, with derivatives from five of its values."""

    function: Any
    low: float
    high: float
    unit: float
    """The size of the gaps between means."""
    patches: Any
    """What stands in for the function near each arm's mean."""

    def given(self, mean: float, other: float) -> float:
        return call(self.function, mean, other)

    def tile(self, mean: float, centre: float, radius: float) -> Patch:
        return near_ties.fit_tile(self, mean, centre, radius)

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        point, shift = base + step, base - mean + step
        if abs(shift) < self.patches[arm][RADIUS]:
            return patch_jet(self.patches[arm], shift)
        room = min(point - self.low, self.high - point)
        inside = room > EDGE * abs(shift)
        if room > 0:
            where = arm, mean, point, room
            jet = _away(self, *where) if inside else _at_edge(self, *where)
            if inside and math.isnan(jet[0]):
                raise FunctionError("the divergence gave no number for two means within its bounds")
            if math.isfinite(jet[1]) or (inside and shift != 0):
                return jet
        wall = math.inf if shift else 0.0
        return wall, math.copysign(wall, shift), wall

    def reach(self, mean: float) -> tuple[float, float]:
        return self.low, self.high

    def least_curvature(self, arm: int, mean: float, low: float, high: float) -> float:
        """The least at five points, less a tenth."""
        least = math.inf
        for k in range(5):
            shift = high if k == 4 else low + k * ((high - low) / 4)
            least = min(least, divergence(self, arm, mean, mean, shift)[2])
        return least * (0.9 if least > 0 else 1.1)


class InterpretedKL(GivenKL):
    """The same for any Python function. It keeps what a search for levels asks for again."""

    @staticmethod
    def interpreted() -> None:
        """The mark that `kernel` looks for."""

    def given(self, mean: float, other: float) -> float:
        return float(self.function(float(mean), float(other)))

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        return super().divergence(arm, float(mean), float(base), float(step))

    def least_curvature(self, arm: int, mean: float, low: float, high: float) -> float:
        return self._kept(GivenKL.least_curvature, arm, mean, low, high)

    def tile(self, mean: float, centre: float, radius: float) -> Patch:
        return self._kept(GivenKL.tile, mean, centre, radius).tolist()

    def _at_edge(self, arm: int, mean: float, point: float, room: float) -> Jet:
        try:
            return _away(self, arm, mean, point, room)
        except (ValueError, ArithmeticError):
            return math.nan, math.nan, math.nan

    def _kept(self, *key: Any) -> Any:
        if key not in (kept := vars(self).setdefault("kept", {})):
            kept[key] = key[0](self, *key[1:])
        return kept[key]


def given_kl(
    means: Floats, function: Divergence, low: float, high: float, work: float = 1.0
) -> GivenKL:
    """For arms whose means lie strictly between low and high, and the `work` of so many solves."""
    levels = np.unique(means)
    unit = float(np.diff(levels).min(initial=abs(levels).max() or 1.0))
    listed = levels.tolist()
    pairs = [(m, end) for m in listed for end in (listed[0], listed[-1]) if m != end]
    native = (
        worth_compiling(
            function, lambda d: [d(*pair) for pair in pairs], work * SECONDS * len(means)
        )
        if pairs
        else None
    )
    family = (
        GivenKL(native, low, high, unit, 0)
        if native
        else InterpretedKL(function, low, high, unit, 0)
    )
    patches = _patches(family, np.array(means))
    return family._replace(patches=patches if native else patches.tolist())


def check(family: GivenKL, function: Divergence, means: Floats) -> None:
    """Refuse a function that is no divergence, or too rough to tell these means apart."""
    spans = np.array([[means.min()], [means.max()]]) - means
    values = jets(family, means, means, np.linspace(0, spans, 4))[0]
    grows = ((np.diff(values, axis=0) > 0) | (spans == 0)).all(axis=(0, 1))
    for mean, patch, good in zip(means.tolist(), family.patches, grows.tolist(), strict=True):
        if spans.any() and not (good and abs(function(mean, mean)) <= 1e-12):
            raise ValueError(
                f"divergence({mean:g}, other) must be 0 at {mean:g} and grow away from it"
            )
        if patch[ERROR] > ROUGHEST and family.unit < 4 * patch[RADIUS]:
            raise ValueError(
                f"divergence({mean:g}, other) is only good to {patch[ERROR]:.0e} of its size near "
                f"{mean:g}: write it with log1p or expm1 of the difference, to keep more digits"
            )


@generic
def tile(family: GivenKL, mean: float, centre: float, radius: float) -> Patch:
    raise NotImplementedError


@kernel
def _patches(family: GivenKL, means: Floats) -> Floats:
    patches = np.empty((len(means), near_ties.WIDTH))
    for arm, mean in enumerate(means):
        room = min(mean - family.low, family.high - mean)
        for k, entry in enumerate(near_ties.best_patch(family, mean, family.unit, room)):
            patches[arm, k] = entry
    return patches


@formula
def _away(family: GivenKL, arm: int, mean: float, point: float, room: float) -> Jet:
    """Outside the arm's patch: from a tile if the function is noisy, else from differences."""
    if NOISY < family.patches[arm][ERROR] < ROUGHEST:
        radius = 2.0 ** math.floor(math.log2(min(abs(point - mean), room) / 4))
        centre = radius * np.rint(point / radius)
        return patch_jet(tile(family, mean, centre, radius), point - centre)
    h = 2e-3 * min(max(abs(point - mean), family.unit), room)
    a, b = given(family, mean, point - 2 * h), given(family, mean, point - h)
    c, d = given(family, mean, point + h), given(family, mean, point + 2 * h)
    value = given(family, mean, point)
    return (
        0.0 if value < 0 else value,
        (8 * (c - b) - (d - a)) / 12 / h,
        (b - 2 * value + c) / h / h,
    )


@generic
def _at_edge(family: GivenKL, arm: int, mean: float, point: float, room: float) -> Jet:
    """The same, where the function may fail by rounding. That gives NaN."""
    return _away(family, arm, mean, point, room)
