"""The likelihood of duels under the Bradley–Terry model with the ties of Rao and Kupper.

An item that leads by Δ wins with the chance σ(Δ − τ) and loses with σ(−Δ − τ). What is left,
(e^{2τ} − 1) times their product, is a tie. The parameters are the scores and then τ, and the
negative log likelihood is convex in them all.
"""

import math

import numpy as np

from allocation.core.interface import Floats, Ints
from allocation.structured.forms.descent import newton_steps, steadied

LONGEST_STEP = 4.0  # in log odds


def softplus(x: Floats) -> Floats:
    return np.logaddexp(0.0, x)


def lags(parameters: Floats, pairs: Ints) -> Floats:
    """τ − Δ and τ + Δ for each pair, stacked: the log odds against a win, and against a loss."""
    leads, tie = parameters[..., pairs[:, 0]] - parameters[..., pairs[:, 1]], parameters[..., -1:]
    return np.stack([tie - leads, tie + leads])


def chances(parameters: Floats, pairs: Ints) -> Floats:
    """The chance of a win, a loss and a tie, in a row for each pair."""
    won, lost = np.exp(-softplus(lags(parameters, pairs)))
    return np.column_stack([won, lost, math.expm1(2 * parameters[-1]) * won * lost])


class NegativeLogLikelihood:
    """The negative log likelihood of `results`, less its tangent plane at `anchor` if asked.

    Its points are shifts from the anchor, a row for each problem, of which the `free` entries may
    move. Without the tangent, and with the anchor's own chances for results, it is the divergence
    from the anchor, free of cancellation.
    """

    precision = 1e-12

    def __init__(
        self, pairs: Ints, results: Floats, anchor: Floats, free: np.ndarray, *, bregman: bool
    ) -> None:
        self.pairs, self.anchor, self.free, self.bregman = pairs, anchor, free, bregman
        self.weights = (results[:, :2] + results[:, 2:]).T[:, None]
        self.ties, self.start = results[:, 2], lags(anchor, pairs)[:, None]
        self.incidence = np.zeros((len(pairs), len(anchor)))
        self.incidence[np.arange(len(pairs))[:, None], pairs] = 1, -1

    def each(self, shifts: Floats) -> Floats:
        """The misfit of each pair, in a row for each problem."""
        moves, tie, shift = lags(shifts, self.pairs), self.anchor[-1], shifts[:, -1:]
        if self.bregman:  # softplus less its tangent is the same under x → −x
            moves *= np.where(self.start > 0, -1, 1)
            rare = np.exp(-softplus(abs(self.start)))
            terms = np.log1p(rare * np.expm1(np.minimum(moves, 700))) - rare * moves
        else:
            terms = softplus(self.start + moves)
        total = (self.weights * terms).sum(axis=0)
        if tie == 0:
            return total
        if self.bregman:
            odds = -1 / math.expm1(-2 * tie)
            return total + self.ties * (2 * odds * shift - np.log1p(odds * np.expm1(2 * shift)))
        return total - self.ties * np.log(np.expm1(2 * (tie + shift)))

    def values(self, points: Floats) -> Floats:
        return self.each(points).sum(axis=1)

    def slopes(self, shifts: Floats) -> tuple[Floats, Floats, Floats]:
        """Each pair's derivative in its lead and in τ; and σ′ at its two lags."""
        moves, tie = lags(shifts, self.pairs), self.anchor[-1]
        with np.errstate(over="ignore"):
            odds = np.exp(np.clip(self.start + moves, -300, 300))
        pulls = odds / (1 + odds)
        bends = pulls / (1 + odds)
        if self.bregman:
            pulls *= -np.expm1(-np.clip(moves, -300, 300)) * np.exp(-softplus(self.start))
        first, second = self.weights * pulls
        by_tie = first + second
        if tie:
            level = 1 / math.expm1(-2 * tie) if self.bregman else 0.0
            by_tie += 2 * self.ties * (1 / np.expm1(-2 * (tie + shifts[:, -1:])) - level)
        return second - first, by_tie, bends

    def derivatives(self, points: Floats) -> tuple[Floats, Floats]:
        by_lead, by_tie, bends = self.slopes(points)
        first, second = self.weights * bends
        gradients, size = by_lead @ self.incidence, len(self.anchor)
        gradients[:, -1] = by_tie.sum(axis=1)

        hessians, (i, j), both = np.zeros((len(points), size, size)), self.pairs.T, first + second
        hessians[:, i, j] = hessians[:, j, i] = -both
        hessians[:, range(size), range(size)] = -hessians.sum(axis=2)
        if tie := self.anchor[-1]:
            hessians[:, -1] = hessians[:, :, -1] = (second - first) @ self.incidence
            hessians[:, -1, -1] = both.sum(axis=1)
            hessians[:, -1, -1] += self.ties.sum() / np.sinh(tie + points[:, -1]) ** 2
        return gradients * self.free, hessians * (self.free[:, :, None] & self.free[:, None])

    def steps(self, points: Floats) -> tuple[Floats, Floats]:
        return newton_steps(*self.derivatives(points), LONGEST_STEP)

    def bending(self, minimisers: Floats, weights: Floats, mu: Floats) -> Floats:
        """Σ μ_x ∇²C_x = −Σ μ_x J H⁻¹ Jᵀ, where these results are `weights` times those of J."""
        by_lead, by_tie, _ = self.slopes(minimisers)
        inverses = np.linalg.inv(steadied(self.derivatives(minimisers)[1]))
        inverses *= self.free[:, :, None] & self.free[:, None]
        inverses = np.ascontiguousarray(-mu * inverses.transpose(1, 2, 0))
        by_lead, by_tie = (np.ascontiguousarray((by / weights).T) for by in (by_lead, by_tie))
        # A row of J has three entries at most, so sum over the parameters and the rows they touch.
        total, (i, j) = np.zeros(2 * weights.shape), self.pairs.T
        for k in np.flatnonzero(self.free.any(axis=0)):
            right = inverses[k].take(i, axis=0)
            right -= inverses[k].take(j, axis=0)
            right *= by_lead
            if self.anchor[-1]:
                right += inverses[k, -1] * by_tie
            if k == len(self.anchor) - 1:
                total += by_tie @ right.T
            else:
                touched = np.flatnonzero(self.incidence[:, k])
                total[touched] += (by_lead[touched] * self.incidence[touched, k, None]) @ right.T
        return total
