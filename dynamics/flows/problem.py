"""What a flow moves over: one answer's pitfalls, in smooth pieces, and their optimum."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import allocation as al
from allocation.arms.pitfalls import ArmPitfalls
from allocation.arms.rows import evaluate
from allocation.core import validation
from allocation.core.compiled import generic
from allocation.core.evaluations import SparseEvaluation, dense, feasible
from allocation.core.interface import Floats, Ints, Objective
from allocation.queries.terms import Records
from allocation.solvers.feasible import Constraints, FeasibleSet
from allocation.solvers.problem import pose
from dynamics.flows.games import Game
from dynamics.flows.slacks import Slacks

MOST_ARMS = 500
MOST_PITFALLS = 10_000


@generic
def evaluate_rows(source: Any, terms: Records, rows: Records, p: Floats) -> tuple[Floats, Floats]:
    """The values and gradients of some of a problem's `rows`, given its `source` and `terms`.

    Where compiled code can find them, the source is a family. Otherwise it is the problem.
    """
    values, starts, arms, slopes, hessian_factor, _ = evaluate(source, terms, rows, p)
    return values, dense(SparseEvaluation(p, values, starts, arms, slopes, hessian_factor), slopes)


class FlowProblem:
    """A problem, as the fields see it.

    With costs, a flow divides the spending rather than the samples, and its equations are the same
    in those shares. So `evaluate` and `best` are in shares of the cost.

    Where the shares have equality constraints, the gradients are reduced so that p ∇C_x keeps them.
    Other constraints become equalities through `Slacks`, and the shares then include the slacks'.
    """

    def __init__(
        self, model: Any, query: Any, costs: ArrayLike | None, objective: Objective, **limits: Any
    ) -> None:
        model = Game(model) if isinstance(model, np.ndarray | list | tuple) else model
        problem = pose(model, query, costs, objective, **limits)
        problem.refuse_batch("a flow")
        model, self.query = problem.model, problem.query
        self.model = model
        if problem.min_share:
            floors = Constraints.checked(model.actions, None, problem.min_share, None)
            problem = problem._replace(min_share=0.0, constraints=floors)
        if not 2 <= model.actions <= MOST_ARMS:
            raise ValueError(f"a flow takes from 2 to {MOST_ARMS} arms, not {model.actions:,}")
        model.expect_heavy_use()
        self.pitfalls, solved = problem.certify()
        self.costs, self.balance, self.slacks = problem.costs, self.pitfalls.balance, None
        if isinstance(region := problem.region(self.pitfalls), FeasibleSet):
            self.slacks = Slacks(region, problem.costs)
            self.costs, self.balance = self.slacks.costs, self.slacks.balance
        self.priced = bool((self.costs != 1).any()) or self.slacks is not None
        if solved.gamma == math.inf:
            raise ValueError("there is nothing to flow toward: no other answer is possible")
        if len(self.pitfalls) > MOST_PITFALLS:
            raise ValueError(
                f"a flow takes up to {MOST_PITFALLS:,} pitfalls, not {len(self.pitfalls):,}"
            )

        self.pieces = self.pitfalls.smoothed(solved.p)
        if self.pieces is self.pitfalls and len(solved.shortlist) <= len(self.pitfalls):
            places = self.pitfalls.listing(solved.shortlist)[1]
            self.best_mu = np.bincount(places, solved.mu, len(self.pieces)).astype(float)
        else:
            solved = problem.certify_answer(self.pieces)
            self.pieces, self.best_mu = solved.shortlist, solved.mu
        self.gamma, self.best = solved.gamma, self.spending(solved.p)
        self.owners = self.pitfalls.listing(self.pieces)[1]

        self.source: Any = self
        self.terms: Any = None
        self.rows: Any = np.arange(len(self.pieces))
        if isinstance(pieces := self.pieces, ArmPitfalls) and not self.priced:
            self.source, self.terms, self.rows = pieces.family, pieces.table.terms, pieces.rows

    @staticmethod
    def interpreted() -> None:
        """The mark that `kernel` looks for."""

    def evaluate_rows(self, terms: None, rows: Ints, p: Floats) -> tuple[Floats, Floats]:
        if not np.isfinite(p).all():  # a step that was far too long
            return np.full(len(rows), np.nan), np.full((len(rows), len(p)), np.nan)
        at = self.evaluate(p)
        return at.values[rows], at.gradients[rows]

    def evaluate(self, shares: Floats) -> al.Evaluation:
        if not self.priced:
            return feasible(self.pieces.evaluate(shares), self.balance)
        costs, w = self.costs, shares / self.costs
        at = self.slacks.evaluate(self.pieces, w) if self.slacks else self.pieces.evaluate(w)
        at = feasible(at, self.balance, costs)
        return al.DenseEvaluation(
            shares,
            at.values,
            at.gradients / costs,
            lambda mu: at.hessian(mu) / np.outer(costs, costs),
        )

    def spending(self, p: Floats) -> Floats:
        """Shares of the cost, from shares of the samples."""
        return _normalised((self.slacks.extended(p) if self.slacks else p) * self.costs)

    def samples(self, shares: Floats) -> Floats:
        """Shares of the samples, from shares of the cost."""
        w = shares / self.costs
        return _normalised(self.slacks.weights(w) if self.slacks else w)

    def start(self, p0: ArrayLike | None) -> ArrayLike | None:
        """The shares from which to start, where they are not free."""
        if self.balance is None:
            return p0
        actions = self.pitfalls.actions
        given = validation.weights(np.ones(actions) if p0 is None else p0, actions)
        return self.balance.settled(given)

    def merged(self, mu: Floats) -> Floats:
        """Weights on the pitfalls, from weights on their pieces."""
        total = np.zeros((*mu.shape[:-1], len(self.pitfalls)))
        np.add.at(total.T, self.owners, mu.T)
        return total


def _normalised(rows: Floats) -> Floats:
    return rows / rows.sum(axis=-1, keepdims=True)
