"""The nearest chains whose stationary means cross.

A chain is held as its *traffic*: the stationary chance m_e of each possible transition e. Flow
balance and the mean are linear in that. With the traffic scaled by 1 + u_e, and ū_s the mean of u
over the steps from state s, the divergence for each step is Σ m_e log((1 + ū_s)/(1 + u_e)).
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from allocation.interface import Floats
from allocation.structured import markov
from allocation.structured.descent import descend

SAME = 1e-10  # two minima are one if their values are within this share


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
            rest = self.reaches.sum() - self.reaches[k]
            for cycle in chain.cycles(sign):
                reach = sign * chain.gains @ cycle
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

    def ways(self, weights: Floats, starts: Floats) -> list[Way]:
        """The different local minima that some feasible starts lead to, lowest first."""
        losses = _Divergence(self, weights[self.arms], starts)
        moves = np.zeros((len(starts), losses.basis.shape[1]))
        moves, values = descend(losses, moves) if moves.size else (moves, losses.values(moves))
        points, order = losses.shifts(moves), np.argsort(values)
        distinct = np.append(True, np.diff(values[order]) > SAME * values[order[1:]])
        members = np.eye(len(self.arms))[self.owners]

        def hessian(point: Floats) -> Floats:
            slopes, bends = losses.jets(point[None])
            pulls = (members.T * slopes * self.traffic) @ losses.basis
            return -pulls @ np.linalg.solve(bends[0], pulls.T)

        divergences = (losses.each(points) * self.traffic) @ members
        divergences[np.isnan(values)] = np.nan
        return [
            Way(points[k], values[k], divergences[k], partial(hessian, points[k]))
            for k in order[distinct]
        ]

    def _sides(self) -> list[tuple[float, Chain]]:
        return list(zip(self.signs, self.chains, strict=True))


class _Divergence:
    """The weighted divergence, as a function of moves from each start that keep the laws."""

    longest_step, precision = np.inf, 1e-18  # a chain with a tiny weight needs its digits too

    def __init__(self, meeting: Meeting, weights: Floats, starts: Floats) -> None:
        self.starts, self.averager = starts, meeting.averager
        self.weights = weights[meeting.owners] * meeting.traffic
        units = 1 / np.sqrt(self.weights)
        kept = np.linalg.qr((meeting.laws * units).T, mode="complete").Q[:, len(meeting.laws) :]
        self.basis = units[:, None] * kept

    def shifts(self, moves: Floats) -> Floats:
        return self.starts + moves @ self.basis.T

    def each(self, u: Floats) -> Floats:
        mean = u @ self.averager
        excess = np.where(u > -1, (u - mean) / (1 + mean), np.nan)
        return excess - np.log1p(excess)

    def values(self, points: Floats) -> Floats:
        return self.each(self.shifts(points)) @ self.weights

    def jets(self, u: Floats) -> tuple[Floats, Floats]:
        """The slope for each unit of weight, in u; and the Hessian, in the moves, made positive."""
        mean, pooled = u @ self.averager, self.averager.T @ self.basis
        own = self.basis.T * (self.weights / (1 + u) ** 2)[:, None]
        shared = pooled.T * (self.weights / (1 + mean) ** 2)[:, None]
        sizes, axes = np.linalg.eigh(own @ self.basis - shared @ pooled)
        sizes = np.maximum(abs(sizes), 1e-14 * abs(sizes).max(axis=1, keepdims=True, initial=0))
        return (u - mean) / (1 + u) / (1 + mean), (axes * sizes[:, None]) @ axes.transpose(0, 2, 1)

    def derivatives(self, points: Floats) -> tuple[Floats, Floats]:
        slopes, bends = self.jets(self.shifts(points))
        return (slopes * self.weights) @ self.basis, bends
