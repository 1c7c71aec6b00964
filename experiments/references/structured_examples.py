"""One small instance of each structured model and query, for experiments and tests."""

import math
from typing import Any

import numpy as np

import allocation as al

Example = tuple[al.Model, Any]


def two_states(rise: float, fall: float) -> list[list[float]]:
    return [[1 - rise, rise], [fall, 1 - fall]]


def geometric_divergence(mean: float, other: float) -> float:
    """Between counts of failures before a success. `log1p` keeps the digits of near ties."""
    shift = other - mean
    return (1 + mean) * math.log1p(shift / (1 + mean)) - mean * math.log1p(shift / mean)


def geometric_draw(mean: float, rng: np.random.Generator) -> float:
    return float(rng.geometric(1 / (1 + mean)) - 1)


def sign_rates(p: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The one pitfall of asking whether Gaussian means have a positive sum."""
    spread = (1 / p).sum()
    value = means.sum() ** 2 / (2 * spread)
    return value, value / spread / p**2


def examples() -> dict[str, Example]:
    """Each takes about a thousand samples to settle, or fewer."""
    features: Any = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.7, 0.7, 0], [0.5, -0.5, 0.6]]
    contexts = al.Gaussian([[1, 0.2, 0], [0.2, 1.1, 0.4]], 0.8)
    wins = [
        [0.5, 0.6, 0.7, 0.65],
        [0.4, 0.5, 0.6, 0.9],
        [0.3, 0.4, 0.5, 0.3],
        [0.35, 0.1, 0.7, 0.5],
    ]
    graph: Any = [[1, 0.3, 0, 0], [0, 0.2, 0.9, 0], [0.5, 0.5, 0, 0.5], [0, 0, 0, 1]]
    table = [[0.9, 0.5, 0.2], [0.75, 0.5, 0.25], [0.9, 0.35, 0.2], [0.85, 0.55, 0.35]]
    ring = [[0.2, 0.8, 0], [0, 0.3, 0.7], [0.3, 0, 0.7]]
    walk = [[0.7, 0.3, 0], [0.5, 0.2, 0.3], [0, 0.6, 0.4]]
    halves: Any = [([[-1, 1, 0], [-1, 0, 1]], [0, 0]), ([1, -1, 0], 0), ([1, 0, -1], 0)]
    return {
        "linear": (al.Linear(features, [1, 0.1, 0.2], 0.7), None),
        "linear, singular optimum": (
            al.Linear(
                np.vstack([np.eye(3), [0.6, 0.6, 0]]),
                [1, 0.6, 0],
                items=[[1, 0, 0], [0, 1, 0]],
            ),
            None,
        ),
        "linear, best k": (al.Linear(features, [1, 0.1, 0.2], 0.5), al.BestK(2)),
        "linear, threshold": (al.Linear(features, [1, 0.1, 0.2], 0.4), al.Threshold(0.65)),
        "contexts that arrive": (al.Contextual(contexts, [0.7, 0.3]), None),
        "chosen contexts": (al.Contextual(contexts), None),
        "average of contexts that arrive": (
            al.Contextual(al.Bernoulli([[0.8, 0.5, 0.3], [0.1, 0.3, 0.05]]), [0.7, 0.3]),
            al.BestOnAverage(),
        ),
        "average of chosen contexts": (
            al.Contextual(contexts, [0.8, 0.2], chosen=True),
            al.BestOnAverage(),
        ),
        "condorcet": (al.Condorcet(wins), None),
        "bradley-terry": (al.BradleyTerry([1, 0.5, 0.2, -0.5]), None),
        "rao-kupper": (al.BradleyTerry([1, 0.5, 0.2, -0.5], 0.4), None),
        "queues": (al.Queues([1.5, 5, 4], [5, 10, 5]), None),
        "two-state chains": (
            al.MarkovChains(
                [two_states(0.6, 0.2), two_states(0.3, 0.4), two_states(0.2, 0.6)], [0, 1]
            ),
            None,
        ),
        "three-state chains": (al.MarkovChains([ring, walk], [0, 1, 2]), None),
        "guardrail": (
            al.Guardrail(al.Gaussian([1.2, 1, 0.4, 0.3]), al.Bernoulli([0.6, 0.2, 0.2, 0.7]), 0.4),
            None,
        ),
        "guardrail, two tasks": (
            al.Guardrail(al.Gaussian([[1, 0], [1, 0]]), al.Gaussian([[0.0, 0.0], [1, 1.2]]), 0.5),
            None,
        ),
        "bounded": (al.Bounded([1, 2, 3], [[0.2, 0.4, 0.4], [0.4, 0.3, 0.3], [0.7, 0.3, 0]]), None),
        "heavy tails": (al.HeavyTailed([[0, 1, 2, 5], [0, 0, 1, 2], [-1, 0, 1]], 1, 12), None),
        "feedback graph": (al.FeedbackGraph(al.Gaussian([1, 0.6, 0.4, 0.2]), graph), None),
        "hypotheses": (al.Hypotheses(al.Bernoulli(table), 0), None),
        "magic arm, used": (al.MagicArm([0.6, 0.55, 0.3], [0.1, 0.2, 0.3], 0.3), None),
        "magic arm, unused": (al.MagicArm([0.9, 0.8, 0.6], [0.25, 0.35, 0.75], 0.8), None),
        "cost-aware": (al.CostAware(al.Gaussian([1, 0.6, 0.2]), 0.1), None),
        "polyhedra": (al.Bernoulli([0.7, 0.5, 0.4]), al.Polyhedra(halves, [True, False, False])),
        "own family": (
            al.CustomFamily([3, 1.5, 1], geometric_divergence, (0, math.inf), geometric_draw),
            None,
        ),
        "own pitfalls": (
            al.Gaussian([0.9, -0.5, 0.2]),
            al.CustomQuery(lambda means: means.sum() > 0, sign_rates),
        ),
    }
