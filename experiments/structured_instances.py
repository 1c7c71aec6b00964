"""Seeded random instances of every structured model, with their awkward cases."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

import allocation as al
from experiments.structured_examples import Example, geometric_divergence

FAMILIES: Any = (al.Gaussian, al.Bernoulli, al.Poisson, al.Exponential, al.GaussianUnknownSd)


def instance(kind: str, seed: int) -> tuple[al.Model, Any, dict[str, Any]]:
    """A model, a query, and options for `solve`. Some are ties, or bad input of another kind."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    model, query = KINDS[kind](rng)
    options: dict[str, Any] = {}
    if rng.random() < 0.25:
        options["costs"] = np.exp(rng.normal(size=model.actions))
    if rng.random() < 0.15 and model.arrivals is None and not getattr(model, "navigate", False):
        options["min_share"] = rng.random() / model.actions
    return model, query, options


def _size(rng: Generator, most: int = 12) -> int:
    return int(rng.integers(2, most + 1))


def _spread(rng: Generator, count: int) -> np.ndarray:
    """Numbers from 0 to 1, of which the top two are sometimes as near as 1e-4."""
    values = rng.random(count)
    if rng.random() < 0.3:
        values[values.argmin()] = values.max() * (1 - 10 ** rng.uniform(-4, -1))
    return values


def _arms(rng: Generator, shape: tuple[int, ...], families: int = 5) -> Any:
    family, means = FAMILIES[rng.integers(families)], _spread(rng, math.prod(shape)).reshape(shape)
    if family in (al.Bernoulli, al.Poisson) and rng.random() < 0.4:
        means.flat[rng.choice(means.size, 2, replace=False)] = 0, 1
    if family in (al.Gaussian, al.GaussianUnknownSd):
        return family(means, np.exp(rng.normal(size=shape[-1])) * np.ones(shape))
    return family(means)


def _query(rng: Generator, means: np.ndarray, kinds: int) -> Any:
    """The first four compare two arms, the fifth has a threshold, and the rest pool arms."""
    k, lower = int(rng.integers(1, len(means))), bool(rng.random() < 0.3)
    level, epsilon = rng.uniform(means.min(), means.max()), np.ptp(means) * rng.uniform(0.01, 0.3)
    return [
        al.BestArm(epsilon * (rng.random() < 0.3), lower_is_better=lower),
        al.BestK(k, epsilon * (rng.random() < 0.3), lower_is_better=lower),
        al.Ranking(),
        al.BeatsControl(k),
        al.Threshold(level, lower_is_better=lower),
        al.Subset(k),
        al.AllGood(epsilon or 0.1),
        al.Closest(level),
        al.AnyBelow(level),
    ][0 if rng.random() < 0.3 else rng.integers(kinds)]


def _linear(rng: Generator) -> Example:
    size = _size(rng, 8)
    arms = rng.normal(size=(size + int(rng.choice([0, 3, 20, 150])), size))
    if rng.random() < 0.5:  # sparse features make singular optima
        arms = np.vstack([np.eye(size), (arms * (rng.random(arms.shape) < 0.3)).round(1)])
    items = None if rng.random() < 0.5 else arms[rng.choice(len(arms), 2, replace=False)]
    if rng.random() < 0.3:
        items = rng.normal(size=(_size(rng), size))
    units = 10 ** rng.uniform(-3, 3, size) if rng.random() < 0.3 else np.ones(size)
    items = None if items is None else items * units
    sd = np.exp(rng.normal(size=len(arms))) if rng.random() < 0.3 else 1.0
    model = al.Linear(arms * units, rng.normal(size=size) / units, sd, items=items)
    return model, _query(rng, model.means, 5)


def _contextual(rng: Generator) -> Example:
    average, shape = rng.random() < 0.5, (int(rng.integers(1, 6)), _size(rng, 6))
    arms, frequencies = _arms(rng, shape, 3 if average else 5), rng.dirichlet(np.ones(shape[0]))
    model = al.Contextual(arms, frequencies, chosen=rng.random() < 0.3)
    if average:
        return model, al.BestOnAverage(0.1 * (rng.random() < 0.3))
    return model, _query(rng, arms.means[0], 9)


def _pairs(rng: Generator, items: int) -> Any:
    """Often all; or else a path and some others."""
    i, j = np.triu_indices(items, 1)
    kept = (j == i + 1) | (rng.random(len(i)) < (1 if rng.random() < 0.6 else 0.3))
    return np.column_stack([i, j])[kept]


def _condorcet(rng: Generator) -> Example:
    items = _size(rng)
    wins = np.triu(rng.choice([0, 0.5, 1, *rng.random(9)], (items, items)), 1)
    wins[0] = 0.5 + _spread(rng, items) / 2
    wins = np.triu(wins, 1) + np.tril(1 - wins.T, -1)
    return al.Condorcet(wins * rng.choice([1, 0.6]), pairs=_pairs(rng, items)), None


def _bradley_terry(rng: Generator) -> Example:
    items = _size(rng, 8)
    scores = _spread(rng, items) * rng.choice([0.1, 1, 5, 20])
    model = al.BradleyTerry(scores, rng.choice([0, 0, 0.01, 0.5, 3]), pairs=_pairs(rng, items))
    return model, _query(rng, scores, 4)


def _queues(rng: Generator) -> Example:
    loads = 0.01 + 0.98 * _spread(rng, _size(rng))
    service = 10 ** rng.uniform(-2, 2, len(loads))
    return al.Queues(loads * service, service), _query(rng, loads, 9)


def _transitions(rng: Generator, *shape: int) -> np.ndarray:
    """Often sparse, but a cycle through all the states is always possible."""
    weights = rng.standard_exponential(shape) * (rng.random(shape) < rng.choice([0.5, 1]))
    states = np.arange(shape[-1])
    weights[..., states, (states + 1) % shape[-1]] += 0.05
    return weights / weights.sum(axis=-1, keepdims=True)


def _chains(rng: Generator) -> Example:
    count, states = _size(rng, 4), _size(rng, 4)
    model = al.MarkovChains(_transitions(rng, count, states, states), rng.random(states))
    return model, _query(rng, model.means, 5)


def _guardrail(rng: Generator) -> Example:
    shape = (_size(rng, 4), _size(rng, 8))[rng.integers(2) :]
    return al.Guardrail(_arms(rng, shape, 4), _arms(rng, shape, 4), rng.uniform(0.05, 0.95)), None


def _bounded(rng: Generator) -> Example:
    arms, levels = _size(rng), _size(rng, 7)
    chances = rng.dirichlet(np.ones(levels), arms) * (rng.random((arms, levels)) < 0.7)
    chances[~chances.any(axis=1), rng.integers(levels)] = 1
    support = np.sort(rng.normal(size=levels)) * 10 ** rng.uniform(-3, 3)
    bounds = support[[0, -1]] + np.ptp(support) * rng.choice([0, 0, 1]) * np.array([-1, 1])
    model = al.Bounded(support, chances / chances.sum(axis=1, keepdims=True), bounds=bounds)
    return model, _query(rng, model.means, 9)


def _heavy_tailed(rng: Generator) -> Example:
    sizes, epsilon = rng.choice([1, 2, 5, 50], _size(rng, 6)), rng.choice([0.3, 0.7, 1, 2])
    samples = [rng.standard_t(3, size) + rng.normal() for size in sizes]
    moment = max(np.mean(abs(each) ** (1 + epsilon)) for each in samples)
    model = al.HeavyTailed(samples, epsilon, moment * rng.choice([1.001, 2, 20]))
    return model, _query(rng, model.means, 9)


def _feedback(rng: Generator) -> Example:
    arms = _arms(rng, (_size(rng),))
    graph = rng.choice([0, 0, 0, 1, *rng.random(2)], (_size(rng), arms.actions))
    graph[rng.integers(len(graph), size=arms.actions), range(arms.actions)] = rng.uniform(0.01, 1)
    return al.FeedbackGraph(arms, graph), _query(rng, arms.means, 9)


def _hypotheses(rng: Generator) -> Example:
    return al.Hypotheses(_arms(rng, (_size(rng, 30), _size(rng)), 4), 0), None


def _magic(rng: Generator) -> Example:
    means = _spread(rng, _size(rng))
    return al.MagicArm(means, rng.random(len(means)).round(1), rng.uniform(0.02, 0.98)), None


def _mdp(rng: Generator) -> Example:
    states, choices = _size(rng, 6), _size(rng, 4)
    transitions = _transitions(rng, choices, states, states).transpose(1, 0, 2)
    rewards, discount = rng.random((states, choices)), rng.choice([0, 0.5, 0.9, 0.99])
    return al.MDP(transitions, rewards, discount, navigate=rng.random() < 0.6), None


def _cost_aware(rng: Generator) -> Example:
    return al.CostAware(_arms(rng, (_size(rng),)), 10 ** rng.uniform(-8, 1)), None


def _polyhedra(rng: Generator) -> Example:
    arms, cells = _arms(rng, (_size(rng, 6),), 3), []
    for _ in range(_size(rng, 5)):
        matrix = rng.integers(-2, 3, (_size(rng, 5) - 1, arms.actions))
        cells.append((matrix, matrix @ rng.random(arms.actions) + rng.choice([0, 0.1])))
    return arms, al.Polyhedra([cell for cell in cells if (cell[0] @ arms.means > cell[1]).any()])


def _own_family(rng: Generator) -> Example:
    means = np.exp(rng.normal(size=_size(rng, 4)))
    return al.CustomFamily(means, geometric_divergence, (0, math.inf)), _query(rng, means, 9)


def _own_pitfalls(rng: Generator) -> Example:
    needs = rng.random((_size(rng), actions := _size(rng))) ** 3
    needs[:, 1:] *= rng.random((len(needs), actions - 1)) < 0.5

    def rates(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = 1 / (needs @ (1 / p))
        return values, needs * (values[:, None] / p) ** 2

    return al.CustomPitfalls(rates, actions), None


KINDS: dict[str, Callable[[Generator], Example]] = {
    "linear": _linear,
    "contextual": _contextual,
    "condorcet": _condorcet,
    "bradley-terry": _bradley_terry,
    "queues": _queues,
    "chains": _chains,
    "guardrail": _guardrail,
    "bounded": _bounded,
    "heavy tails": _heavy_tailed,
    "feedback": _feedback,
    "hypotheses": _hypotheses,
    "magic": _magic,
    "mdp": _mdp,
    "cost-aware": _cost_aware,
    "polyhedra": _polyhedra,
    "own family": _own_family,
    "own pitfalls": _own_pitfalls,
}
