"""What it takes to shrink the variance of each contrast to a target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from allocation.core.compiled import kernel
from allocation.core.interface import Floats, Ints


class Budget(ABC):
    @property
    @abstractmethod
    def variances(self) -> Floats:
        """The present variance of each contrast."""

    @abstractmethod
    def cheapest(self, targets: Floats) -> Floats:
        """The further samples of each action that reach the targets at the least cost."""

    @abstractmethod
    def equal(self, targets: Floats) -> float:
        """The further samples in all that reach them with equal shares."""

    @abstractmethod
    def after(self, extra: Floats) -> Self:
        """The budget once each action has had so many more samples."""


@dataclass(frozen=True)
class Separate(Budget):
    """Independent arms: a contrast has the variance Σ noise/count over its two `arms`."""

    arms: Ints
    noise: Floats
    counts: Floats
    costs: Floats

    @property
    def variances(self) -> Floats:
        return (self.noise / self.counts[self.arms]).sum(axis=0)

    def cheapest(self, targets: Floats) -> Floats:
        """Exact where contrasts share one arm, the *hub* of a star, such as the leader."""
        short = self.variances > targets
        arms, noise, targets = self.arms[:, short], self.noise[:, short], targets[short]
        degrees = np.bincount(arms.ravel(), minlength=len(self.counts))
        swap = degrees[arms[0]] > degrees[arms[1]]
        arms, noise = np.where(swap, arms[::-1], arms), np.where(swap, noise[::-1], noise)

        order = np.argsort(arms[1], kind="stable")
        arms, noise, targets = arms.take(order, 1), noise.take(order, 1), targets[order]
        hubs = _hub_counts(self.counts, self.costs, arms, noise, targets)
        counts = np.maximum(hubs, self._least(arms[:1], noise, targets, hubs[arms[1:]]))
        if degrees[arms[0]].max(initial=0) > 1:
            # An arm in several stars has the most that any asks for, so its partners may have
            # too many. Move each 1/count halfway to the largest that its partners allow: the
            # variances are linear in those, so every target stays met.
            for _ in range(8):
                least = self._least(arms, noise, targets, counts[arms[::-1]])
                counts = 2 / (1 / counts + 1 / least)
        return np.maximum(counts - self.counts, 0)

    def equal(self, targets: Floats) -> float:
        # a/(m + t) + b/(n + t) = 1 is a quadratic in t.
        (a, b), (m, n) = self.noise / targets, self.counts[self.arms]
        each = (a + b - m - n + np.hypot(a - b - m + n, 2 * np.sqrt(a * b))) / 2
        return len(self.counts) * float(each.max(initial=0))

    def after(self, extra: Floats) -> Self:
        return replace(self, counts=self.counts + extra)

    def _least(self, arms: Ints, noise: Floats, targets: Floats, partners: Floats) -> Floats:
        """The fewest samples of each of `arms` that suffice beside their partners' counts."""
        room = targets - noise[::-1][: len(arms)] / partners
        counts = self.counts.copy()
        needs = noise[: len(arms)] / np.maximum(room, 1e-12 * targets)
        np.maximum.at(counts, arms.ravel(), needs.ravel())
        return counts


@dataclass(frozen=True)
class Stratified(Budget):
    """Arms that are compared within periods: the coming one adds to the precision of the past."""

    coming: Separate
    precisions: Floats

    @property
    def variances(self) -> Floats:
        return 1 / (self.precisions + 1 / self.coming.variances)

    def cheapest(self, targets: Floats) -> Floats:
        return self.coming.cheapest(self._rest(targets))

    def equal(self, targets: Floats) -> float:
        return self.coming.equal(self._rest(targets))

    def after(self, extra: Floats) -> Self:
        return replace(self, coming=self.coming.after(extra))

    def _rest(self, targets: Floats) -> Floats:
        """The variances that the coming period must reach by itself."""
        return 1 / np.maximum(1 / targets - self.precisions, 0.5 / self.coming.variances)


@kernel
def _hub_counts(
    counts: Floats, costs: Floats, arms: Ints, noise: Floats, targets: Floats
) -> Floats:
    """Sample each hub until one more sample saves its leaves less than it costs.

    The two rows are the leaves and their hubs, with each hub's contrasts side by side.
    """
    result, end = np.empty(len(counts)), 0
    for arm in range(len(counts)):
        start, low, high = end, 0.0, 1 / counts[arm]  # bisect on 1/count
        while end < len(targets) and arms[1, end] == arm:
            high = min(high, targets[end] / noise[1, end])
            end += 1
        for _ in range(40 if end > start else 0):
            middle, saved = (low + high) / 2, 0.0
            for x in range(start, end):
                leaf, room = arms[0, x], targets[x] - noise[1, x] * middle
                if room * counts[leaf] < noise[0, x]:
                    saved += costs[leaf] * noise[0, x] * noise[1, x] * (middle / room) ** 2
            low, high = (low, middle) if saved > costs[arm] else (middle, high)
        result[arm] = 1 / low if end > start else counts[arm]
    return result


@dataclass(frozen=True)
class Joint(Budget):
    """Contrasts that are sampled whole: each has the variance noise/count.

    `actions` has a row for each action that a sample of the contrast takes: two arms on one row, or
    one duel. An action's samples serve every contrast that takes it.
    """

    actions: Ints
    noise: Floats
    counts: Floats
    size: int
    """How many actions there are."""
    round: float
    """How many samples in equal shares give each contrast one more."""

    @property
    def variances(self) -> Floats:
        return self.noise / self.counts

    def cheapest(self, targets: Floats) -> Floats:
        extra = np.zeros(self.size)
        for actions in self.actions:
            np.maximum.at(extra, actions, self.noise / targets - self.counts)
        return extra

    def equal(self, targets: Floats) -> float:
        return self.round * float((self.noise / targets - self.counts).max(initial=0))

    def after(self, extra: Floats) -> Self:
        return replace(self, counts=self.counts + extra[self.actions].min(axis=0))
