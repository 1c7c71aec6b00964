"""Arms from a user's own family, which is given by its divergence."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.families.own_sampling import OwnKL, OwnLaw, own_kl
from allocation.arms.models import REVERSED, Arms, as_query
from allocation.arms.observations import ArmObservations
from allocation.arms.pitfalls import ArmPitfalls
from allocation.core import validation
from allocation.core.interface import Floats, Objective
from allocation.core.native import native
from allocation.families.divergences import require
from allocation.families.given import ROUGHEST, Divergence, GivenKL, check, given_kl
from allocation.families.jets import jets
from allocation.queries.builtin import Query

Sampler = Callable[[float, np.random.Generator], float]

ANY = validation.Range(-math.inf, math.inf, "numbers")
TRIAL_DRAWS = 32  # at each of two means: enough that two different samplers won't agree by chance


def _ranges(bounds: ArrayLike) -> tuple[tuple[float, float], validation.Range]:
    """The checked bounds, and the finite numbers within them."""
    ends = validation.array("bounds", bounds, ANY)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"bounds must be (low, high) with low < high, not {bounds!r}")
    low, high = ends.tolist()
    finite = max(low, -validation.LARGEST), min(high, validation.LARGEST)
    return (low, high), validation.Range(*finite, f"within the bounds {low:g} and {high:g}")


class ExponentialFamily(Arms):
    """Subclass this for a one-parameter exponential family whose statistic is the outcome.

    Attributes:
        bounds: The range of an outcome. True means lie strictly within it.
        divergence: A static method `(mean, other)`: the KL divergence between two means.
        outcome: A static method `(mean, rng)` that draws one. Only a simulation needs it.
    """

    bounds: tuple[float, float] = (-math.inf, math.inf)
    divergence: Any = None
    outcome: Any = None
    composable = False

    def __init_subclass__(cls) -> None:
        for name in ("divergence", "outcome"):
            if inspect.isfunction(vars(cls).get(name)):
                raise ValueError(f"{cls.__name__}.{name} must be a @staticmethod")
        cls.bounds, cls.allowed = _ranges(cls.bounds)
        super().__init_subclass__()

    def __init__(self, means: ArrayLike) -> None:
        require(self, "divergence", "an ExponentialFamily")
        super().__init__(means)

    def family(self, objective: Objective) -> OwnKL:
        """The quick form, for sample means. `pitfalls` has the accurate one."""
        self._refuse_reversed(objective)
        return own_kl(self.divergence, *self.bounds)

    def law(self) -> OwnLaw:
        kl = self.family("fixed-confidence")
        return OwnLaw(kl, native(self.outcome, True), kl.sd)

    def one_minimum(self, objective: Objective, epsilon: float) -> bool:
        return False

    def pitfalls(self, query: Query | None, objective: Objective) -> Iterator[ArmPitfalls]:
        self._refuse_reversed(objective)
        query, given = as_query(query), self._accurate
        check(given, self.divergence, self.means)
        return (ArmPitfalls(given, self.means, query, each) for each in query.answers(self.means))

    def most_solves(self, arms: int) -> int:
        return super(Arms, self).most_solves(arms)  # each takes as long as a structured model's

    def traits(self, objective: Objective) -> Sequence[Floats] | None:
        """Nothing tells the arms apart, if at five levels the further mean is seen to pay more."""
        order = np.argsort(self.means)
        for level in np.linspace(self.means.min(), self.means.max(), 5):
            values = jets(self._accurate, self.means, level)[0][order]
            sides = np.sign(self.means[order] - level)
            slopes = (np.diff(values) * sides[1:])[sides[1:] == sides[:-1]]
            if (slopes < -ROUGHEST * values.max()).any():
                return None
        return ()

    def expect_heavy_use(self) -> None:
        self._refuse_ends()
        self._accurate = given_kl(self.means, self.divergence, *self.bounds, work=1000)

    def check_drawable(self) -> None:
        def trial(draw: Sampler) -> list[float]:
            rng, ends = np.random.default_rng(0), (self.means.min(), self.means.max())
            return [draw(float(mean), rng) for mean in ends * TRIAL_DRAWS]

        native(self._sampler(), True, trial)

    def draw(self, action: int, rng: np.random.Generator) -> float:
        return self._sampler()(float(self.means[action]), rng)

    def _sampler(self) -> Sampler:
        require(self, "outcome", "a simulation")
        return self.outcome

    def _mapped(self, change: Callable[[Floats], Floats]) -> Self:
        part = super()._mapped(change)
        vars(part).pop("_accurate", None)
        return part

    @cached_property
    def _accurate(self) -> GivenKL:
        self._refuse_ends()
        return given_kl(self.means, self.divergence, *self.bounds)

    def _refuse_ends(self) -> None:
        low, high = self.bounds
        if not low < self.means.min() <= self.means.max() < high:
            raise ValueError(f"means must lie strictly between the bounds {low:g} and {high:g}")

    def _refuse_reversed(self, objective: Objective) -> None:
        if REVERSED[objective]:
            raise ValueError(
                f"{type(self).__name__} does not support objective={objective!r}, "
                "which needs its divergence reversed"
            )


class CustomFamily(ExponentialFamily):
    """Arms with these `means`, where `divergence(mean, other)` is the KL divergence between two.

    Means lie strictly within `bounds`. To be simulated, it needs `draw(mean, rng)` too. It is an
    `ExponentialFamily` with no class of its own, so an experiment on it can't be saved.
    """

    def __init__(
        self,
        means: ArrayLike,
        divergence: Divergence,
        bounds: ArrayLike = (-math.inf, math.inf),
        draw: Sampler | None = None,
    ) -> None:
        if not callable(divergence):
            raise ValueError(f"divergence must be a function of two means, not {divergence!r}")
        Arms.__init__(self, means)
        self.divergence, self.outcome = divergence, draw
        self.bounds, vars(self)["allowed"] = _ranges(bounds)
        self._refuse_ends()

    def observations(self, query: Query | None) -> ArmObservations:
        """The instance stands in for the class, which doesn't have the functions."""
        design: Any = self._fit(np.zeros(self.actions))
        design.__name__, design.fit, design.stored_name = "CustomFamily", design._fit, _unsaved
        return ArmObservations(design, self.actions, query, None)

    @classmethod
    def fit(cls, means: Floats, counts: Floats, squares: Floats, sd: Floats | None) -> Self:
        raise ValueError("pass CustomFamily(means, divergence) itself, and not its class")

    def _fit(self, means: Floats, *spread: Any) -> Self:
        return self._mapped(lambda _: means.copy())

    def _sampler(self) -> Sampler:
        if self.outcome is None:
            raise ValueError("a CustomFamily needs draw(mean, rng) to be simulated")
        return self.outcome


def _unsaved() -> str:
    raise ValueError(
        "an experiment that is defined by a function can't be saved: write the family as a "
        "subclass of ExponentialFamily"
    )
