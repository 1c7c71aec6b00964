"""Finite Markov chains with unknown transitions, compared by their stationary mean reward."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Answer, Floats, Ints, Objective, Pitfalls
from allocation.queries.builtin import Query
from allocation.structured.base import (
    Record,
    Structured,
    distributions,
    floored,
    is_right,
    shaped,
    tallies,
)
from allocation.structured.forms.halfspaces import HalfSpaces, half_space_query
from allocation.structured.markov import transitions as markov
from allocation.structured.markov.edge_measures import SAME, Chain, Meeting, ways

MOST_STATES = 12
MOST_RENEWALS = 6
FLOOR = 1e-11  # under a smaller share of the weight, 1 + u would be lost to rounding


class MarkovChains(Structured):
    """Chain i goes from state s to t with the chance `transitions[i][s][t]`.

    State s pays `rewards[s]`, or `rewards[i][s]`. The experiment knows the rewards, and which
    transitions are impossible. An action takes one step of one chain; its outcome is (s, t).
    """

    def __init__(self, transitions: ArrayLike, rewards: ArrayLike) -> None:
        given = shaped("transitions", transitions, validation.PROBABILITY, None, None, None)
        count, states, _ = given.shape
        validation.integer("the number of states", states, 1, MOST_STATES)
        self.transitions = distributions("transitions", given, count, states, states)
        self.rewards = validation.array("rewards", rewards, validation.FINITE)
        if self.rewards.shape not in ((states,), (count, states)):
            raise ValueError(f"rewards must have one number for each of the {states} states")
        self.rewards = np.broadcast_to(self.rewards, (count, states))
        for k, chain in enumerate(self.transitions):
            markov.refuse_reducible(f"chain {k}", chain)
        self.chains = [Chain(*each) for each in zip(self.transitions, self.rewards, strict=True)]
        self.means = np.array([chain.mean for chain in self.chains])

    @property
    def actions(self) -> int:
        return len(self.chains)

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[Pitfalls]:
        self.refuse_static_budget(objective)
        query = _checked(query)
        return (Crossings(self, query, answer) for answer in query.answers(self.means))

    def is_right(self, query: Any, answer: Any) -> bool:
        return is_right(_checked(query), self.means, answer)

    def draw(self, action: int, rng: np.random.Generator) -> tuple[int, int]:
        """The chain is found in its steady state."""
        start, end = MarkovChains.draws(self, np.array([action]), rng)[0].tolist()
        return start, end

    def draws(self, actions: Ints, rng: np.random.Generator) -> Ints:
        steps, luck = np.empty((len(actions), 2), int), rng.random(len(actions))
        for action in set(actions.tolist()):
            chain, own = self.chains[action], actions == action
            edges = np.searchsorted(chain.traffic.cumsum()[:-1], luck[own], side="right")
            steps[own, 0], steps[own, 1] = chain.sources[edges], chain.targets[edges]
        return steps

    def observations(self, query: Any) -> "ChainObservations":
        return ChainObservations(self.transitions > 0, self.rewards, query)


class Crossings(HalfSpaces):
    """In each pitfall one or two chains change until their means cross.

    That can be done in several locally cheapest ways. The full list tries many starts for each
    pitfall. A shortlist has a row for each way, with the one start that leads to it.
    """

    most, renewals, kinked = 1_000, 0, True

    def __init__(self, model: MarkovChains, query: Query, answer: Answer) -> None:
        super().__init__(query, model.means, answer)
        self.actions = model.actions
        rows = zip(self.rising, self.falling, self.signs, self.gaps, strict=True)
        self.meetings = [Meeting(model.chains, *row) for row in rows]
        self.chosen = np.flatnonzero([meeting.possible for meeting in self.meetings])
        self.starts: list[Floats] | None = None
        if model.rewards.shape[1] > 2:
            self.note = (
                "With more than two states, the nearest alternative comes from a local search with "
                "many starts: upper is proved, but gamma assumes that none nearer was missed."
            )

    def values(self, p: Floats) -> Floats:
        return self.evaluate(p).values

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p = validation.weights(p, self.actions)
        meetings = [self.meetings[row] for row in self.chosen]
        starts = [each[None] for each in self.starts or ()] or [each.starts for each in meetings]
        lowest = [each[0] for each in ways(meetings, floored(p, FLOOR), starts)]
        gradients = np.zeros((len(self), self.actions))
        for x, (meeting, way) in enumerate(zip(meetings, lowest, strict=True)):
            gradients[x, meeting.arms] = way.divergences

        def hessian(mu: Floats) -> Floats:
            total = np.zeros(2 * p.shape)
            for meeting, way, weight in zip(meetings, lowest, mu, strict=True):
                total[np.ix_(meeting.arms, meeting.arms)] += weight * way.hessian()
            return total

        return DenseEvaluation(p, gradients @ p, gradients, hessian)

    def guess(self) -> Floats:
        needs = np.zeros(self.actions + 1)  # the last is for a threshold's missing arm
        for side in self.rising, self.falling:
            np.maximum.at(needs, side[self.chosen], 1 / self.gaps[self.chosen] ** 2)
        return np.maximum(needs[:-1], needs.max() * 1e-6)

    def shortlist(self) -> Self:
        if self.starts is not None:
            return self
        return self._pieces(self.chosen, [self.meetings[row].starts[0] for row in self.chosen])

    def review(self, shortlist: Self, p: Floats, mu: Floats, rate: float) -> tuple[float, Self]:
        lowest = self.rate(p)
        return (rate, shortlist) if lowest >= rate * (1 - SAME) else (lowest, shortlist._renewed(p))

    def smoothed(self, p: Floats, *, pinned: bool = False) -> Self:
        return self.shortlist()._renewed(p)

    def listing(self, shortlist: Self) -> tuple[Self, Ints]:
        return self, np.searchsorted(self.chosen, shortlist.chosen)

    def _renewed(self, p: Floats) -> Self:
        """The shortlist with a start at each low local minimum at p, unless it has had many."""
        if self.renewals == MOST_RENEWALS or self.starts is None:
            return self
        rows, starts = (list(self.chosen), self.starts[:]) if self.renewals else ([], [])
        tried = {row: list(self.meetings[row].starts) for row in np.unique(self.chosen)}
        for row, start in zip(self.chosen, self.starts, strict=True):
            tried[row].append(start)
        meetings, points = (
            [self.meetings[row] for row in tried],
            list(map(np.array, tried.values())),
        )
        for row, (first, *others) in zip(
            tried, ways(meetings, floored(p, FLOOR), points), strict=True
        ):
            for way in [first, *(way for way in others if way.value < 2 * first.value)]:
                rows.append(row)
                starts.append(way.point)
        part = self._pieces(np.array(rows), starts)
        part.renewals += 1
        return part

    def _pieces(self, rows: Ints, starts: list[Floats]) -> Self:
        part = copy.copy(self)
        part.chosen, part.starts = rows, starts
        return part


class ChainObservations(Record):
    """Steps (s, t) of chains whose `possible` transitions and rewards are known."""

    statistics, by_arm = ("counts", "steps"), True

    def __init__(self, possible: ArrayLike, rewards: ArrayLike, query: Any = None) -> None:
        self.possible = shaped("possible", possible, validation.PROBABILITY, None, None, None) > 0
        self.steps, self.rewards = np.zeros(self.possible.shape), rewards
        self.rewards = self.fit().rewards
        self.query = self.opened(_checked(query), len(self.possible))
        design = {"possible": self.possible, "rewards": self.rewards, "query": self.query}
        super().__init__(len(self.possible), **design)

    def add(self, action: int, outcome: Any) -> None:
        action, (start, end) = self.checked(action), tallies("a step", outcome, 2).astype(int)
        if max(start, end) >= self.possible.shape[1] or not self.possible[action, start, end]:
            raise ValueError(f"chain {action} can't go from state {start} to state {end}")
        self.steps[action, start, end] += 1
        self.counts[action] += 1

    def add_drawn(self, actions: Ints, outcomes: Any) -> None:
        np.add.at(self.steps, (actions, *np.asarray(outcomes, int).T), 1)
        self.counts += np.bincount(actions, minlength=len(self.counts))

    def fit(self) -> MarkovChains:
        """The frequencies, with half a step more on each possible transition."""
        padded = self.steps + self.possible / 2
        return MarkovChains(padded / padded.sum(axis=2, keepdims=True).clip(0.5), self.rewards)

    def estimate(self) -> Pitfalls | None:
        pitfalls = self._leading(self.fit())
        return pitfalls.shortlist() if pitfalls.gaps.min() > 1e-12 * np.ptp(self.rewards) else None

    def margins(self, delta: float) -> tuple[Pitfalls, Floats]:
        """From a confidence set for each row of each chain. Only the signs are exact."""
        from scipy.special import gammaln, xlogy

        steps, visits, sizes = self.steps, self.steps.sum(axis=2), self.possible.sum(axis=2) / 2
        mixture = (gammaln(steps + 0.5) - gammaln(0.5)).sum(axis=2)
        mixture += gammaln(sizes) - gammaln(visits + sizes)
        bar = math.log(visits.size / delta)
        allowances = xlogy(steps, steps).sum(axis=2) - xlogy(visits, visits) - mixture + bar

        model = self.fit()
        pitfalls, signs = self._leading(model), np.array([1.0, -1.0])[:, None]
        highest = markov.highest_mean(
            steps, self.possible, allowances, signs[..., None] * model.rewards
        )
        rises = np.column_stack([highest - signs * model.means, np.zeros(2)])
        side = (pitfalls.signs < 0).astype(int)
        widths = (rises[side, pitfalls.rising] + rises[1 - side, pitfalls.falling]).clip(1e-100)
        return pitfalls, (bar * ((pitfalls.gaps / widths) ** 2 - 1))[pitfalls.chosen]

    def _leading(self, model: MarkovChains) -> Crossings:
        return Crossings(model, self.query, self.query.lead(model.means))


def _checked(query: Any) -> Query:
    return half_space_query(query, "MarkovChains", thresholds=True)
