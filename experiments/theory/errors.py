"""How often the default rule stops on a wrong answer, for each family and query.

Each claim is the worst query's rate. At an exact tie, any stop is an error.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import dynamics
from allocation import style
from dynamics import proportion
from experiments.charts import dots
from experiments.claims import Claim, at_most
from experiments.lab import Lab

DELTA = 0.2
FAMILIES = [al.Gaussian, al.GaussianUnknownSd, al.Bernoulli, al.Poisson, al.Exponential]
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
CASES: dict[str, dict[str, Any]] = {
    "exact ties": {"max_samples": 3000},
    "near ties": {"max_samples": 3000, "nudge": 0.01},
    "chasing noise": {"max_samples": 300, "chase": True},
}
WIDTH = "single"


def measure(lab: Lab) -> dict[str, dict[str, Claim]]:
    runs = lab.size(
        {"exact ties": 600, "near ties": 600, "chasing noise": 150}, {"exact ties": 400}
    )

    def step(family: Any, case: str, **options: Any) -> Claim:
        name = f"{family.__name__}, {case}"
        return lab.step(name, worst, name, family, seed=lab.seed, **options)

    families = lab.size(FAMILIES, [al.Gaussian, al.Bernoulli])
    data = {
        case: {each.__name__: step(each, case, runs=count, **CASES[case]) for each in families}
        for case, count in runs.items()
    }
    if not lab.quick:
        early = step(al.GaussianUnknownSd, "at most 8 samples", runs=50_000, max_samples=8)
        data["at most 8 samples"] = {al.GaussianUnknownSd.__name__: early}
    return data


def claims(data: dict[str, dict[str, Claim]]) -> Iterator[Claim]:
    for families in data.values():
        yield from families.values()


def draw(data: dict[str, dict[str, Claim]], figure: Figure) -> None:
    ax, names = figure.subplots(), list(data["exact ties"])
    for number, (case, families) in enumerate(data.items()):
        rows = [names.index(name) + 0.18 * (number - (len(data) - 1) / 2) for name in families]
        dots(ax, rows, [claim.measured for claim in families.values()], number, case)
    ax.axvline(100 * DELTA, color=style.DARK, lw=0.6)
    ax.text(100 * DELTA, -0.5, " δ", va="top")
    ax.set_yticks(range(len(names)), [name.replace("Unknown", "\nUnknown") for name in names])
    ax.set(xlabel="wrong stops, for the worst query (%)", xlim=(0, 110 * DELTA))
    ax.set_ylim(len(names) - 0.5, -0.5)
    figure.legend(loc="outside upper center", ncols=2)


def worst(work: str, family: Any, nudge: float = 0.0, chase: bool = False, **options: Any) -> Claim:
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
    detail = f"{name}; {options['runs']:,} runs to {options['max_samples']:,} samples"
    return at_most(work, rates[name], DELTA, "%", detail)


def chaser(means: Any, sd: Any) -> Any:
    """A rule that knows the truth. It keeps lucky and unlucky estimates, and redraws the others."""

    def chase(state: dynamics.State, rng: np.random.Generator) -> int:
        return int((state.counts * ((state.means - means) / sd) ** 2).argmin())

    return chase
