"""Pitfalls given by a function."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Answer, Floats, Names, Objective, Pitfalls
from allocation.structured.base import Structured, floored
from allocation.structured.forms.combined import refuse_wide

Rates = Callable[[Floats], tuple[ArrayLike, ArrayLike]]

NUDGE = 1e-6  # the relative change in a weight, for a Hessian
AGREEMENT = 1e-7  # that the checks ask for


class CustomPitfalls(Structured):
    """A problem given by `rates(p)`, which returns C_x(p) and a row of gradients for each x."""

    def __init__(self, rates: Rates, actions: int) -> None:
        if not callable(rates):
            raise ValueError(f"rates must be a function of p, not {rates!r}")
        self.given = FunctionPitfalls(
            rates, validation.integer("actions", actions, 1), []
        ).checked()

    @property
    def actions(self) -> int:
        return self.given.actions

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[Pitfalls]:
        self.refuse_query(query)
        self.refuse_static_budget(objective)
        return iter([self.given])


class FunctionPitfalls(Pitfalls):
    """The function sees only positive weights. Hessians come from differences of its gradients."""

    kinked = True

    def __init__(self, rates: Rates, actions: int, answer: Answer) -> None:
        refuse_wide(actions)
        self.rates, self.actions, self.answer = rates, actions, answer
        self.count = len(self._call(np.ones(actions))[0])

    def __len__(self) -> int:
        return self.count

    def describe(self, x: int, names: Names = None) -> str:
        return f"pitfall {x}"

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p = validation.weights(p, self.actions)
        values, gradients = self._call(weights := floored(p, 1e-30))

        def hessian(mu: Floats) -> Floats:
            # A difference is accurate when it moves the larger of its two weights.
            rows = [self._call(weights + step)[1] - gradients for step in np.diag(NUDGE * weights)]
            rough = mu @ np.array(rows) / (NUDGE * weights[:, None])
            roots = np.sqrt(np.outer(weights, weights))
            sizes, axes = np.linalg.eigh(
                np.where(weights[:, None] >= weights, rough, rough.T) * roots
            )
            return (axes * np.minimum(sizes, 0)) @ axes.T / roots

        return DenseEvaluation(p, values, gradients, hessian)

    def checked(self) -> Self:
        """Test, at a few fixed points, what the certificate rests on."""
        points = np.random.default_rng(0).dirichlet(np.full(self.actions, 2.0), 6)
        for p in points:
            values, gradients = self._call(p)
            slack = AGREEMENT * abs(values)
            if not (values > 0).all():
                raise _fault(~(values > 0), "must be positive where every share is", p)
            if (wrong := ~(abs(self._call(3 * p)[0] / 3 - values) <= slack)).any():
                raise _fault(wrong, "is not homogeneous: C(3p) differs from 3 C(p)", p)
            if (wrong := ~(abs(gradients @ p - values) <= slack)).any():
                raise _fault(wrong, "has the wrong gradient: p·∇C differs from C", p)
            for q in (*points, *(p + 1e-3 * (points - p))):
                if (wrong := self._call(q)[0] > gradients @ q + slack).any():
                    raise _fault(wrong, "is not concave, or has the wrong gradient", p)
        return self

    def _call(self, p: Floats) -> tuple[Floats, Floats]:
        result = self.rates(p.copy())
        try:
            values, gradients = result
            values = np.array(values, float, ndmin=1)
            gradients = np.array(gradients, float, ndmin=2, order="C")
        except (TypeError, ValueError):
            raise ValueError(
                "the function must return the values C_x and their gradients"
            ) from None
        if values.ndim != 1 or gradients.shape != (len(values), self.actions):
            raise ValueError(
                f"the gradients must have a row for each of the {values.size} values and a column "
                f"for each of the {self.actions} actions, not the shape {gradients.shape}"
            )
        return values, gradients


def _fault(wrong: np.ndarray, how: str, p: Floats) -> ValueError:
    return ValueError(f"pitfall {wrong.argmax()} {how}, at p = {p.round(3)}")
