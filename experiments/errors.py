"""How often the default rule stops on a wrong answer, for each family and query.

Each claim is the worst query's rate. At an exact tie, any stop is an error.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import allocation as al
import dynamics
from dynamics.simulation import proportion
from experiments.claims import Claim, at_most

DELTA = 0.2
FAMILIES = al.Gaussian, al.GaussianUnknownSd, al.Bernoulli, al.Poisson, al.Exponential
SD = np.array([0.5, 0.05, 1.0])
TIES = [
    (al.BestArm(), [0.5, 0.5]),
    (al.BestArm(), [0.5, 0.5, 0.5]),
    (al.BestArm(0.125), [0.5, 0.625, 0.5]),
    (al.BestK(2), [0.9, 0.5, 0.5]),
    (al.Subset(1), [0.5, 0.5]),
    (al.Subset(2), [0.5, 0.5, 0.5]),
    (al.AllGood(0.25), [0.75, 0.5]),
    (al.Threshold(0.5), [0.5]),
    (al.AnyBelow(0.5), [0.5, 0.5, 0.5]),
    (al.Closest(0.5), [0.25, 0.75]),
    (al.Ranking(), [0.9, 0.5, 0.5]),
    (al.BeatsControl(), [0.5, 0.5, 0.1]),
]


def run() -> Iterator[Claim]:
    for family in FAMILIES:
        yield worst(family, "exact ties", 0, runs=2000, max_samples=3000)
        yield worst(family, "near ties", 0.01, runs=2000, max_samples=3000)
        yield worst(family, "ties, chasing noise", 0, chase=True, runs=300, max_samples=300)
    yield worst(al.GaussianUnknownSd, "ties, at most 8 samples", 0, runs=100_000, max_samples=8)


def worst(family: Any, case: str, nudge: float, chase: bool = False, **options: Any) -> Claim:
    rates = {}
    for query, tied in TIES:
        means = np.add(tied, nudge * np.arange(1, len(tied) + 1))
        noisy = family in (al.Gaussian, al.GaussianUnknownSd)
        model = family(means, SD[: len(means)]) if noisy else family(means)
        rule = chaser(means, SD[: len(means)] if noisy else 1) if chase else "kkt-ids"
        result = dynamics.simulate(model, query, rule, delta=DELTA, allow_ties=True, **options)
        errors = int((~result.correct & ~result.capped).sum())
        rates[f"{type(query).__name__} on {tied}"] = proportion(errors, options["runs"])
    name = max(rates, key=rates.__getitem__)
    detail = f"{rates[name]:.2%} for {name}; {options['runs']:,} runs"
    return at_most(f"{family.__name__}, {case}", 100 * rates[name].mean, 100 * DELTA, "%", detail)


def chaser(means: Any, sd: Any) -> Any:
    """A rule that knows the truth. It keeps lucky and unlucky estimates, and redraws the others."""

    def chase(state: dynamics.State, rng: np.random.Generator) -> int:
        return int((state.counts * ((state.means - means) / sd) ** 2).argmin())

    return chase
