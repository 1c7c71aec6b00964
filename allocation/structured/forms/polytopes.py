"""Pitfalls that are polyhedra of the means of independent arms."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.models import Arms
from allocation.core import validation
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Answer, Floats, Ints, Names, Objective, Pitfalls
from allocation.families.divergences import reach
from allocation.families.jets import jets
from allocation.structured.base import Words, floored
from allocation.structured.forms.nearest import Nearest, Polytope
from allocation.structured.forms.planes import gaussian_planes

SOFTEST = 1e-7  # a bend that is still sharp at this amount is as good as a kink


class Polytopes(Pitfalls):
    """Those of the `cells` that the family can reach. `words` describes them by their place."""

    def __init__(
        self,
        arms: Arms,
        cells: Sequence[Polytope],
        answer: Answer,
        words: Words,
        objective: Objective,
    ) -> None:
        if not arms.polyhedral:
            raise ValueError(
                f"this query needs a divergence that is convex in the mean: Gaussian, Bernoulli "
                f"or Poisson, not {type(arms).__name__}"
            )
        if objective not in arms.polyhedral:
            raise ValueError(f"this query supports objective={objective!r} only for Gaussian arms")
        self.actions, self.answer, self.words = arms.actions, answer, words
        self.family, self.means = arms.family(objective), arms.means
        problems = [Nearest(self.family, self.means, cell) for cell in cells]
        self.places = [k for k, problem in enumerate(problems) if problem.start is not None]
        self.problems = [problems[k] for k in self.places]

    def __len__(self) -> int:
        return len(self.places)

    def describe(self, x: int, names: Names = None) -> str:
        return self.words(self.places[x], names)

    def involved(self) -> Floats:
        """For each pitfall, a 1 for each arm in its inequalities."""
        return np.reshape([1.0 * each.involved for each in self.problems], (-1, self.actions))

    def shortlist(self) -> Self:
        """Each pitfall, split into smooth pieces of which it is the least."""
        each = zip(self.places, self.problems, strict=True)
        pieces = [(k, piece) for k, whole in each for piece in self._pieces(whole)]
        if len(pieces) == len(self):
            return self
        part = copy.copy(self)
        part.places, part.problems = [k for k, _ in pieces], [piece for _, piece in pieces]
        return part

    def listing(self, shortlist: Self) -> tuple[Self, Ints]:
        return self, np.searchsorted(self.places, shortlist.places)

    def _pieces(self, whole: Nearest) -> list[Nearest]:
        """The divergence from a count with the mean 0 is straight. So of several such means that
        could rise to cross one plane, only the cheapest does. C_x has a kink where that changes.
        """
        cell, straight = whole.cell, len(whole.sides) == 1 and self.means == 0
        rising = np.flatnonzero(straight & (cell.matrix[0] < 0))
        if len(cell.bounds) > 1 or len(rising) < 2:
            return [whole]
        planes = np.repeat(cell.matrix, len(rising), axis=0)
        planes[:, rising] = np.diag(cell.matrix[0, rising])
        return [Nearest(self.family, self.means, Polytope(a[None], cell.bounds)) for a in planes]

    def softened(self, amount: float) -> Self:
        """Move the means, and the cells with them, away from the ends of their range.

        A mean that is near an end has a nearly straight divergence on the long way from it. So
        C_x bends sharply where it becomes cheaper to move another such mean instead.
        """
        low, high = reach(self.family, 0.5)
        distances = np.minimum(self.means - low, high - self.means)
        if amount < SOFTEST or not (move := amount * distances.max() / 10) > distances.min():
            return self
        moves = np.where(self.means - low < high - self.means, move, -move)
        cells = (problem.cell for problem in self.problems)
        soft = copy.copy(self)
        soft.problems = [
            Nearest(self.family, self.means + moves, Polytope(a, b + a @ moves)) for a, b in cells
        ]
        return self if any(problem.start is None for problem in soft.problems) else soft

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        w = floored(p := validation.weights(p, self.actions), 1e-18)
        if self.problems and all(map(_is_gaussian_plane, self.problems)):
            planes = np.array([problem.matrix[0] for problem in self.problems])
            gaps = np.array([-problem.room[0] for problem in self.problems]).clip(0)
            precisions = jets(self.family, self.means, self.means)[2]
            return gaussian_planes(planes**2 / precisions, gaps, p, w)
        found = [problem.solve(w) for problem in self.problems]
        gradients = np.reshape([each.divergences for each in found], (-1, self.actions))

        def hessian(mu: Floats) -> Floats:
            roots = np.hstack([each.root() * m**0.5 for each, m in zip(found, mu, strict=True)])
            return -roots @ roots.T

        return DenseEvaluation(p, gradients @ p, gradients, hessian)


def _is_gaussian_plane(problem: Nearest) -> bool:
    return len(problem.matrix) == 1 and not len(problem.sides) and bool(problem.involved.any())
