"""The tracker for any model that has `Observations`. It runs in the interpreter."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from allocation.core.interface import Answer, Floats, Model, Observations, Pitfalls
from allocation.solvers import interior_point
from allocation.stopping import published
from dynamics.rules.stopping import HEURISTIC, MIXTURE, StoppingRule
from dynamics.rules.tracker import BLOCK, CAUTION, NOW
from dynamics.rules.tracking import maximin, nearness

REFIT = 0.02
"""The model is fitted, and C_x found, once the samples have grown by this share.

In between, C_x follows its tangent plane.
"""
NEAR, MOST_NEAR = 0.05, 200  # the pitfalls that count as tied for lowest
UNSAMPLED = 0.5  # what a count of 0 stands for


@dataclass(frozen=True)
class ModelEnvironment:
    model: Model
    answers: list[Answer]
    """The right ones, of which the first has its pitfalls counted."""

    @classmethod
    def of(cls, model: Model, query: Any) -> "ModelEnvironment":
        return cls(model, [each.answer for each in model.pitfalls(query, "fixed-confidence")])

    def draw(self, action: int, rng: Generator) -> Any:
        return self.model.draw(action, rng)


class TangentTracker:
    """Until a model can be fitted, there is one pitfall, which selects the least sampled action."""

    warm_up = 0
    context: int | None = None
    """The context at hand, if contexts arrive by themselves and the caller has seen this one."""

    def __init__(self, seen: Observations) -> None:
        self.now = np.zeros(1, NOW)
        self.sums = self.squares = np.full(len(seen.counts), math.nan)
        self.spare = np.zeros(len(seen.counts))
        self.verdict: Answer | None = None
        self._places: dict[str, int] = {}
        self.refill(seen)

    def refill(self, seen: Observations) -> None:
        self.start = seen
        self.begin(None, None)

    def begin(self, environment: Any, rng: Any) -> None:
        self.seen, self.verdict = copy.deepcopy(self.start), None
        self.counts = np.array(self.seen.counts, dtype=float)
        self.now[:] = 0
        self.now["t"] = self.counts.sum()
        self._fit()

    def observe(self, action: int, outcome: Any) -> None:
        self.seen.add(action, outcome)
        if self._count(action) > self.fitted_at * (1 + REFIT):
            self._fit()

    def expect(self, action: int) -> None:
        if self._count(action) > self.valued_at * (1 + REFIT):
            self.lay()

    def lay(self) -> None:
        """Find C_x and its gradients at the counts."""
        counts, self.valued_at = self.counts, self.now[0]["t"]
        if self.pitfalls is None or not len(self.pitfalls):
            self.values, self.gradients = np.zeros(1), np.zeros((1, len(counts)))
        else:
            # An action with no samples would have no part in h, however much it could tell.
            with np.errstate(all="ignore"):
                at = self.pitfalls.evaluate(np.maximum(counts, UNSAMPLED))
                self.values = np.nan_to_num(at.values, posinf=np.inf).clip(0)
                self.gradients = np.nan_to_num(at.gradients, posinf=1e100)
        self.neglected: tuple[int, float] | None = None
        rows = self.now["rows"] = len(self.values)
        # Σ h_i/N_i is one over the typical count behind a pitfall.
        totals, weighed = self.gradients.sum(axis=1), self.gradients @ counts.clip(1)
        typical = np.divide(weighed, totals, out=np.ones(rows), where=totals > 0)
        self.scores = self.values + CAUTION * np.log(typical)
        self.owns, self.weights = np.full(rows, math.nan), np.empty(rows)
        self.lowest = np.full(rows // BLOCK + 1, -1)

    def evidence_shares(self, x: int) -> Floats:
        """h^x; or, if pitfall x has no slope, all on the least sampled action."""
        h = self.gradients[x] * np.maximum(self.counts, UNSAMPLED)
        total = h.sum()
        return h / total if total > 0 else 1.0 * (np.arange(len(h)) == self.counts.argmin())

    def selection(self, x: int, h: Floats) -> None:
        """h^x, with a chance for a neglected action. With costs, that divides the spending."""
        action, chance = self.neglected = self.neglected or self._neglected()
        h[:] = (1 - chance) * self.evidence_shares(x)
        h[action] += chance
        h /= self.costs
        h /= h.sum()

    def stops(self, stopping: StoppingRule) -> bool:
        t = self.now[0]["t"]
        if stopping.kind not in (HEURISTIC, MIXTURE) or not t or t != self.fitted_at:
            return False
        if stopping.kind == HEURISTIC:
            return bool(self.values.min() >= published.heuristic(t, stopping.delta))
        # The evidence is at most C_x, up to smoothing, so it isn't worth weighing much earlier.
        if self.pitfalls and self.values.min() < -math.log(stopping.delta) / 2:
            return False
        self.verdict = found.answer if (found := self.seen.evidence(stopping.delta)).stop else None
        return found.stop

    def conclude(self, rng: Generator) -> None:
        self._fit()

    def is_right(self, environment: ModelEnvironment) -> bool:
        answer = getattr(self.pitfalls, "answer", None) if self.verdict is None else self.verdict
        if answer is None or not environment.answers:
            return False
        return answer in environment.answers or environment.model.is_right(self.seen.query, answer)

    def locate(self, environment: ModelEnvironment, x: int) -> int:
        """By its words, since the order of the pitfalls can depend on the estimate."""
        if (
            not self.pitfalls
            or not environment.answers
            or self.pitfalls.answer != environment.answers[0]
        ):
            return -1
        if not self._places:
            truth = next(environment.model.pitfalls(self.seen.query, "fixed-confidence"))
            self._places = {words: place for place, words in enumerate(truth)}
        return self._places.get(self.pitfalls.describe(x), -1)

    def _neglected(self) -> tuple[int, float]:
        """The action that most breaks dual feasibility, and the chance of turning to it.

        IDS gives an action a share of the samples that it already has, so it is slow to return to
        one. The weights μ are those with which its flow slides along the lowest pitfalls.
        """
        from scipy.optimize import nnls

        spent = np.maximum(self.counts, UNSAMPLED) * self.costs
        near = np.argsort(self.scores)[:MOST_NEAR]
        near = near[self.scores[near] <= self.scores.min() + NEAR * (1 + self.values.min())]
        slopes = self.gradients[near] / self.costs
        if not (values := slopes @ spent).all():
            return 0, 0.0
        pulls, roots = slopes * (spent.sum() / values[:, None]), np.sqrt(spent / spent.sum())
        mu = nnls((pulls * roots).T, roots, maxiter=50 * len(near))[0]
        pull = mu @ pulls / mu.sum()
        return int(pull.argmax()), float(np.clip(2 * (pull.max() - 1), 0, 0.5))

    def _count(self, action: int) -> float:
        self.counts[action] += 1
        self.values += self.gradients[:, action]
        self.scores += self.gradients[:, action]
        self.lowest[:] = -1
        self.now[0]["t"] += 1
        return self.now[0]["t"]

    def _fit(self) -> None:
        self.pitfalls: Pitfalls | None = self.seen.estimate()
        costs, self.fitted_at = self.seen.costs(), self.now[0]["t"]
        self.costs = np.ones(len(self.counts)) if costs is None else costs
        self.lay()


class PlainOptimum:
    """p* at the fitted model."""

    solved: Pitfalls | None = None

    def aim(self, tracker: TangentTracker, p: Floats) -> bool:
        if tracker.pitfalls is not None and tracker.pitfalls is not self.solved:
            with np.errstate(all="ignore"):
                self.p = interior_point.solve(tracker.pitfalls, tracker.costs, 0.0, 1e-3).p
            self.solved = tracker.pitfalls
        p[:] = self.p
        return True


class PlainFrankWolfe:
    """The best direction against the nearly binding pitfalls. With costs, it divides the spending.

    It reads the gradients themselves, since h^x says nothing of an action with no samples.
    """

    def aim(self, tracker: TangentTracker, p: Floats) -> bool:
        values, lowest = tracker.values, tracker.values.min()
        near = values <= lowest + nearness(tracker.now[0]["t"], len(p))
        spent = np.maximum(tracker.counts, UNSAMPLED) @ tracker.costs
        gains = (tracker.gradients[near] / tracker.costs * spent - values[near, None]) / lowest
        if not maximin(gains.T, p):
            return False
        p /= tracker.costs
        p /= p.sum()
        return True
