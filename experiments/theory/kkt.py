"""The KKT conditions and strong duality, on random instances of every query.

Equal shares are the control: the same residuals must show that they are not optimal. The cvxpy
model shares no solver code, and checks Γ* on the first instances of each kind.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
from allocation import style
from experiments.claims import Claim, at_least, at_most
from experiments.lab import Lab

Data = dict[str, dict[str, np.ndarray]]

FAMILIES = [al.Gaussian, al.Bernoulli, al.Poisson, al.Exponential, al.GaussianUnknownSd]
CONIC = (al.Gaussian, al.Bernoulli, al.Poisson)
QUERIES = {
    "best arm": al.BestArm(),
    "ε-best arm": al.BestArm(0.05),
    "best k": al.BestK(2),
    "subset": al.Subset(2),
    "all good": al.AllGood(0.15),
    "threshold": al.Threshold(0.5),
    "closest": al.Closest(0.5),
    "any below": al.AnyBelow(0.2),
    "ranking": al.Ranking(),
    "beats control": al.BeatsControl(),
}
RESIDUALS = ("stationarity", "slackness", "dual_feasibility")
GAP, RESIDUAL, AGREEMENT = 1e-8, 1e-6, 1e-4  # the first and last are the two solvers' tolerances


def measure(lab: Lab) -> Data:
    families, count = lab.size(FAMILIES, FAMILIES[:2]), lab.size(100, 20)
    return {
        name: lab.step(name, residuals, families, query, count, lab.rng(name))
        for name, query in QUERIES.items()
    }


def residuals(families: list[Any], query: Any, count: int, rng: np.random.Generator) -> dict:
    found: dict[str, list[float]] = {key: [] for key in ("gap", "optimum", "equal", "cvxpy")}
    for family in families:
        for number in range(count):
            arms = rng.integers(3, 13)
            means, sd = rng.uniform(0.1, 0.9, arms), rng.uniform(0.2, 1, arms)
            noisy = family in (al.Gaussian, al.GaussianUnknownSd)
            model = family(means, sd) if noisy else family(means)
            best = al.solve(model, query)
            found["gap"].append(best.gap)
            for key, p in ("optimum", best.p), ("equal", np.ones(arms)):
                check = al.check(model, query, p)
                found[key].append(max(getattr(check, name) for name in RESIDUALS))
            if family in CONIC and number < count // 10:
                other = al.solve(model, query, method="cvxpy")
                found["cvxpy"].append(abs(other.gamma / best.gamma - 1))
    return {key: np.array(values) for key, values in found.items()}


def claims(data: Data) -> Iterator[Claim]:
    for name, found in data.items():
        detail = f"the largest of {len(found['gap'])} instances"
        yield at_most(f"{name}: duality gap", found["gap"].max(), GAP, detail=detail)
        yield at_most(f"{name}: KKT residual", found["optimum"].max(), RESIDUAL, detail=detail)
    conic, equal = (np.concatenate([each[k] for each in data.values()]) for k in ("cvxpy", "equal"))
    detail = f"the largest of {len(conic)} instances"
    yield at_most("Relative distance from cvxpy's Γ*", conic.max(), AGREEMENT, detail=detail)
    detail = f"the least of {len(equal):,} instances"
    yield at_least("KKT residual of equal shares", equal.min(), RESIDUAL, detail=detail)


def draw(data: Data, figure: Figure) -> None:
    ax = figure.subplots()
    labels = {
        "gap": "duality gap",
        "optimum": "KKT residual at p*",
        "equal": "KKT residual of equal shares",
    }
    for number, (key, label) in enumerate(labels.items()):
        spans = [np.quantile(found[key].clip(1e-16), [0.5, 0, 1]) for found in data.values()]
        middle, low, high = np.transpose(spans)
        places, look = np.arange(len(data)) + 0.2 * (number - 1), style.marked(number)
        ax.vlines(places, low, high, look["color"], lw=1)
        ax.scatter(places, middle, color=look["color"], marker=look["marker"], label=label)
    ax.set_xticks(range(len(data)), [name.replace(" ", "\n") for name in data])
    ax.set(yscale="log", ylabel="median and range")
    figure.legend(loc="outside upper center", ncols=3)
