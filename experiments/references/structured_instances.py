"""Seeded random instances of every structured model, with their awkward cases."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import allocation as al
from experiments.references.structured_examples import Example, geometric_divergence

FAMILIES: Any = (al.Gaussian, al.Bernoulli, al.Poisson, al.Exponential, al.GaussianUnknownSd)
DECADES = 5


class Draws(np.random.Generator):
    """Random numbers for one instance. If it is `wide`, its means span five orders of magnitude."""

    wide = False

    def sizes(self, shape: Any) -> Any:
        """Factors that spread some numbers out: log-uniform from 1e-5 to 1 if wide, or else 1."""
        return 10 ** self.uniform(-DECADES, 0, shape) if self.wide else np.ones(shape)


def instance(kind: str, seed: int, wide: bool = False) -> tuple[al.Model, Any, dict[str, Any]]:
    """A model, a query, and options for `solve`. Some are ties, or bad input of another kind."""
    rng = Draws(np.random.PCG64([seed, list(KINDS).index(kind)]))
    rng.wide = wide
    model, query = KINDS[kind](rng)
    options: dict[str, Any] = {}
    if rng.random() < 0.25:
        options["costs"] = np.exp(rng.normal(size=model.actions))
    if rng.random() < 0.15 and model.arrivals is None and not getattr(model, "navigate", False):
        options["min_share"] = rng.random() / model.actions
    return model, query, options


def _size(rng: Draws, most: int = 12) -> int:
    return int(rng.integers(2, most + 1))


def _spread(rng: Draws, count: int) -> np.ndarray:
    """Numbers from 0 to 1, of which the top two are sometimes as near as 1e-4."""
    values = rng.sizes(count) if rng.wide else rng.random(count)
    if rng.random() < 0.3:
        values[values.argmin()] = values.max() * (1 - 10 ** rng.uniform(-4, -1))
    return values


def _arms(rng: Draws, shape: tuple[int, ...], families: int = 5) -> Any:
    family, means = FAMILIES[rng.integers(families)], _spread(rng, math.prod(shape)).reshape(shape)
    if family in (al.Bernoulli, al.Poisson) and rng.random() < 0.4:
        means.flat[rng.choice(means.size, 2, replace=False)] = 0, 1
    if rng.wide and family is not al.Bernoulli:
        means *= 1000
    if family in (al.Gaussian, al.GaussianUnknownSd):
        return family(means, np.exp(rng.normal(size=shape[-1])) * np.ones(shape))
    return family(means)


def _query(rng: Draws, means: np.ndarray, kinds: int) -> Any:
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


def _linear(rng: Draws) -> Example:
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
    theta = rng.normal(size=size) * rng.sizes(size)
    model = al.Linear(arms * units, theta / units, sd, items=items)
    return model, _query(rng, model.means, 5)


def _contextual(rng: Draws) -> Example:
    average, shape = rng.random() < 0.5, (int(rng.integers(1, 6)), _size(rng, 6))
    arms, frequencies = _arms(rng, shape, 3 if average else 5), rng.dirichlet(np.ones(shape[0]))
    model = al.Contextual(arms, frequencies, chosen=rng.random() < 0.3)
    if average:
        return model, al.BestOnAverage(0.1 * (rng.random() < 0.3))
    return model, _query(rng, arms.means[0], 9)


def _pairs(rng: Draws, items: int) -> Any:
    """Often all; or else a path and some others."""
    i, j = np.triu_indices(items, 1)
    kept = (j == i + 1) | (rng.random(len(i)) < (1 if rng.random() < 0.6 else 0.3))
    return np.column_stack([i, j])[kept]


def _condorcet(rng: Draws) -> Example:
    items = _size(rng)
    wins = np.triu(rng.choice([0, 0.5, 1, *rng.random(9)], (items, items)), 1)
    wins[0] = 0.5 + _spread(rng, items) / 2
    wins = np.triu(wins, 1) + np.tril(1 - wins.T, -1)
    return al.Condorcet(wins * rng.choice([1, 0.6]), pairs=_pairs(rng, items)), None


def _bradley_terry(rng: Draws) -> Example:
    items = _size(rng, 8)
    scores = _spread(rng, items) * rng.choice([0.1, 1, 5, 20])
    model = al.BradleyTerry(scores, rng.choice([0, 0, 0.01, 0.5, 3]), pairs=_pairs(rng, items))
    return model, _query(rng, scores, 4)


def _queues(rng: Draws) -> Example:
    loads = (0 if rng.wide else 0.01) + 0.98 * _spread(rng, _size(rng))
    service = 10 ** rng.uniform(-2, 2, len(loads))
    return al.Queues(loads * service, service), _query(rng, loads, 9)


def _transitions(rng: Draws, *shape: int) -> np.ndarray:
    """Often sparse, but a cycle through all the states is always possible."""
    weights = rng.standard_exponential(shape) * (rng.random(shape) < rng.choice([0.5, 1]))
    states = np.arange(shape[-1])
    weights[..., states, (states + 1) % shape[-1]] += 0.05
    return weights / weights.sum(axis=-1, keepdims=True)


def _chains(rng: Draws) -> Example:
    count, states = _size(rng, 4), _size(rng, 4)
    transitions, rewards = _transitions(rng, count, states, states), rng.random(states)
    if rng.wide:  # the first state pays nothing, and is seldom left
        leaving = transitions[:, 0, 1:] * rng.sizes((count, 1))
        transitions[:, 0], rewards[0] = (
            np.column_stack([1 - leaving.sum(axis=1), leaving]).clip(0),
            0,
        )
    model = al.MarkovChains(transitions, rewards)
    return model, _query(rng, model.means, 5)


def _guardrail(rng: Draws) -> Example:
    shape = (_size(rng, 4), _size(rng, 8))[rng.integers(2) :]
    return al.Guardrail(_arms(rng, shape, 4), _arms(rng, shape, 4), rng.uniform(0.05, 0.95)), None


def _bounded(rng: Draws) -> Example:
    arms, levels = _size(rng), _size(rng, 7)
    chances = rng.dirichlet(np.ones(levels), arms) * (rng.random((arms, levels)) < 0.7)
    chances[~chances.any(axis=1), rng.integers(levels)] = 1
    if rng.wide:  # all but the lowest value are rare
        chances *= rng.sizes((arms, 1))
        chances[:, 0] += 1 - chances.sum(axis=1).clip(max=1)
    support = np.sort(rng.normal(size=levels)) * 10 ** rng.uniform(-3, 3)
    bounds = support[[0, -1]] + np.ptp(support) * rng.choice([0, 0, 1]) * np.array([-1, 1])
    model = al.Bounded(support, chances / chances.sum(axis=1, keepdims=True), bounds=bounds)
    return model, _query(rng, model.means, 9)


def _heavy_tailed(rng: Draws) -> Example:
    sizes, epsilon = rng.choice([1, 2, 5, 50], _size(rng, 6)), rng.choice([0.3, 0.7, 1, 2])
    samples = [(rng.standard_t(3, size) + rng.normal()) * rng.sizes(1) for size in sizes]
    moment = max(np.mean(abs(each) ** (1 + epsilon)) for each in samples)
    model = al.HeavyTailed(samples, epsilon, moment * rng.choice([1.001, 2, 20]))
    return model, _query(rng, model.means, 9)


def _feedback(rng: Draws) -> Example:
    arms = _arms(rng, (_size(rng),))
    graph = rng.choice([0, 0, 0, 1, *rng.random(2)], (_size(rng), arms.actions))
    graph[rng.integers(len(graph), size=arms.actions), range(arms.actions)] = rng.uniform(0.01, 1)
    return al.FeedbackGraph(arms, graph), _query(rng, arms.means, 9)


def _hypotheses(rng: Draws) -> Example:
    return al.Hypotheses(_arms(rng, (_size(rng, 30), _size(rng)), 4), 0), None


def _magic(rng: Draws) -> Example:
    means = _spread(rng, _size(rng))
    return al.MagicArm(means, rng.random(len(means)).round(1), rng.uniform(0.02, 0.98)), None


def _mdp(rng: Draws) -> Example:
    states, choices = _size(rng, 6), _size(rng, 4)
    transitions = _transitions(rng, choices, states, states).transpose(1, 0, 2)
    rewards, discount = rng.random((states, choices)), rng.choice([0, 0.5, 0.9, 0.99])
    rewards *= rng.sizes(rewards.shape)
    return al.MDP(transitions, rewards, discount, navigate=rng.random() < 0.6), None


def _cost_aware(rng: Draws) -> Example:
    return al.CostAware(_arms(rng, (_size(rng),)), 10 ** rng.uniform(-8, 1)), None


def _polyhedra(rng: Draws) -> Example:
    arms, cells = _arms(rng, (_size(rng, 6),), 3), []
    for _ in range(_size(rng, 5)):
        matrix = rng.integers(-2, 3, (_size(rng, 5) - 1, arms.actions))
        inside = rng.random(arms.actions) * rng.sizes(arms.actions)
        inside *= arms.means.max() if rng.wide else 1
        cells.append((matrix, matrix @ inside + rng.choice([0, 0.1])))
    return arms, al.Polyhedra([cell for cell in cells if (cell[0] @ arms.means > cell[1]).any()])


def _own_family(rng: Draws) -> Example:
    means, divergence = np.exp(rng.normal(size=_size(rng, 4))), geometric_divergence
    if rng.wide:
        means = rng.sizes(len(means)) * 10 ** rng.uniform(2, 6)
        divergence = _plain_geometric if rng.random() < 0.5 else divergence
    return al.CustomFamily(means, divergence, (0, math.inf)), _query(rng, means, 9)


def _plain_geometric(mean: float, other: float) -> float:
    """As the manual writes it. Its two terms nearly cancel at large means."""
    return mean * math.log(mean / other) - (1 + mean) * math.log((1 + mean) / (1 + other))


def _needs(rng: Draws) -> np.ndarray:
    needs = rng.random((_size(rng), actions := _size(rng))) ** 3
    needs[:, 1:] *= rng.random((len(needs), actions - 1)) < 0.5
    return needs * rng.sizes(actions)


def _harmonic(needs: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = 1 / (needs @ (1 / p))
    return values, needs * (values[:, None] / p) ** 2


def _own_pitfalls(rng: Draws) -> Example:
    needs = _needs(rng)
    return al.CustomPitfalls(partial(_harmonic, needs), needs.shape[1]), None


def _least(needs: np.ndarray, planes: np.ndarray, groups: int, p: np.ndarray) -> Any:
    """Each pitfall is the least of every so many of some curved pieces and some flat ones."""
    curved = _harmonic(needs, p)
    values, gradients = np.append(curved[0], planes @ p), np.vstack([curved[1], planes])
    lowest = [x + groups * values[x::groups].argmin() for x in range(groups)]
    return values[lowest], gradients[lowest]


def _kinks(rng: Draws) -> Example:
    needs = _needs(rng)
    planes = np.diag(1 / needs.max(axis=0).clip(1e-6)) * rng.uniform(0.1, 1)
    needs, planes = [(needs, planes), (needs[:0], planes), (needs, planes[:0])][rng.integers(3)]
    groups = int(rng.integers(1, 1 + (len(needs) + len(planes)) // 2))
    return al.CustomPitfalls(partial(_least, needs, planes, groups), needs.shape[1]), None


KINDS: dict[str, Callable[[Draws], Example]] = {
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
    "kinks": _kinks,
}
