"""Information-directed selection against a fixed share β for the leader, and against greed.

For the best arm some β is optimal, but it depends on the instance. For the best k each pair may
need a β of its own, and then none is. Greedy selection has a rest point below Γ*.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import dynamics
from allocation import style
from dynamics import Estimate
from experiments import estimates
from experiments.claims import Claim, at_least, at_most, between
from experiments.lab import Lab

INSTANCES = {
    "ten arms": (al.Gaussian([1] + [0] * 9, 0.25), al.BestArm()),
    "a noisy leader": (al.Gaussian([1, 0, 0], [1, 0.2, 0.2]), al.BestArm()),
    "best two of four": (al.Gaussian([2, 1, 0, -1], [2, 0.2, 0.2, 2]), al.BestK(2)),
}
BETAS = np.arange(1, 20) / 20


def measure(lab: Lab) -> dict[str, Any]:
    return {name: lab.step(name, compare, name, lab) for name in INSTANCES}


def compare(name: str, lab: Lab) -> dict[str, Any]:
    """Each rule's efficiency Γ(p)/Γ* at the end of its runs, and at its flow's rest point."""
    (model, query), budget, runs = INSTANCES[name], 200_000, lab.size(30, 8)

    def sampled(selection: str) -> Estimate:
        rule, seed = f"kkt-{selection}", lab.seed_for(f"{name} {selection}")
        result = dynamics.simulate(model, query, rule, budget=budget, runs=runs, seed=seed)
        return estimates.mean([al.check(model, query, p).efficiency for p in result.counts])

    def at_rest(kind: str, beta: float | None = None) -> float:
        return dynamics.flow(model, query, kind, beta=beta).rest.efficiency

    return {
        "size": f"{runs} runs of {budget:,} samples",
        "ids": sampled("ids"),
        "greedy": sampled("greedy"),
        "fixed": [sampled(f"{beta:g}") for beta in BETAS],
        "greedy flow": at_rest("greedy"),
        "fixed flow": [at_rest("top-two", beta) for beta in BETAS],
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, found in data.items():
        yield at_least(f"{name}: efficiency of IDS", found["ids"], 0.95, detail=found["size"])

    # Picking the best β after the fact favours β.
    worst_cases = list(map(min, *(found["fixed"] for found in data.values())))
    ids = min(found["ids"] for found in data.values())
    yield _lead("At its worst instance", ids, worst_cases)
    found = data["best two of four"]
    yield _lead("best two of four", found["ids"], found["fixed"])

    found = data["ten arms"]
    yield between("ten arms: rest point of greedy", found["greedy flow"], 0.799, 0.801, "", "4/5")
    yield at_most("ten arms: efficiency of greedy", found["greedy"], 0.81, detail=found["size"])


def _lead(where: str, ids: Estimate, fixed: list[Estimate]) -> Claim:
    best = max(fixed)
    detail = f"{ids.mean:.3f} against {best.mean:.3f}, at β = {BETAS[fixed.index(best)]:g}"
    lead = estimates.difference(ids, best)
    return at_least(f"{where}: lead of IDS over the best β", lead, 0, detail=detail)


def draw(data: dict[str, Any], figure: Figure) -> None:
    axes = figure.subplots(1, len(data), sharey=True)
    for ax, (name, found) in zip(axes, data.items(), strict=True):
        means, low, high = np.transpose(found["fixed"])
        ax.errorbar(BETAS, means, (means - low, high - means), fmt="o", ms=3, label="fixed β")
        ax.plot(
            BETAS,
            found["fixed flow"],
            "-",
            color=style.DARK,
            lw=0.6,
            label="rest point of the flow with fixed β",
        )
        for number, (rule, label) in enumerate({"ids": "IDS", "greedy": "greedy"}.items(), 1):
            ax.axhline(found[rule].mean, label=label, **style.line(number))
            ax.axhspan(*found[rule][1:], color=style.COLOURS[number], alpha=0.2, lw=0)
        ax.set(title=name, xlabel="the leader's share β", xlim=(0, 1), ylim=(0, 1.03))
    axes[0].set_ylabel("efficiency Γ(p)/Γ*")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
