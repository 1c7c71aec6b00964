"""Actions that each reveal some of the arms."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from allocation import validation
from allocation.interface import Evidence, Floats, Names, Objective, Pitfalls
from allocation.models import Arms, as_query
from allocation.structured.base import Saved, Structured, is_right, shaped
from allocation.structured.cells import blank, checked_arms, empty_record
from allocation.structured.combined import Combined, refuse_wide
from allocation.wording import arms_in_words


class FeedbackGraph(Structured):
    """Action i reveals arm j with the chance `graph[i][j]`.

    An outcome has a value for each arm, which is NaN if the arm was not revealed.
    """

    def __init__(self, arms: Arms, graph: ArrayLike) -> None:
        self.arms = checked_arms("arms", arms, 1)
        self.graph = _checked(graph, arms.actions)

    @property
    def actions(self) -> int:
        return len(self.graph)

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[Pitfalls]:
        self.refuse_static_budget(objective)
        return (_through(each, self.graph) for each in self.arms.pitfalls(query, objective))

    def is_right(self, query: Any, answer: Any) -> bool:
        return is_right(as_query(query), self.arms.means, answer)

    def draw(self, action: int, rng: np.random.Generator) -> Floats:
        outcome = np.full(self.arms.actions, np.nan)
        for arm in np.flatnonzero(rng.random(len(outcome)) < self.graph[action]).tolist():
            outcome[arm] = self.arms.draw(arm, rng)
        return outcome

    def observations(self, query: Any) -> "FeedbackObservations":
        return FeedbackObservations(blank(self.arms), self.graph, query)


class FeedbackObservations(Saved):
    """The revealed outcomes of arms of the same kind as `arms`, whose means are not read."""

    def __init__(self, arms: Arms, graph: ArrayLike, query: Any = None) -> None:
        self.graph = _checked(graph, checked_arms("arms", arms, 1).actions)
        super().__init__(len(self.graph), arms=arms, graph=self.graph, query=query)
        self.parts = [empty_record(arms, as_query(query))]

    def add(self, action: int, outcome: Any) -> None:
        action, arms = self.checked(action), self.graph.shape[1]
        try:
            values = np.array(outcome, float).reshape(arms)
        except (TypeError, ValueError):
            raise ValueError(
                f"an outcome must have {arms} values, with NaN or None for each arm that was not "
                f"revealed, not {outcome!r}"
            ) from None
        shown = np.flatnonzero(~np.isnan(values))
        if len(hidden := shown[self.graph[action, shown] == 0]):
            raise ValueError(f"action {action} can't reveal {arms_in_words(hidden.tolist())}")
        self.add_all([(0, arm, values[arm]) for arm in shown.tolist()])
        self.counts[action] += 1

    def estimate(self) -> Pitfalls | None:
        pitfalls = self.parts[0].estimate()
        return None if pitfalls is None else _through(pitfalls, self.graph)

    def evidence(self, delta: float, names: Names = None) -> Evidence:
        return self.parts[0].evidence(delta, names)


def _through(pitfalls: Any, graph: Floats) -> Combined:
    combined = Combined([pitfalls], [graph], pitfalls.answer)
    combined.note = pitfalls.query.note
    return combined


def _checked(given: ArrayLike, arms: int) -> Floats:
    graph = shaped("graph", given, validation.PROBABILITY, None, arms)
    refuse_wide(len(graph))
    if len(unseen := np.flatnonzero(~graph.any(axis=0))):
        raise ValueError(f"no action reveals {arms_in_words(unseen.tolist())}")
    return graph
