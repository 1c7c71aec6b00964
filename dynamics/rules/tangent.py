"""The tracker for any model: between two fits, each C_x follows its tangent plane.

It is plain data, so each rule is compiled once for all models.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from allocation.core.compiled import inlined
from allocation.core.interface import Floats, Ints
from allocation.core.posterior import Posterior
from allocation.queries.terms import Records
from dynamics.rules.tracker import least


class Tangent(NamedTuple):
    now: Records
    # One entry for each action.
    counts: Floats
    spare: Floats
    base: Floats
    """The counts at which the planes touch."""
    costs: Floats
    filler: Floats
    """Where the chance goes that h^x is not given."""
    target: Floats
    """p* at the fitted model, if the rule needs it and there is one; else 0."""
    # For each pitfall.
    values: Floats
    scores: Floats
    gradients: Floats
    boosts: Floats
    """The slope of the score, over that of the value."""
    scales: Floats
    """The chance of action i is this times base_i ∂_i C_x. It is 0 if C_x has no slope."""
    pairs: Ints
    """Two rows: the challengers and the leaders. They are empty unless the rule needs them."""
    detections: Ints
    owns: Floats
    weights: Floats
    lowest: Ints

    def twin(self) -> None:
        """None: `suppose` makes its own."""

    def lay(self) -> None:
        """Nothing: only a driver can lay new planes."""

    def expect(self, action: int) -> None:
        now = self.now[0]
        self.counts[action] += 1
        now["t"] += 1
        for x in range(len(self.values)):
            self.values[x] += self.gradients[x, action]
            self.scores[x] += self.gradients[x, action] * self.boosts[x]
        self.lowest[:] = -1
        if now["pitfall"] >= 0:
            self.detections[now["pitfall"]] += 1
            now["pitfall"] = -1

    def selection(self, x: int, h: Floats) -> None:
        """With costs, h^x divides the spending. With no slope, it is the least sampled action."""
        if not self.scales[x] > 0:
            h[:], neediest = 0.0, least(self.counts, 0, len(h))
            if self.pairs.shape[1]:
                a, b = self.pairs[0, x], self.pairs[1, x]
                neediest = a if self.counts[a] <= self.counts[b] else b
            h[neediest] = 1.0
            return
        left = 1.0
        for action in range(len(h)):
            h[action] = self.scales[x] * self.base[action] * self.gradients[x, action]
            left -= h[action]
        for action in range(len(h)):
            h[action] += max(left, 0.0) * self.filler[action]
        _by_sample(self.costs, h)

    def top_two(self, x: int) -> tuple[int, int]:
        return self.pairs[0, x], self.pairs[1, x]

    def doubtful(self, x: int) -> int:
        return -1

    def optimum(self, p: Floats) -> bool:
        found = False
        for action in range(len(p)):
            p[action] = self.target[action]
            found |= p[action] > 0
        return found

    def relative_slopes(self, x: int, slopes: Floats) -> None:
        spent = 0.0
        for action in range(len(slopes)):
            spent += max(self.counts[action], self.base[action]) * self.costs[action]
        for action in range(len(slopes)):
            slopes[action] = self.gradients[x, action] / self.costs[action] * spent / self.values[x]

    def by_sample(self, p: Floats) -> None:
        _by_sample(self.costs, p)


@inlined
def _by_sample(costs: Floats, p: Floats) -> None:
    total = 0.0
    for action in range(len(p)):
        p[action] /= costs[action]
        total += p[action]
    for action in range(len(p)):
        p[action] /= total


class Bayesian(Tangent):
    """A tangent tracker that also asks a model's `Posterior`, and so runs in the interpreter."""

    posterior: Posterior
    rows: Any
    """Which of the posterior's pitfalls it has."""
    block: slice
    """Which of the model's actions it has."""
    all_counts: Floats
    defending: Callable[[Any], "Bayesian | None"]
    """The tracker for another answer, unless its pitfalls don't involve these actions."""

    def drawn_pitfall(self, rng: Generator) -> int:
        depths = self.posterior.depths(self.posterior.draw(rng))[self.rows]
        return x if depths[x := int(depths.argmax())] >= 0 else -1

    def drawn_best(self, rng: Generator) -> int:
        """Where there is a best arm for each context that may be chosen, they take turns."""
        best = self.posterior.favourites(self.posterior.draw(rng)) - self.block.start
        best = best[(best >= 0) & (best < len(self.counts))]
        return int(best[self.counts[best].argmin()])

    def suppose(self, twin: None, rng: Generator) -> "Bayesian":
        answer = self.posterior.answer(self.posterior.draw(rng))
        return self if answer == self.posterior.defended else self.defending(answer) or self

    def widest_overlap(self, radius: float, bounds: Floats) -> tuple[int, float]:
        overlaps = self.posterior.overlaps(self.all_counts, radius)[self.rows]
        return int(np.argmax(overlaps)), overlaps.max()
