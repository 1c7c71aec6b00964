"""E[τ]/log(1/δ) → 1/Γ*, for `kkt-ids` with the default, proven stopping rule.

The ratio itself converges slowly, since the threshold adds a few nats to log(1/δ). The slope of
E[τ] against log(1/δ) is free of that constant.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import dynamics
from experiments import charts, estimates
from experiments.claims import Claim, between
from experiments.lab import Lab
from experiments.theory.five_arms import CASES, MODELS, QUERIES, FiveArms

DELTAS = (1e-1, 1e-2, 1e-5, 1e-10, 1e-20, 1e-40, 1e-80)
NATS = -np.log(DELTAS)
NEAR = DELTAS.index(1e-20)  # the slope is from here to the last


def measure(lab: Lab) -> dict[str, Any]:
    return {name: lab.step(name, times, case, lab, name) for name, case in CASES.items()}


def times(case: FiveArms, lab: Lab, name: str) -> dict[str, Any]:
    """Mean stopping times, in units of 1/Γ*."""
    runs, gamma = lab.size(400, 60), al.solve(*case).gamma
    results = [
        dynamics.simulate(*case, delta=delta, runs=runs, seed=lab.seed_for(f"{name} {delta}"))
        for delta in DELTAS
    ]
    return {
        "runs": runs,
        "capped": sum(each.capped.sum() for each in results),
        "times": [estimates.scaled(each.samples, gamma) for each in results],
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, found in data.items():
        near, far = found["times"][NEAR], found["times"][-1]
        detail = f"{found['runs']} runs at each δ, {found['capped']} capped"
        slope = estimates.scaled(estimates.difference(far, near), 1 / (NATS[-1] - NATS[NEAR]))
        yield between(f"{name}: Γ* × slope", slope, 0.9, 1.1, detail=detail)
        ratio = estimates.scaled(far, 1 / NATS[-1])
        work = f"{name}: Γ* E[τ]/log(1/δ) at δ = {DELTAS[-1]:g}"
        yield between(work, ratio, 1, 1.1, detail=detail)


def draw(data: dict[str, Any], figure: Figure) -> None:
    axes = figure.subplots(1, len(MODELS), sharey=True)
    for ax, family in zip(axes, MODELS, strict=True):
        for number, kind in enumerate(QUERIES):
            ratios = list(map(estimates.scaled, data[f"{family} {kind}"]["times"], 1 / NATS))
            charts.series(ax, NATS, ratios, number, kind)
        charts.reference(ax, 1, "the limit")
        ax.set(title=family, xscale="log", xlabel="log(1/δ)")
    axes[0].set_ylabel("Γ* E[τ] / log(1/δ)")
    axes[-1].legend()
