"""The challenger of top-two Thompson sampling, against the pitfall with the least evidence.

Redrawing until another arm leads picks arm j in proportion to the posterior probability that j is
best. That is found here by quadrature, and checked against real redraws. The simulator's `ts` is
no witness: it switches to weights in C_x once redraws become rare.

At the shares p* all the C_x tie in the limit, which is the hardest case.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import logsumexp, softmax

import allocation as al
from dynamics import Estimate, proportion
from experiments import charts, estimates
from experiments.claims import Claim, at_least, at_most
from experiments.lab import Lab

MEANS = np.array([1, 0.8, 0.7, 0.6, 0.5])
SAMPLES = np.logspace(1, 7, 13)
REDRAWS = 200_000


def measure(lab: Lab) -> dict[str, Any]:
    runs, shares = lab.size(400, 100), {"equal shares": np.full(len(MEANS), 1 / len(MEANS))}
    shares["shares p*"] = al.solve(al.Gaussian(MEANS)).p
    return {
        "runs": runs,
        "redraws": lab.step("redraws", against_redraws, lab.rng("redraws")),
        "shares": {
            name: lab.step(name, curves, p, runs, lab.rng(name)) for name, p in shares.items()
        },
    }


def challenger_law(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each arm's chance of being the best of a posterior draw in which the leader is not."""
    sd, leader = counts**-0.5, means.argmax()
    # Each arm wins at about the level where it meets the leader, or a little above it.
    meeting = (counts * means + counts[leader] * means[leader]) / (counts + counts[leader])
    grid = meeting[:, None] + sd[:, None] * np.linspace(-8, 8, 401)
    below = stats.norm.logcdf(grid[..., None], means, sd)
    others = np.where(np.eye(len(means), dtype=bool)[:, None], 0, below).sum(axis=-1)
    logs = logsumexp(others - ((grid - means[:, None]) / sd[:, None]) ** 2 / 2, axis=1)
    logs[leader] = -np.inf
    return softmax(logs)


def curves(p: np.ndarray, runs: int, rng: np.random.Generator) -> dict[str, list]:
    """For sample means drawn at each size: P(argmin), and 1 − min C/E[the challenger's C]."""
    found = np.array([[_judge(size * p, rng) for _ in range(runs)] for size in SAMPLES])
    agreement, excess = (
        [Estimate(*np.clip(estimates.mean(row), 0, 1)) for row in part]
        for part in np.moveaxis(found, -1, 0)
    )
    return {"agreement": agreement, "excess": excess}


def _judge(counts: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    means = rng.normal(MEANS, counts**-0.5)
    at = al.pitfalls(al.Gaussian(means)).evaluate(counts)
    rivals = np.where(means == means.max(), 0, at.gradients).argmax(axis=1)
    chances = challenger_law(means, counts)[rivals]
    return chances[at.values.argmin()], 1 - at.values.min() / (chances @ at.values)


def against_redraws(rng: np.random.Generator) -> Claim:
    counts = np.array([40, 30, 20, 10, 5])
    best = rng.normal(MEANS, counts**-0.5, (REDRAWS, len(MEANS))).argmax(axis=1)
    seen = np.bincount(best, minlength=len(MEANS))[1:]
    shares = [proportion(count, seen.sum()) for count in seen]
    distance = estimates.farthest(shares, challenger_law(MEANS, counts)[1:])
    detail = f"{seen.sum():,} challengers"
    return at_most("Distance of the quadrature from real redraws", distance, 0.01, detail=detail)


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    yield data["redraws"]
    detail = f"{data['runs']} data sets of {SAMPLES[-1]:,.0f} samples"
    for name, found in data["shares"].items():
        yield at_least(f"{name}: chance of the argmin", found["agreement"][-1], 0.95, "%", detail)
        yield at_most(f"{name}: excess of its C_x", found["excess"][-1], 1e-3, detail=detail)


def draw(data: dict[str, Any], figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    for number, (name, found) in enumerate(data["shares"].items()):
        charts.series(left, SAMPLES, found["agreement"], number, name)
        clear = list(takewhile(lambda point: point.low > 0, found["excess"]))
        charts.series(right, SAMPLES[: len(clear)], clear, number, name)
    charts.reference(left, 1)
    left.set(xscale="log", xlabel="samples", ylabel="P(challenger = argmin Cₓ)", ylim=(0, 1.03))
    right.set(yscale="log", xlabel="samples", ylabel="1 − min Cₓ / E[C of the challenger]")
    right.set_title("until the interval reaches 0")
    left.legend()
