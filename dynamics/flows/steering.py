"""The equations of the flows that have no switches, in compiled code. docs/flows.md has each."""

import math
from typing import Any, NamedTuple

import numpy as np

from allocation.core.compiled import formula, kernel
from allocation.core.interface import Floats, Ints
from dynamics.flows.problem import evaluate_rows

SMOOTHED, GREEDY, TOP_TWO, REPLICATOR, BEST_RESPONSE = range(5)
"""In the last two, μ is part of the state."""


class Steering(NamedTuple):
    """A flow as data, so that one kernel serves them all."""

    kind: int
    sharpness: float = 1.0
    beta: float = 0.0
    pairs: Ints = np.zeros((2, 0), np.int64)
    """Each pitfall's challenger, and its leader."""


@kernel
def softmax(logs: Floats) -> Floats:
    """Shares in proportion to exp(logs). None underflows to 0, since the fields divide by them."""
    top, total, weights = -math.inf, 0.0, np.empty(len(logs))
    for log in logs:
        top = max(top, log)
    for i in range(len(logs)):
        weights[i] = math.exp(-300.0) if logs[i] - top < -300.0 else math.exp(logs[i] - top)
        total += weights[i]
    for i in range(len(logs)):
        weights[i] /= total
    return weights


@kernel
def point_of(
    source: Any, terms: Any, rows: Any, steering: Steering, state: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """p, μ, the state's velocity and Γ(p)."""
    p = softmax(state[: len(state) - len(rows) * (steering.kind >= REPLICATOR)])
    values, gradients = evaluate_rows(source, terms, rows, p)
    return (p, *_steer(gradients, values, p, state, steering))


@kernel
def write_velocity(
    source: Any, terms: Any, rows: Any, steering: Steering, velocity: Floats, state: Floats
) -> None:
    """For an integrator's callback, where returning arrays would take as long as the work."""
    for i, speed in enumerate(point_of(source, terms, rows, steering, state)[2]):
        velocity[i] = speed


@kernel
def _steer(
    gradients: Floats, values: Floats, p: Floats, state: Floats, steering: Steering
) -> tuple[Floats, Floats, float]:
    kind, sharpness, beta, pairs = steering
    arms, velocity, logs, rate = len(p), np.zeros(len(state)), np.empty(len(values)), math.inf
    for value in values:
        rate = min(rate, value)
    for x in range(len(values)):
        logs[x] = state[arms + x] if kind >= REPLICATOR else -sharpness * np.log(values[x] / rate)
    mu, gains, mean = softmax(logs), np.zeros(arms), 0.0
    for x in range(len(values)):
        mean += mu[x] * values[x]
        if kind == TOP_TWO:
            gains[pairs[0, x]] += mu[x] * (1 - beta)
            gains[pairs[1, x]] += mu[x] * beta
        elif kind == GREEDY:
            _add_greedy(gains, mu[x], gradients[x], p, sharpness / values[x])
        else:
            weight = mu[x] / values[x] if kind == SMOOTHED else mu[x]
            for arm in range(arms):
                gains[arm] += weight * gradients[x, arm]
    if kind == BEST_RESPONSE:
        for arm in range(arms):
            gains[arm] *= sharpness
        for x in range(len(values)):
            logs[x] = -sharpness * values[x]
        gains, logs = softmax(gains), softmax(logs)
    for arm in range(arms):
        unit = 1.0 if kind == SMOOTHED else mean if kind == REPLICATOR else p[arm]
        velocity[arm] = gains[arm] / unit - 1
    for x in range(len(state) - arms):
        velocity[arms + x] = 1 - values[x] / mean if kind == REPLICATOR else logs[x] / mu[x] - 1
    return mu, velocity, rate


@formula
def _add_greedy(gains: Floats, weight: float, slopes: Floats, p: Floats, scale: float) -> None:
    """Share out a pitfall's weight by a soft maximum of h^x."""
    if weight > 1e-100:
        logs = np.empty(len(p))
        for arm in range(len(p)):
            logs[arm] = scale * p[arm] * slopes[arm]
        choices = softmax(logs)
        for arm in range(len(p)):
            gains[arm] += weight * choices[arm]
