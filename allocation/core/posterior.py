"""What the sampling rules that need more than C_x may ask of a model.

`Observations.offers` says which of these methods its `Posterior` has.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

from numpy.random import Generator

from allocation.core.interface import Floats, Ints, Pitfalls

DRAWS = "a posterior to draw from"
"""`draw`, `depths`, `answer` and `defending`."""
TOP_TWO = "pitfalls that set one action against another"
"""`top_two`; and with `DRAWS`, `favourites`."""
BOUNDS = "confidence bounds"
"""`overlaps`."""


class Posterior(ABC):
    """What the data so far say of the true parameter, and of the pitfalls of one answer."""

    pitfalls: Pitfalls
    """At the fitted model. One that holds there has C_x = 0."""
    defended: Any
    """Their answer, in the form that `answer` gives."""

    @abstractmethod
    def draw(self, rng: Generator) -> Any:
        """A parameter."""

    @abstractmethod
    def depths(self, drawn: Any) -> Floats:
        """How far inside each pitfall a parameter lies. It is negative outside."""

    @abstractmethod
    def answer(self, drawn: Any) -> Any:
        """The answer at a parameter."""

    @abstractmethod
    def defending(self, answer: Any) -> Self:
        """The same posterior, with the pitfalls of another answer."""

    def top_two(self) -> tuple[Ints, Ints]:
        """For each pitfall, the actions that sample its challenger and its leading defender."""
        raise NotImplementedError

    def favourites(self, drawn: Any) -> Ints:
        """The action that samples a parameter's best arm; with contexts, one for each."""
        raise NotImplementedError

    def overlaps(self, counts: Floats, radius: float) -> Floats:
        """By how much each pitfall's confidence bounds overlap, at a radius in nats."""
        raise NotImplementedError
