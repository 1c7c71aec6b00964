"""Independent arms that are not a one-parameter family, but have a divergence from each mean."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from allocation import validation
from allocation.arms.pitfalls import ArmPitfalls
from allocation.families import Family
from allocation.interface import Floats, Objective, Pitfalls
from allocation.models import as_query
from allocation.queries import Query
from allocation.structured.base import Record, Structured, union_size


class ProfiledArms(Structured):
    """Arms whose `family` gives the least divergence to any law with a given mean.

    That is all that the nine queries of independent arms need.
    """

    means: Floats
    family: Family

    @property
    def actions(self) -> int:
        return len(self.means)

    def question(self, query: Any) -> Query:
        return as_query(query)

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[ArmPitfalls]:
        self.refuse_static_budget(objective)
        query, means = self.question(query), validation.frozen(self.means)
        return (ArmPitfalls(self.family, means, query, each) for each in query.answers(means))


class ProfiledRecord(Record):
    """For arms that each have a martingale M with log M ≥ N d(θ̂, θ) − regret at the truth."""

    @abstractmethod
    def empirical(self) -> ProfiledArms | None:
        """The best fit, without smoothing."""

    @abstractmethod
    def regrets(self, delta: float) -> Floats: ...

    def threshold(self, delta: float, pitfalls: int) -> float:
        return math.log(pitfalls / delta)

    def margins(self, delta: float) -> tuple[Pitfalls, Floats] | None:
        if (model := self.empirical()) is None:
            return None
        pitfalls, regrets = (
            next(model.pitfalls(self.query, "fixed-confidence")),
            self.regrets(delta),
        )
        if (size := union_size(pitfalls.query, len(regrets))) is None:
            owed = regrets.sum()
        else:
            one, other = pitfalls.top_two()
            owed = regrets[one] + np.where(one != other, regrets[other], 0.0)
        values = pitfalls.evaluate(self.counts).values
        return pitfalls, values - owed - self.threshold(delta, size or 1)
