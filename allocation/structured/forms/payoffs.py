"""Pitfalls whose alternative doesn't depend on p, wholly or in part."""

import numpy as np
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Answer, Floats, Ints, Names, Pitfalls
from allocation.structured.base import Words


class Payoffs(Pitfalls):
    """C_x = Σ_i p_i payoff[x, i]."""

    def __init__(self, payoff: Floats, answer: Answer, words: Words) -> None:
        self.payoff, self.answer, self.words = payoff, answer, words
        self.actions = payoff.shape[1]

    def __len__(self) -> int:
        return len(self.payoff)

    def describe(self, x: int, names: Names = None) -> str:
        return self.words(x, names)

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p = validation.weights(p, self.actions)
        return DenseEvaluation(p, self.payoff @ p, self.payoff, lambda _: np.zeros(2 * p.shape))

    def guess(self) -> Floats:
        """What each pitfall would need by itself from its best action."""
        strongest = self.payoff.max(axis=1)
        needs = np.divide(1, strongest, out=np.zeros(len(self)), where=strongest > 0)
        weights = np.bincount(self.payoff.argmax(axis=1), needs, self.actions)
        return weights + (weights.mean() or 1.0)


class Topped(Payoffs):
    """Payoffs, with other pitfalls added to the given `rows`. Their actions are our `columns`."""

    def __init__(self, base: Payoffs, top: Pitfalls, rows: Ints, columns: Ints) -> None:
        super().__init__(base.payoff, base.answer, base.words)
        self.top, self.rows, self.columns = top, rows, columns

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p, values, payoff, flat = super().evaluate(p)[:4]
        top, gradients = self.top.evaluate(p[self.columns]), payoff.copy()
        values[self.rows] += top.values
        gradients[np.ix_(self.rows, self.columns)] += top.gradients

        def hessian(mu: Floats) -> Floats:
            total = flat(mu)
            total[np.ix_(self.columns, self.columns)] = top.hessian(mu[self.rows])
            return total

        return DenseEvaluation(p, values, gradients, hessian)

    def guess(self) -> Floats:
        return np.ones(self.actions)
