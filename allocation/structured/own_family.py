"""Independent arms from a family that is given by its divergence."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.interface import Floats, Objective
from allocation.families.divergences import Jet
from allocation.families.jets import jets
from allocation.structured.base import shaped
from allocation.structured.forms.near_ties import NOISY, Patch, patch, tile
from allocation.structured.profiled import ProfiledArms, ProfiledRecord

Divergence = Callable[[float, float], float]
Sampler = Callable[[float, np.random.Generator], float]

ANY = validation.Range(-math.inf, math.inf, "numbers")
ROUGHEST = 1e-6  # the relative error that a divergence may have between near means
EDGE = 1e-12  # this near a bound, for its distance from the mean, a formula may fail by rounding
EPOCH = 1.2  # the growth in an arm's count over which its threshold stays the same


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


class CustomFamily(ProfiledArms):
    """Arms with these `means`, where `divergence(mean, other)` is the KL divergence between two.

    Means lie strictly within `bounds`. To be simulated, it needs `draw(mean, rng)` too.
    """

    family: GivenKL

    def __init__(
        self,
        means: ArrayLike,
        divergence: Divergence,
        bounds: ArrayLike = (-math.inf, math.inf),
        draw: Sampler | None = None,
    ) -> None:
        self.means = shaped("means", means, validation.FINITE, None)
        low, high = self.bounds = shaped("bounds", bounds, ANY, 2).tolist()
        if not low < self.means.min() <= self.means.max() < high:
            raise ValueError(f"means must lie strictly between the bounds {low:g} and {high:g}")
        if not callable(divergence):
            raise ValueError(f"divergence must be a function of two means, not {divergence!r}")
        levels, self.sampler = np.unique(self.means), draw
        unit = float(np.diff(levels).min(initial=abs(levels).max() or 1.0))
        patches = [patch(divergence, m, unit, min(m - low, high - m)) for m in self.means.tolist()]
        self.family = GivenKL(divergence, low, high, unit, patches, {}, {})

    def pitfalls(self, query: Any, objective: Any) -> Any:
        family = self.family
        for arm, mean in enumerate(self.means.tolist()):
            for end in {self.means.min(), self.means.max()} - {mean}:
                steps = np.linspace(0, end - mean, 4)
                values = [family.divergence(arm, mean, mean, step)[0] for step in steps]
                if not (abs(family.function(mean, mean)) <= 1e-12 and (np.diff(values) > 0).all()):
                    raise ValueError(
                        f"divergence({mean:g}, other) must be 0 at {mean:g} and grow away from it"
                    )
            radius, error, _ = family.patches[arm]
            if error > ROUGHEST and family.unit < 4 * radius:
                raise ValueError(
                    f"divergence({mean:g}, other) is only good to {error:.0e} of its size near "
                    f"{mean:g}: write it with log1p or expm1 of the difference, to keep more digits"
                )
        return super().pitfalls(query, objective)

    def traits(self, objective: Objective) -> Sequence[Floats] | None:
        """Nothing tells the arms apart, if at five levels the further mean is seen to pay more."""
        order = np.argsort(self.means)
        for level in np.linspace(self.means.min(), self.means.max(), 5):
            values = jets(self.family, self.means, level)[0][order]
            sides = np.sign(self.means[order] - level)
            slopes = (np.diff(values) * sides[1:])[sides[1:] == sides[:-1]]
            if (slopes < -ROUGHEST * values.max()).any():
                return None
        return ()

    def draw(self, action: int, rng: np.random.Generator) -> float:
        if self.sampler is None:
            raise ValueError("a CustomFamily needs draw(mean, rng) to be simulated")
        return self.sampler(float(self.means[action]), rng)

    def observations(self, query: Any) -> "FamilyObservations":
        return FamilyObservations(self.actions, self.family.function, self.bounds, query)


class FamilyObservations(ProfiledRecord):
    """Outcomes of a one-parameter exponential family, whose statistic is the outcome itself."""

    statistics = ("counts", "sums")

    def __init__(
        self, arms: int, divergence: Divergence, bounds: ArrayLike, query: Any = None
    ) -> None:
        self.query, self.divergence = self.opened(query, arms), divergence
        self.low, self.high = bounds = shaped("bounds", bounds, ANY, 2).tolist()
        super().__init__(arms, arms=arms, divergence=divergence, bounds=bounds, query=self.query)
        self.sums = np.zeros(arms)

    def add(self, action: int, outcome: Any) -> None:
        low, high = max(self.low, validation.FINITE.low), min(self.high, validation.FINITE.high)
        allowed = validation.Range(low, high, f"within the bounds {self.low:g} and {self.high:g}")
        self.sums[self.checked(action)] += validation.number("the outcome", outcome, allowed)
        self.counts[action] += 1

    def empirical(self) -> CustomFamily | None:
        """The sample means, with any at a bound moved a hair inside it."""
        if not self.counts.all():
            return None
        means = self.sums / self.counts
        hair = 1e-9 * min(np.ptp(means) or 1.0, self.high - self.low)
        means = means.clip(self.low + hair, self.high - hair)
        return CustomFamily(means, self.divergence, (self.low, self.high))

    fit = empirical

    def regrets(self, delta: float) -> Floats:
        """Each arm's own bound on N d, from Chernoff's bound on each epoch of its count."""
        epochs = np.floor(np.log(self.counts) / math.log(EPOCH))
        return EPOCH * np.log(2 * len(epochs) * (epochs + 1) * (epochs + 2) / delta)

    def bar(self, delta: float) -> float:
        return 0.0
