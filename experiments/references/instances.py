"""Seeded random problems, from everyday ones to the edge of floating point."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import allocation as al

FAMILIES = ("gaussian", "gaussian-unknown-sd", "bernoulli", "poisson", "exponential")
QUERIES = (
    "best-arm",
    "best-k",
    "subset",
    "all-good",
    "threshold",
    "closest",
    "any-below",
    "ranking",
    "beats-control",
)


class Instance(NamedTuple):
    model: Any
    query: Any
    options: dict[str, Any]


def instance(seed: int, most_arms: int = 200) -> Instance:
    """Seeds take the families and queries in turn, and draw the rest."""
    rng = np.random.default_rng(seed)
    family, kind = FAMILIES[seed % 5], QUERIES[seed // 5 % 9]
    arms = int(np.exp(rng.uniform(np.log(2), np.log(most_arms + 1))))
    while True:
        model = _model(rng, family, _positions(rng, arms))
        query = _query(rng, kind, model.means)
        try:
            query.answers(model.means)
        except al.TieError:
            continue  # there is nothing to solve
        return Instance(model, query, _options(rng, arms))


def _positions(rng: Generator, arms: int) -> np.ndarray:
    """Numbers in [0, 1]: spread out, evenly spaced, in two clusters, or with ties or near ties."""
    x = rng.random(arms)
    match rng.integers(6):
        case 0:
            x = rng.permutation(np.linspace(0, 1, arms))
        case 1:
            x = (x < rng.random()) * 0.5 + rng.random(arms) * 10 ** rng.uniform(-8, -0.4)
        case 2:
            x = np.round(x * arms) / arms
        case 3:
            order = np.argsort(-x)
            for place in {0, *rng.integers(arms - 1, size=3)}:
                x[order[place + 1]] = x[order[place]] * (1 - 10 ** rng.uniform(-9, -3))
    return x


def _model(rng: Generator, family: str, x: np.ndarray) -> Any:
    extreme = rng.random() < 0.4
    scale = 10 ** rng.uniform(-12, 12) if extreme else 1.0
    if family == "bernoulli":
        rare = x * 10 ** rng.uniform(-9, 0)
        return al.Bernoulli(x if not extreme else rare if rng.random() < 0.7 else 1 - rare)
    if family == "poisson":
        return al.Poisson(10 * x * scale)
    if family == "exponential":
        return al.Exponential(scale * 10 ** (x * rng.choice([0.1, 1, 6])))
    noise = 10 ** rng.uniform(-3, 3) if rng.random() < 0.3 else 10 ** rng.uniform(-1.3, 0.3)
    sd = noise * 10 ** (rng.uniform(-1, 1, len(x)) * rng.choice([0, 0.3, 1, 3]))
    shift = rng.choice([0, 0, -1, 1e3])
    kind = al.Gaussian if family == "gaussian" else al.GaussianUnknownSd
    return kind((x + shift) * scale, sd * scale)


def _query(rng: Generator, kind: str, means: np.ndarray) -> Any:
    spread = float(np.ptp(means)) or 1.0
    epsilon = spread * 10 ** rng.uniform(-3, 0.1)
    near = rng.choice(means) * (1 + rng.choice([-1, 1]) * 10 ** rng.uniform(-9, -1))
    threshold = near if rng.random() < 0.3 else means.min() + spread * rng.uniform(-0.2, 1.2)
    k = int(rng.integers(1, len(means)))
    order: dict[str, Any] = {"lower_is_better": rng.random() < 0.3}
    return {
        "best-arm": al.BestArm(epsilon * rng.integers(2), **order),
        "best-k": al.BestK(k, epsilon * rng.integers(2), **order),
        "subset": al.Subset(k, **order),
        "all-good": al.AllGood(epsilon, **order),
        "threshold": al.Threshold(threshold, **order),
        "closest": al.Closest(threshold),
        "any-below": al.AnyBelow(threshold),
        "ranking": al.Ranking(**order),
        "beats-control": al.BeatsControl(k, **order),
    }[kind]


def _options(rng: Generator, arms: int) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if rng.random() < 0.2:
        options["costs"] = 10 ** (rng.uniform(-1, 1, arms) * rng.choice([1, 3]))
    if rng.random() < 0.15:
        options["min_share"] = rng.choice([1e-6, 0.01, 0.3, 0.9, 1]) / arms
    if rng.random() < 0.15:
        options["objective"] = "static-budget"
    return options
