"""A zero-sum matrix game as an allocation problem: the case in which every C_x is linear."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import allocation as al
from allocation.core import validation
from allocation.core.interface import Names, Objective
from allocation.structured.forms.payoffs import Payoffs


class Game(al.Model):
    """p mixes the rows of `payoff` to win, and μ mixes the columns to hold it down.

    Rates must be positive. If a payoff is negative or a column is all zeros, `shift` is added to
    every payoff. That changes no equilibrium, and the game's value is Γ* − `shift`.
    """

    def __init__(self, payoff: ArrayLike) -> None:
        payoff = validation.array("payoff", payoff, validation.FINITE)
        if payoff.ndim != 2:
            raise ValueError(f"payoff must be a matrix, not of shape {payoff.shape}")
        positive = payoff.min() >= 0 and payoff.any(axis=0).all()
        self.shift = 0.0 if positive else float((np.ptp(payoff) or 1) - payoff.min())
        self.payoff = payoff

    @property
    def actions(self) -> int:
        return len(self.payoff)

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[al.Pitfalls]:
        if query is not None:
            raise ValueError("a game takes no query")
        columns = np.ascontiguousarray(self.payoff.T) + self.shift
        return iter([Payoffs(columns, [], _words)])


def _words(x: int, names: Names) -> str:
    return f"column {x}"
