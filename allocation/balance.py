"""Shares that can't be chosen freely, as when contexts arrive by themselves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Balance(NamedTuple):
    """The linear laws `matrix @ p = 0`, with independent rows, that every allocation obeys."""

    matrix: Floats
    settled: Callable[[Floats], Floats]
    """The lawful shares that result if each choice is made in proportion to some weights."""

    def reduced(self, gradients: Floats, weights: Floats) -> Floats:
        """Gradients less the multiple of the laws that best fits them, in weighted least squares.

        On lawful shares they are the same linear functions, so they bound Γ* as well. With p for
        the weights, p times a reduced gradient is a lawful direction.
        """
        roots = np.sqrt(weights)
        multiples = np.linalg.lstsq((self.matrix * roots).T, (gradients * roots).T, rcond=None)[0]
        return gradients - multiples.T @ self.matrix

    def moves(self, p: Floats) -> Floats:
        """A basis of the lawful directions, scaled to p."""
        basis = np.linalg.qr((self.matrix * p).T, mode="complete").Q
        return p[:, None] * basis[:, len(self.matrix) :]
