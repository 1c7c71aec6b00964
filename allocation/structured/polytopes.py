"""Pitfalls that are polyhedra of the means of independent arms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from allocation import validation
from allocation.evaluations import DenseEvaluation
from allocation.families import Family, reach
from allocation.interface import Answer, Floats, Names, Objective, Pitfalls
from allocation.models import Arms, Bernoulli, Gaussian, Poisson
from allocation.structured.base import Words, floored
from allocation.structured.descent import descend
from allocation.structured.divergences import jets


class Polytope(NamedTuple):
    """The means ϑ with `matrix @ ϑ ≤ bounds`."""

    matrix: Floats
    bounds: Floats

    def holds(self, means: Floats) -> bool:
        return bool((self.matrix @ means <= self.bounds).all())


class Projection(NamedTuple):
    """The divergences to the nearest point of a polytope, and a root R of the Hessian −RRᵀ."""

    divergences: Floats
    root: Floats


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
        if not isinstance(arms, Gaussian | Bernoulli | Poisson):
            raise ValueError(
                f"this query needs a divergence that is convex in the mean: Gaussian, Bernoulli "
                f"or Poisson, not {type(arms).__name__}"
            )
        if objective != "fixed-confidence" and not isinstance(arms, Gaussian):
            raise ValueError(f"this query supports objective={objective!r} only for Gaussian arms")
        self.actions, self.answer, self.words = arms.actions, answer, words
        problems = [_Nearest(arms.family(objective), arms.means, cell) for cell in cells]
        self.places = [k for k, problem in enumerate(problems) if problem.start is not None]
        self.problems = [problems[k] for k in self.places]

    def __len__(self) -> int:
        return len(self.places)

    def describe(self, x: int, names: Names = None) -> str:
        return self.words(self.places[x], names)

    def involved(self) -> Floats:
        """For each pitfall, a 1 for each arm in its inequalities."""
        return np.reshape([1.0 * each.involved for each in self.problems], (-1, self.actions))

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p = validation.weights(p, self.actions)
        found = [problem.solve(floored(p, 1e-18)) for problem in self.problems]
        gradients = np.reshape([each.divergences for each in found], (-1, self.actions))

        def hessian(mu: Floats) -> Floats:
            roots = np.hstack([each.root * m**0.5 for each, m in zip(found, mu, strict=True)])
            return -roots @ roots.T

        return DenseEvaluation(p, gradients @ p, gradients, hessian)


class _Nearest:
    """min Σ w_i d(θ_i, θ_i + shift_i) over a polytope, by Newton steps that stay inside it."""

    precision = 1e-17

    def __init__(self, family: Family, means: Floats, cell: Polytope) -> None:
        self.family, self.means, self.involved = family, means, cell.matrix.any(axis=0)
        low, high = reach(family, 0.5)
        self.quadratic = low == -np.inf
        walls = np.eye(len(means))[self.involved]
        sides = [
            (side * walls, side * end) for side, end in ((-1, low), (1, high)) if np.isfinite(end)
        ]
        self.matrix = np.vstack([cell.matrix, *(rows for rows, _ in sides)])
        bounds = np.concatenate([cell.bounds, *(np.full(len(walls), end) for _, end in sides)])
        self.room = bounds - self.matrix @ means

        # Start well inside the family's range if the polytope allows, where d is finite.
        wall, self.start = np.arange(len(bounds)) >= len(cell.bounds), None
        for margin in (0.01, 1e-5, 1e-9, 0.0):
            found = _shortest(self.matrix, self.room - margin * wall)
            if found is not None and np.isfinite(self._jets(found[0])[0]).all():
                self.start = found[0] * self.involved
                break

    def solve(self, weights: Floats) -> Projection:
        assert self.start is not None
        self.weights, start = weights, self.start[None]
        if self.quadratic:
            shifts, value = start + self.steps(start)[0], np.zeros(1)
        else:
            shifts, value = descend(self, start)
        if np.isnan(shifts + value).any():
            return Projection(np.full(len(weights), np.nan), np.zeros((len(weights), 0)))
        d, slopes, _ = self._jets(shifts[0])
        if not self.quadratic:  # the next weights will be near these
            self.start = shifts[0]
        faces = (self.matrix[self.held] * self.units).T
        along = np.linalg.qr(faces, mode="complete").Q[:, faces.shape[1] :]
        return Projection(d, (slopes * self.units * self.involved)[:, None] * along)

    def values(self, points: Floats) -> Floats:
        return self._jets(points)[0] @ self.weights

    def steps(self, points: Floats) -> tuple[Floats, Floats]:
        """To the least of a quadratic model within the polytope. It notes the faces it meets."""
        shifts, (_, slopes, bends) = points[0], self._jets(points[0])
        # A count that is always 0 has a straight divergence, so lend it a little curvature.
        stiffness = self.weights * np.maximum(bends, 0.01 * abs(slopes) / (abs(shifts).max() or 1))
        self.units, free = stiffness**-0.5, -self.weights * slopes / stiffness * self.involved
        found = _shortest(self.matrix * self.units, self.room - self.matrix @ (shifts + free))
        if found is None:
            return np.full_like(points, np.nan), np.full(1, np.inf)
        step, self.held = free + self.units * found[0], found[1]
        return step[None], np.array([stiffness @ step**2])

    def _jets(self, shifts: Floats) -> Floats:
        return jets(self.family, self.means, self.means, shifts * self.involved)


def _shortest(matrix: Floats, bounds: Floats) -> tuple[Floats, np.ndarray] | None:
    """The shortest z with `matrix @ z ≤ bounds`, and the rows that hold it; None if there is none.

    Non-negative least squares finds the rows (Lawson and Hanson), and they give z to more digits.
    """
    from scipy.optimize import nnls

    lengths = np.linalg.norm(matrix, axis=1).clip(1e-300)
    matrix, bounds = matrix / lengths[:, None], bounds / lengths
    if (size := -bounds.min()) <= 0:
        return np.zeros(matrix.shape[1]), np.zeros(len(bounds), bool)
    columns = -np.column_stack([matrix, np.minimum(bounds / size, 1e100)]).T
    target = np.append(np.zeros(matrix.shape[1]), 1.0)
    multipliers, residual = nnls(columns, target, maxiter=30 * len(bounds))
    if residual < 1e-11:
        return None
    held = multipliers > 0
    return np.linalg.lstsq(matrix[held], bounds[held], rcond=1e-15)[0], held
