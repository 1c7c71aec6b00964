"""Independent arms from one family. Leading dimensions of `means` make a batch of instances."""

import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.pitfalls import ArmPitfalls
from allocation.core import validation
from allocation.core.interface import Floats, Model, Objective
from allocation.families import divergences as families
from allocation.families import laws
from allocation.families.divergences import Family
from allocation.families.laws import Law
from allocation.queries.builtin import BestArm, Query
from allocation.queries.subclasses import redefined

if TYPE_CHECKING:
    from allocation.arms.observations import ArmObservations

REVERSED = {"fixed-confidence": False, "static-budget": True}
"""Whether an objective's divergence is d(ϑ, θ), from the alternative to the truth."""


@dataclass(frozen=True, eq=False, init=False)
class Arms(Model):
    """Arms that are sampled one at a time and tell nothing about each other."""

    means: Floats
    allowed: ClassVar[validation.Range] = validation.FINITE

    def __init__(self, means: ArrayLike) -> None:
        object.__setattr__(self, "means", validation.array("means", means, self.allowed))
        if self.means.ndim == 0:
            raise ValueError("means must be a list with one number for each arm, not one number")

    @abstractmethod
    def family(self, objective: Objective) -> Family:
        """The divergence, reversed for a static budget. Its arms are the flattened means."""

    @abstractmethod
    def law(self) -> Law:
        """The distribution of an outcome."""

    def draw(self, action: int, rng: np.random.Generator) -> float:
        return laws.outcome(self.law(), action, self.means[action], rng)

    def observations(self, query: Query | None) -> "ArmObservations":
        from allocation.arms.observations import ArmObservations

        known = self.sd if isinstance(self, Gaussian) else None
        return ArmObservations(type(self), self.actions, query, known)

    def one_minimum(self, objective: Objective, epsilon: float) -> bool:
        """Whether two arms that meet `epsilon` apart have just one locally cheapest way to."""
        return True

    @property
    def actions(self) -> int:
        return self.means.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.means.shape[:-1]

    def row(self, index: Any) -> Self:
        """Part of a batch, by an index into its leading dimensions."""
        return self._mapped(lambda values: values[index])

    def flattened(self) -> Self:
        """The same batch, with one leading dimension."""
        return self._mapped(lambda values: values.reshape(-1, self.actions))

    def _mapped(self, change: Callable[[Floats], Floats]) -> Self:
        part = copy.copy(self)
        for field in dataclasses.fields(self):
            object.__setattr__(
                part, field.name, validation.frozen(change(getattr(self, field.name)))
            )
        return part

    def pitfalls(self, query: Query | None, objective: Objective) -> Iterator[ArmPitfalls]:
        query, family = as_query(query), self.family(objective)
        return (ArmPitfalls(family, self.means, query, each) for each in query.answers(self.means))

    def contenders(
        self, query: Query | None, objective: Objective, costs: Floats
    ) -> Iterator[ArmPitfalls]:
        if type(query) is not BestArm:  # nothing is known of a subclass's symmetries
            yield from self.pitfalls(query, objective)
            return
        # Of two arms with one noise and cost, the better is the easier answer: swap their shares.
        seen, traits = set(), (costs, *self.traits(objective))
        for pitfalls in self.pitfalls(query, objective):
            if (own := tuple(trait[pitfalls.answer] for trait in traits)) not in seen:
                seen.add(own)
                yield pitfalls

    def most_solves(self, arms: int) -> int:
        return 15_000 // arms  # about half a second

    def traits(self, objective: Objective) -> Sequence[Floats]:
        return self.family(objective)


@dataclass(frozen=True, eq=False, init=False)
class NoisyArms(Arms):
    """Arms that each have a standard deviation."""

    sd: Floats

    def __init__(self, means: ArrayLike, sd: ArrayLike) -> None:
        super().__init__(means)
        sd = validation.per_arm("sd", sd, validation.POSITIVE, self.means.shape)
        object.__setattr__(self, "sd", sd)


class Gaussian(NoisyArms):
    """Gaussian arms whose standard deviations `sd` are known: one for all, or one for each."""

    def __init__(self, means: ArrayLike, sd: ArrayLike = 1.0) -> None:
        super().__init__(means, sd)

    def family(self, objective: Objective) -> Family:
        return families.GaussianKL(self.sd.ravel())

    def law(self) -> Law:
        return laws.GaussianLaw(self.sd)


class GaussianUnknownSd(NoisyArms):
    """Gaussian arms whose standard deviations are truly `sd`, but must be learned too."""

    def family(self, objective: Objective) -> Family:
        # Reversed, the nearest alternative keeps its variance.
        kind = families.GaussianKL if REVERSED[objective] else families.UnknownSdKL
        return kind(self.sd.ravel())

    def law(self) -> Law:
        return laws.UnknownSdLaw(self.sd)

    def one_minimum(self, objective: Objective, epsilon: float) -> bool:
        return REVERSED[objective]


class Bernoulli(Arms):
    """Arms that succeed or fail, with the success rates `means`."""

    allowed = validation.PROBABILITY

    def family(self, objective: Objective) -> Family:
        reverse = REVERSED[objective]
        return families.ReversedBernoulliKL() if reverse else families.BernoulliKL()

    def law(self) -> Law:
        return laws.BernoulliLaw()


class Poisson(Arms):
    """Arms that give counts."""

    allowed = validation.NON_NEGATIVE

    def family(self, objective: Objective) -> Family:
        reverse = REVERSED[objective]
        return families.ReversedPoissonKL() if reverse else families.PoissonKL()

    def law(self) -> Law:
        return laws.PoissonLaw()


class Exponential(Arms):
    """Arms that give waiting times, described by their means and not their rates."""

    allowed = validation.POSITIVE

    def family(self, objective: Objective) -> Family:
        reverse = REVERSED[objective]
        return families.ReversedExponentialKL() if reverse else families.ExponentialKL()

    def law(self) -> Law:
        return laws.ExponentialLaw()

    def one_minimum(self, objective: Objective, epsilon: float) -> bool:
        return REVERSED[objective] or epsilon == 0  # d is convex in 1/ϑ


_BEST_ARM = BestArm()


def as_query(query: Any) -> Query:
    """The query, or the best arm if there is none."""
    if query is None:
        return _BEST_ARM
    if not isinstance(query, Query):
        raise ValueError(f"query must be a query such as BestArm(), not {query!r}")
    return query


def as_built_in(query: Any) -> Query:
    """As `as_query`, for code that follows a query's blocks and calls none of its methods.

    It would answer another question than a subclass asks, if that overrides what they give.
    """
    query = as_query(query)
    if changed := redefined(query):
        raise ValueError(
            f"{type(query).__name__} has its own {changed}, so it can only be solved, checked or "
            "followed as a flow, and only on independent arms. To sample it or weigh its evidence, "
            "write it as Polyhedra, a CustomQuery, or a direct subclass of Query that gives blocks"
        )
    return query
