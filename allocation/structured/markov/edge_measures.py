"""The nearest chains whose stationary means cross.

A chain is held as its *traffic*: the stationary chance m_e of each possible transition e. Flow
balance and the mean are linear in that. With the traffic scaled by 1 + u_e, and ū_s the mean of u
over the steps from state s, the divergence for each step is Σ m_e log((1 + ū_s)/(1 + u_e)).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from allocation.core.interface import Floats
from allocation.structured.forms.descent import descend
from allocation.structured.markov import transitions as markov

SAME = 1e-10  # two minima are one if their values are within this share
TOGETHER = 10_000  # entries of Hessians. With more, waiting for the slowest start outweighs Python


class Chain:
    def __init__(self, transitions: Floats, rewards: Floats) -> None:
        self.sources, self.targets = edges = np.nonzero(transitions)
        self.chances, self.rewards = transitions[edges], rewards
        self.traffic = markov.stationary(transitions)[self.sources] * self.chances
        self.mean = float(self.traffic @ (rewards - rewards[0])[self.sources] + rewards[0])
        self.gains = self.traffic * (rewards[self.sources] - self.mean)
        self._cycles: dict[float, list[Floats]] = {}

    @cached_property
    def laws(self) -> Floats:
        """The rows that send u to 0 if it keeps the flow balanced and the total at 1."""
        states = np.arange(len(self.rewards))[1:, None]
        flows = 1.0 * (self.sources == states) - (self.targets == states)
        return np.vstack([flows, np.ones(len(self.sources))]) * self.traffic

    def cycles(self, sign: float) -> list[Floats]:
        """The u that put all traffic on one cycle. The first takes the mean furthest that way."""
        if sign not in self._cycles:
            possible = np.zeros(2 * self.rewards.shape, bool)
            possible[self.sources, self.targets] = True
            shifts = [
                loop[self.sources, self.targets] / self.traffic - 1
                for loop in markov.richest_cycles(possible, sign * self.rewards)
            ]
            self._cycles[sign] = sorted(shifts, key=lambda u: -sign * self.gains @ u)
        return self._cycles[sign]


class Way(NamedTuple):
    """A local minimum: the u of its chains end to end, and each chain's divergence there."""

    point: Floats
    value: float
    divergences: Floats
    hessian: Callable[[], Floats]
    """That of C_x, in the chains' weights."""


class Meeting:
    """One pitfall: `sign` times the rising mean less the falling one must grow by `gap`."""

    def __init__(
        self, chains: Sequence[Chain], rising: int, falling: int, sign: float, gap: float
    ) -> None:
        self.arms, self.gap = [rising, falling][: 1 + (falling >= 0)], gap
        self.chains, self.signs = (
            [chains[arm] for arm in self.arms],
            [sign, -sign][: len(self.arms)],
        )
        self.traffic = np.concatenate([chain.traffic for chain in self.chains])
        self.owners = np.repeat(range(len(self.arms)), [len(c.traffic) for c in self.chains])
        self.reaches = np.array([s * c.gains @ c.cycles(s)[0] for s, c in self._sides()])
        self.possible = self.reaches.sum() > gap * (1 + 1e-12)

    @cached_property
    def starts(self) -> Floats:
        """First both chains lean to their extremes alike. Then one leads, on each of its cycles."""
        extremes = [chain.cycles(sign)[0] for sign, chain in self._sides()]
        starts = [np.concatenate(extremes) * self.gap / self.reaches.sum()]
        for k, (sign, chain) in enumerate(self._sides()):
            rest = float(self.reaches.sum() - self.reaches[k])
            for cycle in chain.cycles(sign):
                reach = float(sign * chain.gains @ cycle)
                if reach > 1e-9 * self.gap and reach + rest > self.gap * (1 + 1e-9):
                    least, most = max(self.gap - rest, 0), min(self.gap, reach)
                    own = least + 0.95 * (most - least)
                    parts = [each * (self.gap - own) / (rest or 1) for each in extremes]
                    parts[k] = cycle * own / reach
                    starts.append(np.concatenate(parts))
        return np.array(starts)

    @cached_property
    def averager(self) -> Floats:
        """u @ averager is ū at the source of each transition."""
        states = np.concatenate([chain.sources for chain in self.chains]) * 2 + self.owners
        return (states[:, None] == states) * np.concatenate([c.chances for c in self.chains])[
            :, None
        ]

    @cached_property
    def laws(self) -> Floats:
        from scipy.linalg import block_diag

        lead = np.concatenate([sign * chain.gains for sign, chain in self._sides()])
        return np.vstack([block_diag(*(chain.laws for chain in self.chains)), lead])

    def _sides(self) -> list[tuple[float, Chain]]:
        return list(zip(self.signs, self.chains, strict=True))


def ways(meetings: Sequence[Meeting], weights: Floats, starts: Sequence[Floats]) -> list[list[Way]]:
    """For each meeting, the different local minima that its feasible starts lead to, lowest first.

    Meetings of one size descend together.
    """
    alike, found = defaultdict(list), dict[int, list[Way]]()
    for x, meeting in enumerate(meetings):
        alike[meeting.laws.shape].append(x)
    for (_, edges), places in alike.items():
        size = max(TOGETHER // (edges**2 * max(len(starts[x]) for x in places)), 1)
        for part in (places[first : first + size] for first in range(0, len(places), size)):
            each = _together([meetings[x] for x in part], weights, [starts[x] for x in part])
            found.update(zip(part, each, strict=True))
    return [found[x] for x in range(len(meetings))]


def _together(
    meetings: Sequence[Meeting], weights: Floats, starts: Sequence[Floats]
) -> Iterator[list[Way]]:
    rows = [meeting for meeting, own in zip(meetings, starts, strict=True) for _ in own]
    traffic, owners = np.array([m.traffic for m in rows]), np.array([m.owners for m in rows])
    losses = _Divergence(
        np.array([m.averager for m in rows]),
        np.array([m.laws for m in rows]),
        np.take_along_axis(weights[[m.arms for m in rows]], owners, axis=1) * traffic,
    )
    points, values = descend(losses, np.concatenate(starts))
    members = np.eye(len(rows[0].arms))[owners].swapaxes(1, 2) * traffic[:, None]
    divergences = np.vecdot(members, losses.each(points)[:, None])
    divergences[np.isnan(values)] = np.nan

    @cache
    def hessians() -> Floats:
        slopes, basis = losses.frame(points)
        pulls = (members * slopes[:, None]) @ basis
        return -pulls @ pulls.swapaxes(1, 2)

    for first, end in pairwise(accumulate(map(len, starts), initial=0)):
        order = first + np.argsort(values[first:end])
        distinct = np.append(True, np.diff(values[order]) > SAME * values[order[1:]])
        yield [
            Way(points[k], values[k], divergences[k], lambda k=k: hessians()[k])  # type: ignore[misc]
            for k in order[distinct]
        ]


class _Divergence:
    """The weighted divergence as a function of u, with steps that keep the laws. Each start has a
    row of every array."""

    precision = 1e-18  # a chain with a tiny weight needs its digits too

    def __init__(self, averagers: Floats, laws: Floats, weights: Floats) -> None:
        self.averagers, self.laws = averagers.swapaxes(1, 2), laws.swapaxes(1, 2)
        self.weights = weights

    def each(self, u: Floats) -> Floats:
        mean = np.vecdot(self.averagers, u[:, None])
        excess = np.where(u > -1, (u - mean) / (1 + mean), np.nan)
        return excess - np.log1p(excess)

    def values(self, points: Floats) -> Floats:
        return np.vecdot(self.each(points), self.weights)

    def frame(self, u: Floats) -> tuple[Floats, Floats]:
        """The slopes for each unit of weight; and feasible moves, each with a curvature of ±1."""
        mean = np.vecdot(self.averagers, u[:, None])
        units = ((1 + u) / np.sqrt(self.weights))[:, :, None]
        kept = np.linalg.qr(units * self.laws, mode="complete").Q[:, :, self.laws.shape[2] :]
        basis = units * kept
        pooled = self.averagers @ basis * (np.sqrt(self.weights) / (1 + mean))[:, :, None]
        sizes, axes = np.linalg.eigh(np.eye(kept.shape[2]) - pooled.transpose(0, 2, 1) @ pooled)
        scales = np.maximum(abs(sizes), 1e-10)[:, None] ** -0.5
        return (u - mean) / (1 + u) / (1 + mean), basis @ axes * scales

    def steps(self, points: Floats) -> tuple[Floats, Floats]:
        slopes, basis = self.frame(points)
        along = (slopes * self.weights)[:, None] @ basis
        return -(basis * along).sum(axis=2), (along**2).sum(axis=(1, 2))
