"""The tangent planes of a model's pitfalls, and the tracker that a rule reads from them."""

import math
from functools import cached_property

import numpy as np

from allocation.core.interface import Floats, Ints, Pitfalls
from dynamics.rules.tangent import Tangent
from dynamics.rules.tracker import BLOCK, CAUTION, NOW

UNSAMPLED = 0.5  # what a count of 0 stands for: h^x would ignore it, however much it could tell
NEAR, MOST_NEAR = 0.05, 200  # the pitfalls that count as tied for lowest
NO_PAIRS = np.zeros((2, 0), int)


class Planes:
    """C_x and its gradient at some counts. With no pitfalls there is one plane, which is flat."""

    def __init__(
        self, pitfalls: Pitfalls | None, counts: Floats, costs: Floats, ahead: float = 0.0
    ) -> None:
        """They are to serve until the samples have grown by the share `ahead`."""
        self.counts, self.base, self.costs = counts.copy(), np.maximum(counts, UNSAMPLED), costs
        self.values, self.gradients, self.ahead = np.zeros(1), np.zeros((1, len(counts))), ahead
        if pitfalls is not None and len(pitfalls):
            with np.errstate(all="ignore"):
                at = pitfalls.evaluate(self.base)
            self.values = np.fmax(at.values, 0.0)  # fmax takes NaN to 0 too
            self.gradients = np.minimum(np.fmax(at.gradients, 0.0, order="C"), 1e100)
        # Σ N_i ∂_i C_x over Σ ∂_i C_x is the typical count behind a pitfall.
        self.totals, slopes = self.gradients @ self.base, self.gradients.sum(axis=1)
        self.sloped = slopes > 1e-300
        self.inverses = self.sloped / np.maximum(self.totals, 1e-300)
        self.cautions = CAUTION * np.log(np.maximum(self.totals / np.maximum(slopes, 1e-300), 1))

    def at(self, counts: Floats) -> Floats:
        """The height of each plane."""
        return self.values + self.gradients @ (counts - self.counts)

    def tangent(self, counts: Floats, pairs: Ints, target: Floats) -> Tangent:
        """For a free choice among all the actions. It adds its samples to `counts`."""
        filler, (action, chance) = np.zeros(len(counts)), self._neglected
        filler[action] = 1.0
        scales, every = (1 - chance) * self.inverses, slice(None)
        return self._cut(counts, every, every, scales, filler, pairs, target)

    def in_context(
        self, counts: Floats, pairs: Ints, target: Floats, frequencies: Floats, block: slice
    ) -> tuple[Tangent, Ints] | None:
        """For one context's block of actions, with the pitfalls on which it has a say, if any.

        h^x asks for more of some contexts than will come. So follow it as far as the scarcest
        allows, and in the others fill up with the shares so far. That is the projected flow.
        """
        involved = self.gradients[:, block].any(axis=1)
        if pairs.size:
            involved |= (block.start <= pairs[0]) & (pairs[0] < block.stop)
        if not len(rows := np.flatnonzero(involved)):
            return None
        h = self.gradients[rows] * self.base
        demands = h.reshape(len(rows), len(frequencies), -1).sum(axis=2) / frequencies
        most = demands.max(axis=1) * frequencies[block.start // (block.stop - block.start)]
        scales, filler = self.sloped[rows] / np.maximum(most, 1e-300), self.base[block]
        pairs = np.ascontiguousarray(pairs[:, rows]) - block.start if pairs.size else pairs
        target = target[block] / (target[block].sum() or 1.0)
        return self._cut(counts, rows, block, scales, filler / filler.sum(), pairs, target), rows

    def _cut(
        self,
        counts: Floats,
        rows: Ints | slice,
        block: slice,
        scales: Floats,
        filler: Floats,
        pairs: Ints,
        target: Floats,
    ) -> Tangent:
        values, boosts = self.at(counts)[rows], 1 + CAUTION * self.inverses[rows]
        scores = values + self.cautions[rows]
        now, size = np.zeros(1, NOW), len(values)
        now[0]["t"], now[0]["rows"], now[0]["pitfall"] = counts[block].sum(), size, -1
        return Tangent(
            now=now,
            counts=counts[block],
            spare=np.empty(len(filler)),
            base=self.base[block],
            costs=self.costs[block],
            filler=filler,
            target=target,
            values=values,
            scores=scores,
            gradients=np.ascontiguousarray(self.gradients[rows, block]),
            boosts=boosts,
            scales=scales,
            pairs=pairs,
            detections=np.zeros(size, int),
            owns=values * math.nan,
            weights=np.empty(size),
            lowest=np.full(size // BLOCK + 1, -1),
        )

    @cached_property
    def _neglected(self) -> tuple[int, float]:
        """The action that most breaks dual feasibility, and the chance of turning to it.

        IDS gives an action a share of the samples that it already has, so it is slow to return to
        one. The weights μ are those with which its flow slides along the lowest pitfalls.
        """
        from scipy.optimize import nnls

        scores, spent = self.values + self.cautions, self.base * self.costs
        near = scores.argsort()[:MOST_NEAR]
        reach = (NEAR + self.ahead) * (1 + self.values[near[0]])
        near = near[scores[near] <= scores[near[0]] + reach]
        if not self.sloped[near].all():
            return 0, 0.0
        shares = spent / (total := spent.sum())
        slopes = self.gradients[near] * (total * self.inverses[near, None]) / self.costs
        mixed = slopes[0]
        if len(near) > 1:
            roots = np.sqrt(shares)
            mu = nnls((slopes * roots).T, roots, maxiter=50 * len(near))[0]
            mixed = mu @ slopes / mu.sum()
        action = int(mixed.argmax())
        return action, min(max(2 * (mixed[action] - 1), 0.0), 0.5)
