"""Vector fields on the simplex. Time is the log of the number of samples.

A state holds log p, then log μ if μ moves too, each up to a constant. So no step of an integrator
can leave the simplex, and a share of 1e-12 is followed as closely as any other.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

import allocation as al
from allocation.arms.pitfalls import ArmPitfalls
from allocation.core.compiled import kernel
from allocation.core.interface import Floats
from dynamics.flows.problem import FlowProblem

OwnField = Callable[[Floats, al.Evaluation], ArrayLike]


class Point(NamedTuple):
    """A field at one state. `velocity` is the state's: ṗ/p, then μ̇/μ if μ moves."""

    state: Floats
    p: Floats
    mu: Floats
    at: al.Evaluation
    velocity: Floats


class PathPoint(NamedTuple):
    """One row of a path. The arrays are those of a `Point`."""

    t: float
    state: Floats
    p: Floats
    mu: Floats
    velocity: Floats
    rate: float
    """Γ(p)."""
    margin: float = math.inf
    """Positive while the field holds. Where it reaches 0, `switched` takes over."""


@kernel
def softmax(logs: Floats) -> Floats:
    """Shares in proportion to exp(logs). None underflows to 0, since the fields divide by them."""
    top, total, weights = -math.inf, 0.0, np.empty(len(logs))
    for log in logs:
        top = max(top, log)
    for i in range(len(logs)):
        weights[i] = math.exp(max(logs[i] - top, -300.0))
        total += weights[i]
    for i in range(len(logs)):
        weights[i] /= total
    return weights


class Field(ABC):
    """A flow in which μ, if there is one, is a function of p."""

    lyapunov = "kl"
    horizon = 1e4
    smooth = True
    """Whether a linearisation means something."""
    multiplicative = True
    """Whether an arm's share comes from h, and so stays 0 unless a pitfall needs it."""
    tol, steps = 1e-10, math.inf
    """The default tolerance, and the rows after which the default horizon is cut short."""
    sharpness = 1.0

    def __init__(self, problem: FlowProblem) -> None:
        self.problem = problem

    @abstractmethod
    def steer(self, p: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        """μ and ṗ/p."""

    def point(self, state: Floats) -> Point:
        p = softmax(state)
        at = self.problem.evaluate(p)
        mu, velocity = self.steer(p, at)
        return Point(state, p, mu, at, velocity)

    def path_point(self, t: float, state: Floats) -> PathPoint:
        _, p, mu, at, velocity = self.point(state)
        return PathPoint(t, state, p, mu, velocity, at.values.min())

    def state(self, p: Floats, mu: Floats) -> Floats:
        return np.log(p)

    def shares(self, point: Point | PathPoint) -> list[Floats]:
        """The probability vectors whose logs make up the state."""
        return [point.p]

    def switched(self, state: Floats) -> Self:
        """The field that holds from this state on."""
        return self


def directed(at: al.Evaluation, mu: Floats) -> Floats:
    """ṗ/p for ṗ = Σ μ_x h^x − p."""
    return at.mix(mu / at.values) - 1


class Smoothed(Field):
    """ṗ = Σ μ_x h^x − p, with μ ∝ C^(−sharpness)."""

    def __init__(self, problem: FlowProblem, sharpness: float = 100.0) -> None:
        self.problem, self.sharpness = problem, sharpness

    def steer(self, p: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        mu = softmax(-self.sharpness * np.log(at.values / at.values.min()))
        return mu, self.select(p, at, mu)

    def select(self, p: Floats, at: al.Evaluation, mu: Floats) -> Floats:
        return directed(at, mu)


class Greedy(Smoothed):
    """ṗ = e_i − p, for the arm with the largest h^x in the lowest pitfall."""

    smooth = False

    def __init__(self, problem: FlowProblem, sharpness: float = 1e5) -> None:
        super().__init__(problem, sharpness)

    def select(self, p: Floats, at: al.Evaluation, mu: Floats) -> Floats:
        h = at.selection
        choices = np.exp(self.sharpness * (h - h.max(axis=1, keepdims=True)))
        return mu / choices.sum(axis=1) @ choices / p - 1


class TopTwo(Smoothed):
    """In the lowest pitfall, the leader gets the share β and the challenger the rest."""

    smooth = multiplicative = False

    def __init__(self, problem: FlowProblem, beta: float = 0.5, sharpness: float = 1e5) -> None:
        super().__init__(problem, sharpness)
        if not isinstance(problem.pieces, ArmPitfalls):
            raise ValueError('kind="top-two" needs independent arms, which have leaders')
        self.beta, (self.challengers, self.leaders) = beta, problem.pieces.top_two()

    def select(self, p: Floats, at: al.Evaluation, mu: Floats) -> Floats:
        leading, challenging = (
            np.bincount(arms, mu, len(p)) for arms in (self.leaders, self.challengers)
        )
        return (self.beta * leading + (1 - self.beta) * challenging) / p - 1


class Own(Field):
    """A user's ṗ. It has no μ of its own, so μ* stands in."""

    multiplicative = False

    def __init__(self, problem: FlowProblem, function: OwnField) -> None:
        self.problem, self.function = problem, function

    def steer(self, p: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        change = np.asarray(self.function(p.copy(), at), dtype=float)
        if change.shape != p.shape:
            raise ValueError(f"the field must return ṗ with shape {p.shape}, not {change.shape}")
        if not np.isfinite(change).all():
            arm = np.isfinite(change).argmin()
            raise ValueError(f"the field returned {change[arm]} for arm {arm} at p = {p}")
        if abs(change.sum()) > 1e-8 * max(1, abs(change).max()):
            raise ValueError(
                f"the field leaves the simplex: ṗ sums to {change.sum():.3g} at p = {p}"
            )
        if (through := (p < 1e-10) & (change < -1e3 * p - 1e-12)).any():
            raise ValueError(
                f"the field leaves the simplex: it takes arm {through.argmax()} below 0"
            )
        return self.problem.best_mu, change / p


class TwoPlayers(Field):
    """A flow in which μ is part of the state. It can oscillate for ever."""

    steps = 20_000

    @abstractmethod
    def play(self, p: Floats, mu: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        """ṗ/p and μ̇/μ."""

    def steer(self, p: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        raise NotImplementedError("μ is not a function of p")

    def point(self, state: Floats) -> Point:
        arms = len(self.problem.best)
        p, mu = softmax(state[:arms]), softmax(state[arms:])
        at = self.problem.evaluate(p)
        return Point(state, p, mu, at, np.concatenate(self.play(p, mu, at)))

    def state(self, p: Floats, mu: Floats) -> Floats:
        return np.log(np.concatenate([p, mu]))

    def shares(self, point: Point | PathPoint) -> list[Floats]:
        return [point.p, point.mu]


class Replicator(TwoPlayers):
    """ṗ_i/p_i = Σ μ_x ∂_i C_x / C̄ − 1 and μ̇_x/μ_x = 1 − C_x/C̄, with C̄ = Σ μ_x C_x."""

    lyapunov, horizon = "two-player-kl", 200.0

    def play(self, p: Floats, mu: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        mean = mu @ at.values
        return at.mix(mu) / mean - 1, 1 - at.values / mean


class BestResponse(TwoPlayers):
    """p moves toward the arm with the largest Σ μ_x ∂_i C_x, and μ toward the lowest pitfall.

    Exact replies switch ever faster without end, so they are logit ones at the temperature
    Γ*/sharpness.
    """

    lyapunov, horizon, multiplicative, tol = "logit-gap", 20.0, False, 1e-8

    def __init__(self, problem: FlowProblem, sharpness: float = 1000.0) -> None:
        self.problem, self.sharpness = problem, sharpness

    def play(self, p: Floats, mu: Floats, at: al.Evaluation) -> tuple[Floats, Floats]:
        cold = self.sharpness / self.problem.gamma
        return softmax(cold * at.mix(mu)) / p - 1, softmax(-cold * at.values) / mu - 1
