"""Shares that can't be chosen freely, as when contexts arrive by themselves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class EqualityConstraints(NamedTuple):
    """The linear laws `matrix @ p = 0`, with independent rows, that every allocation obeys."""

    matrix: Floats
    settled: Callable[[Floats], Floats]
    """The feasible shares that result if each choice is made in proportion to some weights."""

    def reduced(self, gradients: Floats, weights: Floats) -> Floats:
        """Gradients less the multiple of the laws that best fits them, in weighted least squares.

        On feasible shares they are the same linear functions, so they bound Γ* as well. With p for
        the weights, p times a reduced gradient is a feasible direction.
        """
        roots = np.sqrt(weights)
        multiples = np.linalg.lstsq((self.matrix * roots).T, (gradients * roots).T, rcond=None)[0]
        return gradients - multiples.T @ self.matrix

    def moves(self, p: Floats) -> Floats:
        """A basis of the feasible directions: each moves one share, and large ones make up for it.

        An orthogonal basis would mix tiny shares with large ones, and lose them to rounding.
        """
        from scipy.linalg import qr

        large, others = np.split(
            qr(self.matrix * p, mode="r", pivoting=True)[1], [len(self.matrix)]
        )
        basis = np.eye(len(p))[:, others]
        basis[large] = -np.linalg.solve(self.matrix[:, large], self.matrix[:, others])
        return basis
