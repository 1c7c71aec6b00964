"""Pitfalls that are many half-spaces r·ϑ ≥ 0 of the means of independent arms, with sparse r."""

import math

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.pitfalls import ArmPitfalls
from allocation.core import validation
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Answer, Floats, Names
from allocation.families.divergences import Family, reach
from allocation.families.jets import jets
from allocation.queries.builtin import BestArm
from allocation.queries.terms import TERM, Table, make_rows
from allocation.structured.base import Words, floored
from allocation.structured.forms.listed import Listed
from allocation.structured.forms.nearest import Nearest, Polytope
from allocation.structured.forms.planes import gaussian_planes


class Swaps(ArmPitfalls):
    """Rays that each have a 1 and a −1, so that one arm overtakes another."""

    def __init__(self, family: Family, means: Floats, rays: Floats, answer: Answer) -> None:
        super().__init__(family, means, BestArm(), answer)  # for its words alone
        terms = np.zeros(len(means), TERM)
        terms["arm"], terms["mean"], terms["sign"] = range(len(means)), means, 1.0
        self.table = Table(terms, make_rows(rays.argmax(axis=1), rays.argmin(axis=1), 1))


class Directions(Listed):
    """A pitfall for each of the `rays`, whose entries sum to 0. `words` takes a ray's place.

    Gaussian arms have a closed form. Others are projected on their own arms.
    """

    def __init__(
        self, family: Family, means: Floats, rays: Floats, answer: Answer, words: Words
    ) -> None:
        self.answer, self.words, self.actions = answer, words, len(means)
        self.chosen, self.problems = np.arange(len(rays)), []
        if reach(family, math.nan) == (-math.inf, math.inf):
            self.spreads = rays**2 / jets(family, means, means)[2]
            self.gaps = (rays @ (means.max() - means)).clip(0)
            return
        for ray in rays:
            arms = np.flatnonzero(ray)
            cell = Polytope(-ray[None, arms], np.zeros(1))
            self.problems.append((arms, Nearest(family, means[arms], cell)))

    def describe(self, x: int, names: Names = None) -> str:
        return self.words(int(self.chosen[x]), names)

    def guess(self) -> Floats:
        """What each arm would need for its hardest pitfall, under equal shares."""
        at = self.evaluate(np.ones(self.actions))
        needs = (at.gradients / at.values.clip(1e-100)[:, None] ** 2).max(axis=0)
        return np.maximum(needs, 1e-9 * needs.max())

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        w = floored(p := validation.weights(p, self.actions), 1e-18)
        if self.problems:
            return self._projected(p, w)
        return gaussian_planes(self.spreads[self.chosen], self.gaps[self.chosen], p, w)

    def _projected(self, p: Floats, w: Floats) -> DenseEvaluation:
        found = [
            (arms, each.solve(w[arms])) for arms, each in (self.problems[x] for x in self.chosen)
        ]
        gradients = np.zeros((len(self), self.actions))
        for row, (arms, each) in zip(gradients, found, strict=True):
            row[arms] = each.divergences

        def hessian(mu: Floats) -> Floats:
            total = np.zeros((self.actions, self.actions))
            for weight, (arms, each) in zip(mu, found, strict=True):
                root = each.root()
                total[np.ix_(arms, arms)] -= weight * root @ root.T
            return total

        return DenseEvaluation(p, gradients @ p, gradients, hessian)
