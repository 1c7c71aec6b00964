"""The hybrid, beside ICPE alone and beside `kkt-ids` under the same proven stopping rule."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import dynamics
import learned
from allocation import style
from experiments import charts, estimates
from experiments.claims import Claim, at_least, at_most, noted
from experiments.icpe import studied
from experiments.lab import Lab

CASES = {
    "Gaussian, typical": ("gaussian-5", [1.2, 0.4, 0.0, -0.5, -1.1]),
    "Gaussian, easy": ("gaussian-5", [2.0, 0.3, 0.0, -0.5, -1.1]),
    "Gaussian, a near tie": ("gaussian-5", [0.9, 1.0, 0.0, -0.5, -1.1]),
    "Gaussian, far above the prior": ("gaussian-5", [5.0, 5.0, 5.0, 5.0, 5.5]),
    "Gaussian, far below the prior": ("gaussian-5", [-4.5, -5.0, -5.0, -5.0, -5.0]),
    "Bernoulli, rare successes": ("bernoulli-5", [0.02, 0.02, 0.02, 0.02, 0.08]),
    "Best 2 of 4, far above": ("top-2-of-4", [5.0, 5.0, 5.5, 5.5]),
    "Feedback graph, typical": ("star-5", [0.0, 1.2, 0.4, -0.5, -1.1]),
    "Magic arm, typical": ("magic-0.3", [3.0, 4.2, 2.0, 3.7, 1.5]),
    "Magic arm, far above": ("magic-0.3", [8.0, 9.0, 7.0, 7.0, 7.0]),
}
FOOLING = "Gaussian, far above the prior"
RULES = "ICPE alone", "hybrid", "kkt-ids"


def measure(lab: Lab) -> dict[str, Any]:
    return {case: lab.step(case, race, case, lab) for case in CASES}


def race(case: str, lab: Lab) -> dict[str, Any]:
    name, means = CASES[case]
    agent, task = learned.pretrained(name), studied.task(name)
    model, delta = task.model(means), float(agent.plan.delta or 0)
    runs = lab.size(300, 40) if name.startswith(("star", "magic")) else lab.size(4000, 400)
    seeds = [lab.seed_for(f"{case} {rule}") for rule in RULES]
    alone = studied.compare(agent, lab, model, runs=runs, seed=seeds[0]).agent
    proven = [
        learned.Hybrid(agent, delta).simulate(model, runs=runs, seed=seeds[1]),
        dynamics.simulate(model, task.query, delta=delta, runs=runs, seed=seeds[2], progress=False),
    ]
    capped = sum(int(each.capped.sum()) for each in proven)
    return {
        "delta": delta,
        "error": [alone.error, *(each.error for each in proven)],
        "samples": [alone.samples, *(each.samples for each in proven)],
        "detail": f"{name} on {means}; {runs:,} runs of each rule, {capped} capped",
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for case, found in data.items():
        delta, detail, errors = found["delta"], found["detail"], found["error"]
        alone, hybrid, designed = found["samples"]
        yield at_most(f"{case}: the hybrid's error", errors[1], delta, "%", detail)
        work = f"{case}: the error of ICPE alone"
        yield (
            at_least(work, errors[0], delta, "%")
            if case == FOOLING
            else noted(work, errors[0], "%")
        )
        for other, samples in ("kkt-ids", designed), ("ICPE alone", alone):
            work = f"{case}: its samples over those of {other}"
            yield noted(
                work, estimates.ratio(hybrid, samples), "×", f"{hybrid:.0f} against {samples:.1f}"
            )


def draw(data: dict[str, Any], figure: Figure) -> None:
    figure.set_figheight(3)
    axes, rows = figure.subplots(1, 2, sharey=True), np.arange(len(data))
    for ax, kind in zip(axes, ["error", "samples"], strict=True):
        for number, rule in enumerate(RULES):
            points = [found[kind][number] for found in data.values()]
            charts.dots(ax, rows + 0.22 * (number - 1), points, number, rule)
    promised = [found["delta"] for found in data.values()]
    axes[0].vlines(promised, rows - 0.4, rows + 0.4, style.DARK, lw=0.8, label="δ")
    axes[0].set_yticks(rows, list(data))
    axes[0].set(xlabel="error", ylim=(len(data) - 0.5, -0.5))
    axes[1].set(xlabel="mean samples", xscale="log")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
