"""Independent arms that are not a one-parameter family, but have a divergence from each mean."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from allocation.arms.models import as_query
from allocation.arms.pitfalls import ArmPitfalls
from allocation.core import validation
from allocation.core.interface import Answer, Floats, Objective, Pitfalls
from allocation.families.divergences import Family
from allocation.queries.builtin import Query
from allocation.structured.base import Record, Structured, is_right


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
        query = self.question(query)
        return (self.against(query, each) for each in query.answers(self.means))

    def against(self, query: Query, answer: Answer) -> ArmPitfalls:
        return ArmPitfalls(self.family, validation.frozen(self.means), query, answer)

    def is_right(self, query: Any, answer: Any) -> bool:
        return is_right(self.question(query), self.means, answer)


class ProfiledRecord(Record):
    """For arms that each have a martingale M with log M ≥ N d(θ̂, θ) − regret at the truth."""

    by_arm = True

    @abstractmethod
    def empirical(self) -> ProfiledArms | None:
        """The best fit."""

    @abstractmethod
    def fit(self) -> ProfiledArms | None:
        """A model near the data, smoothed a little so that no arm looks certain."""

    @abstractmethod
    def regrets(self, delta: float) -> Floats: ...

    def bar(self, delta: float) -> float:
        return math.log(self.query.statements(len(self.counts)) / delta)

    def estimate(self) -> ArmPitfalls | None:
        return self._leading(self.fit())

    def margins(self, delta: float) -> tuple[Pitfalls, Floats] | None:
        if (pitfalls := self._leading(self.empirical())) is None:
            return None
        regrets = self.regrets(delta)
        if self.query.pools:  # any arm may be in a pool
            owed = regrets.sum()
        else:
            one, other = pitfalls.top_two()
            owed = regrets[one] + np.where(one != other, regrets[other], 0.0)
        return pitfalls, pitfalls.evaluate(self.counts).values - owed - self.bar(delta)

    def _leading(self, model: ProfiledArms | None) -> ArmPitfalls | None:
        return None if model is None else model.against(self.query, self.query.lead(model.means))
