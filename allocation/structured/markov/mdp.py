"""The best policy of a discounted tabular MDP, by Al Marjani and Proutiere's convex relaxation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.constraints import EqualityConstraints
from allocation.core.errors import TieError
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Floats, Ints, Names, Objective, Pitfalls
from allocation.structured.base import Structured, distributions, shaped
from allocation.structured.markov.transitions import refuse_reducible, stationary

DISCOUNT = validation.Range(0, 1 - 1e-9, "at least 0 and below 1")
MOST_ENTRIES = 20_000_000  # pitfalls times actions


class MDP(Structured):
    """Action a in state s leads to t with the chance `transitions[s][a][t]`.

    Its reward lies from 0 to 1, with the mean `rewards[s][a]`. Our actions are the pairs (s, a),
    state after state. Any can be sampled at any time, unless the learner must `navigate` there.
    """

    def __init__(
        self, transitions: ArrayLike, rewards: ArrayLike, discount: float, *, navigate: bool = False
    ) -> None:
        self.rewards = shaped("rewards", rewards, validation.PROBABILITY, None, None)
        states, choices = self.rewards.shape
        if choices < 2:
            raise ValueError("an MDP needs two or more actions in each state")
        if (size := states**3 * choices * (choices - 1)) > MOST_ENTRIES:
            raise ValueError(f"S³A(A − 1) may be at most {MOST_ENTRIES:,} for an MDP, not {size:,}")
        self.transitions = distributions("transitions", transitions, states, choices, states)
        self.discount, self.navigate = validation.number("discount", discount, DISCOUNT), navigate
        if navigate:
            refuse_reducible("the MDP, under every policy,", self.transitions.sum(axis=1))

    @property
    def actions(self) -> int:
        return self.rewards.size

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[Pitfalls]:
        self.refuse_query(query)
        self.refuse_static_budget(objective)
        pitfalls = _Relaxation(*self._hardness())
        if self.navigate and len(self.rewards) > 1:
            leaving = np.repeat(np.eye(len(self.rewards)), self.rewards.shape[1], axis=1)
            entering = self.transitions.reshape(self.actions, -1).T
            pitfalls.balance = EqualityConstraints((leaving - entering)[1:], self._visits)
        return iter([pitfalls])

    def _optimum(self) -> tuple[Ints, Floats]:
        """The best policy and its Q values, by policy iteration."""
        states, policy = np.arange(len(self.rewards)), self.rewards.argmax(axis=1)
        while True:
            step = np.eye(len(states)) - self.discount * self.transitions[states, policy]
            values = np.linalg.solve(step, self.rewards[states, policy])
            q = self.rewards + self.discount * self.transitions @ values
            if not (better := q.max(axis=1) > values + 1e-13 / (1 - self.discount) ** 2).any():
                return policy, q
            policy = np.where(better, q.argmax(axis=1), policy)

    def _hardness(self) -> tuple[Ints, Floats, float]:
        """The best policy; T₁ + T₂ for each pair that is not in it; and T₃ + T₄."""
        policy, q = self._optimum()
        values, patience = q.max(axis=1), 1 - self.discount
        gaps, best = values[:, None] - q, np.eye(q.shape[1], dtype=bool)[policy]
        tied = gaps <= 1e-12 / patience**2
        if tied.sum(axis=1)[state := tied.sum(axis=1).argmax()] > 1:
            raise TieError(np.flatnonzero(tied[state]), f"tied for best in state {state}")
        deviations = values - (self.transitions @ values)[..., None]
        variances, spans = (
            (self.transitions * deviations**2).sum(axis=2),
            abs(deviations).max(axis=2),
        )

        def transport(variance: Any, span: Any, gap: Any) -> Any:
            return np.maximum(16 * variance / gap**2, 6 * (span / gap) ** (4 / 3))

        own = 2 / gaps[~best] ** 2 + transport(variances[~best], spans[~best], gaps[~best])
        least = gaps[~best].min() * patience
        shared = min(
            27 / least**2 / patience, transport(variances[best].max(), spans[best].max(), least)
        )
        return policy, own, 2 / least**2 + shared

    def _visits(self, weights: Floats) -> Floats:
        """How often each pair is visited by the policy that acts in proportion to some weights."""
        rows = weights.reshape(self.rewards.shape)
        rows = np.where(rows.any(axis=1, keepdims=True), rows, 1.0)
        policy = rows / rows.sum(axis=1, keepdims=True)
        chain = np.einsum("sa,sat->st", policy, self.transitions)
        return (stationary(chain)[:, None] * policy).ravel()


class _Relaxation(Pitfalls):
    """1/C = own/p(s, a) + shared/p(t, π(t)), for each pair (s, a) off the policy and state t."""

    note = (
        "gamma is a lower bound on the true Γ*, and characteristic_time an upper bound: "
        "gap and upper refer to the convex relaxation."
    )

    def __init__(self, policy: Ints, own: Floats, shared: float) -> None:
        states, self.answer = len(policy), policy.tolist()
        self.actions, self.choices = len(own) + states, len(own) // states + 1
        on = np.arange(states) * self.choices + policy
        off = np.delete(np.arange(self.actions), on)
        self.pairs = np.column_stack([np.repeat(off, states), np.tile(on, len(off))])
        self.needs = np.column_stack([np.repeat(own, states), np.full(len(self.pairs), shared)])

    def __len__(self) -> int:
        return len(self.pairs)

    def describe(self, x: int, names: Names = None) -> str:
        (state, other), (action, _) = divmod(self.pairs[x], self.choices)
        return f"action {action} is better in state {state}, given the doubt in state {other}"

    def guess(self) -> Floats:
        """The optimum with a generative model, which has a closed form."""
        weights, states = np.zeros(self.actions), self.actions // self.choices
        weights[self.pairs[:, 0]] = self.needs[:, 0]
        weights[self.pairs[:, 1]] = np.sqrt(self.needs[0, 1] * weights.sum() / states)
        return weights

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p = validation.weights(p, self.actions)
        # This is the C of two Gaussian arms, with the precisions p/needs.
        precisions = np.maximum(p[self.pairs] / self.needs, 1e-300)
        totals, rows = precisions.sum(axis=1), np.arange(len(self))[:, None]
        moves = precisions[:, ::-1] / totals[:, None]
        gradients, bends = np.zeros((2, len(self), self.actions))
        gradients[rows, self.pairs], bends[rows, self.pairs] = (
            moves**2 / self.needs,
            moves / self.needs * [1, -1],
        )
        return DenseEvaluation(
            p, gradients @ p, gradients, lambda mu: -(bends.T * (2 * mu / totals)) @ bends
        )
