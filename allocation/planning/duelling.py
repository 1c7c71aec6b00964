"""Arms that were compared two at a time."""

import copy
import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from allocation.arms.contrasts import Contrasts, every_contrast
from allocation.arms.families.bernoulli import Bernoulli
from allocation.arms.verdicts import intervals
from allocation.core.interface import Floats, Ints, Objective
from allocation.core.wording import listing, quoted
from allocation.planning.beliefs import Beliefs
from allocation.planning.budgets import Budget, Joint
from allocation.planning.design import TRACE, Design, LongRunShares, Verdict
from allocation.planning.words import labels
from allocation.queries.builtin import BestArm, Query
from allocation.solvers.solving import solve
from allocation.structured.duels.bradley_terry import MOST_ITEMS, PRIOR_SD, BradleyTerryObservations
from allocation.structured.duels.condorcet import CondorcetObservations
from allocation.structured.duels.pairs import pieces
from allocation.tables.limits import check_count
from allocation.tables.summary import Summary

MOST_SOLVED = 64  # arms; beyond that the solver takes too long for what it adds


class DuelModel(StrEnum):
    BRADLEY_TERRY = "bradley-terry"
    CONDORCET = "condorcet"


def duelling(arms: Summary, model: DuelModel | None, query: Query, costs: Floats | None) -> Design:
    if model is DuelModel.CONDORCET:
        return HeadToHead(arms, query, costs)
    check_count(len(arms.names), MOST_ITEMS, "arms to score (--duel-model condorcet takes more)")
    return Scores(arms, query, costs)


@dataclass(frozen=True)
class Routes(Joint):
    """A contrast is settled by the test on its own duels, or by the pooled test on all duels."""

    network: Floats
    """The effective sample size of all the duels for each contrast, in duels of its own."""
    inflation: float
    """The pooled test's threshold, over that of the direct one."""
    items: int

    @property
    def variances(self) -> Floats:
        return self.noise / np.maximum(self.counts, self.network / self.inflation)

    def cheapest(self, targets: Floats) -> Floats:
        extra = np.zeros(self.size)
        np.maximum.at(extra, self.actions[0], self._duels(targets, 1))
        return extra

    def equal(self, targets: Floats) -> float:
        # A duel of every pair tells as much of one contrast as items/2 of its own.
        return self.size * float(self._duels(targets, self.items / 2).max(initial=0))

    def after(self, extra: Floats) -> Self:
        return replace(super().after(extra), network=self.network + extra[self.actions[0]])

    def _duels(self, targets: Floats, reach: float) -> Floats:
        needed = self.noise / targets
        return np.minimum(needed - self.counts, (self.inflation * needed - self.network) / reach)


class Duelling(Design):
    """`means` are on the scale of log odds."""

    action, overhead = "pair", 2.5
    pairs: Ints
    premise: str

    def __init__(
        self,
        arms: Summary,
        record: BradleyTerryObservations | CondorcetObservations,
        costs: Floats | None,
    ) -> None:
        assert arms.wins is not None
        assert arms.ties is not None
        self.arms, self.record, self.pairs, self.seen = arms, record, record.pairs, arms.n > 0
        i, j = self.pairs.T
        record.add_totals(i, j, arms.wins[i, j], arms.wins[j, i], arms.ties[i, j])
        self.counts = record.counts
        self.costs = None if costs is None else costs[self.pairs].sum(axis=1)
        self.decisive = (arms.wins.sum() + 1) / (self.counts.sum() + 1)
        self.piece = pieces(len(arms.names), self.pairs[self.counts > 0])

    @property
    def premises(self) -> list[str]:
        return ["independent duels", self.premise, "chances that are constant over time"]

    def notes(self, query: Query) -> list[str]:
        if not self.piece[self.seen].any():
            return []
        groups = [
            f"({listing([quoted(self.arms.names[i]) for i in np.flatnonzero(self.piece == k)], 4)})"
            for k in np.unique(self.piece)
        ]
        return [f"No duel links the groups {listing(groups, 4)}: the next duels must cross them."]

    def verdict(self, query: Query, delta: float) -> Verdict:
        record = copy.copy(self.record)
        record.query = query  # which may have a tolerance that the record's has not
        found = record.evidence(delta)
        if found.answer != query.lead(self.means) or self.piece.any():
            return Verdict(-math.inf, query.ranked(self.means).tolist())
        return Verdict.of(found)

    def intervals(self, delta: float) -> Floats:
        """For each arm's expected score against the opponents that it met."""
        return intervals(Bernoulli(np.nan_to_num(self.arms.means)), self.arms.n, delta)

    def optimum(self, query: Query, min_share: float, objective: Objective) -> LongRunShares:
        if len(self.means) > MOST_SOLVED:
            raise ValueError(f"it is sought for up to {MOST_SOLVED} arms in duels")
        model, asked = self.record.fit(), self.record.query
        if asked is not None and asked.chooses:
            asked = replace(asked, answer=asked.lead(self.means))  # as the verdict has it
        solution = solve(model, asked, costs=self.costs, min_share=min_share, objective=objective)
        cost = len(self.pairs) if self.costs is None else self.costs.sum()
        equal = solution.pitfalls.rate(np.ones(len(self.pairs))) / cost / solution.gamma
        hardest = solution.pitfalls.describe(int(solution.mu.argmax()), labels(self.arms.names))
        shares = self.by_arm(solution.p) / 2
        return LongRunShares(solution, None, self.costs, objective, equal, hardest, shares)

    def by_arm(self, amounts: Any) -> Any:
        totals = np.zeros(len(self.means), amounts.dtype)
        np.add.at(totals, self.pairs, amounts[:, None])
        return totals

    def _own_duels(self, contrasts: Contrasts, means: Floats) -> Joint:
        actions = self.record.action_table()[*contrasts.arms][None]
        noise, counts = self._noise(np.subtract(*means[contrasts.arms])), self.counts[actions[0]]
        return Joint(actions, noise, counts.clip(TRACE), len(self.pairs), len(self.pairs))

    def _noise(self, gaps: Floats) -> Floats:
        """A v for which the divergence of levelling a duel is about gap²/2v."""
        return (4 + gaps**2 / 2) / self.decisive


class Scores(Duelling):
    words = "Bradley–Terry: one score for each arm sets the odds of every duel; a tie counts half"
    premise = "Bradley–Terry scores"

    def __init__(self, arms: Summary, query: Query, costs: Floats | None) -> None:
        record = BradleyTerryObservations(len(arms.names), query)
        super().__init__(arms, record, costs)
        scores = record.fit().scores
        self.means = (scores - scores.mean()).round(5) + 0.0
        # The fit's curvature is a weighted Laplacian of the duels, plus the prior's.
        weights = np.zeros((len(scores), len(scores)))
        weights[*self.pairs.T] = self.counts / self._noise(np.subtract(*scores[self.pairs.T]))
        weights += weights.T
        curvature = np.diag(weights.sum(axis=1) + 1 / PRIOR_SD**2) - weights
        self.covariance = np.linalg.inv(curvature) - PRIOR_SD**2 / len(scores)
        # The pooled test adds ½ log det(curvature), the regret of its mixture, to about log(20 K).
        learning = np.linalg.slogdet(curvature * PRIOR_SD**2)[1] / 2
        self.inflation = 1 + learning / math.log(20 * len(scores))

    def notes(self, query: Query) -> list[str]:
        contrasts = every_contrast(query, self.means)
        upset = [
            f"{quoted(self.arms.names[i])} against {quoted(self.arms.names[j])}"
            for i, j in contrasts.arms.T[self._upset(contrasts)]
        ]
        note = (
            f"The duels of {listing(upset, 3)} go against the scores, which holds back a stop. "
            "If that lasts, pass --duel-model condorcet, which assumes no scores."
        )
        return super().notes(query) + [note] * bool(upset)

    def verdict(self, query: Query, delta: float) -> Verdict:
        margin, rival_arms = super().verdict(query, delta)
        contrasts = every_contrast(query, self.means)
        upset = contrasts.arms.T[self._upset(contrasts)].ravel().tolist()
        return Verdict(
            min(margin, -1.0) if upset else margin, [*dict.fromkeys([*upset, *rival_arms])]
        )

    def gaps(self, contrasts: Contrasts) -> Floats:
        return np.where(self._upset(contrasts), 0.0, contrasts.gaps(self.means))

    def beliefs(self) -> Beliefs:
        return Beliefs(self.means, self.covariance.diagonal())

    def budget(self, contrasts: Contrasts, means: Floats) -> Budget:
        own, (i, j) = self._own_duels(contrasts, means), contrasts.arms
        variances = self.covariance[i, i] + self.covariance[j, j] - 2 * self.covariance[i, j]
        network = own.noise / variances * (self.piece[i] == self.piece[j])
        return Routes(**vars(own), network=network, inflation=self.inflation, items=len(means))

    def _upset(self, contrasts: Contrasts) -> Any:
        """Whether two arms' own duels are evidence against the order that a contrast gives them."""
        behind, ahead = np.where(contrasts.signs[1] > 0, contrasts.arms, contrasts.arms[::-1])
        fitted = self.means[ahead] > self.means[behind]
        return fitted & (contrasts.offsets == 0) & (self._upsets[behind, ahead] > 1)

    @cached_property
    def _upsets(self) -> Floats:
        return self.record.upsets().T


class HeadToHead(Duelling):
    words = "Condorcet: some arm beats every other more often than not; a tie counts half"
    premise = "some arm beating every other"
    takes_epsilon = False

    def __init__(self, arms: Summary, query: Query, costs: Floats | None) -> None:
        if query != BestArm():
            raise ValueError("--duel-model condorcet finds the winner, and takes no other query")
        super().__init__(arms, CondorcetObservations(len(arms.names)), costs)
        assert arms.wins is not None
        # The leader is the arm with the least evidence of a defeat. Plan as if it beats each rival.
        log_odds = np.log(arms.wins + 0.5) - np.log(arms.wins.T + 0.5)
        self.leader: Any = self.record.evidence(1e-300).answer or 0
        self.means = np.minimum(log_odds[:, self.leader], -1e-6)
        self.means[self.leader] = 0.0

    def beliefs(self) -> Beliefs:
        own = self._own_duels(every_contrast(BestArm(), self.means), self.means).variances
        return Beliefs(self.means, np.insert(own - own.min() / 2, self.leader, own.min() / 2))

    def budget(self, contrasts: Contrasts, means: Floats) -> Budget:
        return self._own_duels(contrasts, means)
