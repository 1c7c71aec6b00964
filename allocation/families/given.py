"""A user's divergence, with derivatives that are accurate enough for the solver's certificate."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from allocation.core.interface import Floats
from allocation.families.divergences import EDGE, Jet
from allocation.families.near_ties import NOISY, Patch, patch, tile

Divergence = Callable[[float, float], float]

ROUGHEST = 1e-6  # the relative error that a divergence may have between near means


class GivenKL(NamedTuple):
    """Any Python function, with derivatives from five of its values. Kernels run it uncompiled."""

    function: Divergence
    low: float
    high: float
    unit: float
    """The size of the gaps between means."""
    patches: list[Patch]
    """What stands in for the function near each arm's mean."""
    tiles: dict[tuple[int, float, float], Patch]
    """The same elsewhere, by arm, centre and radius. They are fitted when first needed."""
    curvatures: dict[tuple[int, float, float], float]
    """Each `least_curvature` so far: the search for a level meets the same intervals at any p."""

    @classmethod
    def at(cls, means: Floats, function: Divergence, low: float, high: float) -> Self:
        """For arms with these means, which lie strictly between low and high."""
        levels = np.unique(means)
        unit = float(np.diff(levels).min(initial=abs(levels).max() or 1.0))
        patches = [patch(function, m, unit, min(m - low, high - m)) for m in means.tolist()]
        return cls(function, low, high, unit, patches, {}, {})

    def check(self, means: Floats) -> None:
        """Refuse a function that is no divergence, or too rough to tell these means apart."""
        for arm, mean in enumerate(means.tolist()):
            for end in {means.min(), means.max()} - {mean}:
                steps = np.linspace(0, end - mean, 4)
                values = [self.divergence(arm, mean, mean, step)[0] for step in steps]
                if not (abs(self.function(mean, mean)) <= 1e-12 and (np.diff(values) > 0).all()):
                    raise ValueError(
                        f"divergence({mean:g}, other) must be 0 at {mean:g} and grow away from it"
                    )
            radius, error, _ = self.patches[arm]
            if error > ROUGHEST and self.unit < 4 * radius:
                raise ValueError(
                    f"divergence({mean:g}, other) is only good to {error:.0e} of its size near "
                    f"{mean:g}: write it with log1p or expm1 of the difference, to keep more digits"
                )

    @staticmethod
    def interpreted() -> None:
        """The mark that `kernel` looks for."""

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        point, shift = float(base + step), base - mean + step
        if abs(shift) < self.patches[arm].radius:
            return self.patches[arm].jet(shift)
        room = min(point - self.low, self.high - point)
        try:
            if room > 0 and math.isfinite((jet := self._away(arm, float(mean), point, room))[1]):
                return jet
        except (ValueError, ArithmeticError):
            if room > EDGE * abs(shift):
                raise
        if shift == 0:
            return 0.0, 0.0, 0.0
        if room > EDGE * abs(shift):
            return jet
        return math.inf, math.copysign(math.inf, shift), math.inf

    def _away(self, arm: int, mean: float, point: float, room: float) -> Jet:
        """Outside the arm's patch: from a tile if the function is noisy, else from differences."""
        if NOISY < self.patches[arm].error < ROUGHEST:
            radius = 2.0 ** math.floor(math.log2(min(abs(point - mean), room) / 4))
            key = arm, (centre := radius * round(point / radius)), radius
            if key not in self.tiles:
                self.tiles[key] = tile(self.function, mean, centre, radius)
            return self.tiles[key].jet(point - centre)
        h = 2e-3 * min(max(abs(point - mean), self.unit), room)
        a, b, value, c, d = (float(self.function(mean, point + k * h)) for k in range(-2, 3))
        return max(value, 0.0), (8 * (c - b) - (d - a)) / 12 / h, (b - 2 * value + c) / h / h

    def reach(self, mean: float) -> tuple[float, float]:
        return self.low, self.high

    def least_curvature(self, arm: int, mean: float, low: float, high: float) -> float:
        """The least at five points, less a tenth."""
        if (key := (arm, low, high)) not in self.curvatures:
            shifts = np.linspace(low, high, 5).tolist()
            least = min(self.divergence(arm, mean, mean, shift)[2] for shift in shifts)
            self.curvatures[key] = least * (0.9 if least > 0 else 1.1)
        return self.curvatures[key]
