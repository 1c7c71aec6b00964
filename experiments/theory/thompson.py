"""How fast each rule's evidence grows: −log of the posterior probability of a wrong answer.

Thompson sampling tries a rival about as often as the leader may be wrong, and a rival's evidence is
linear in its count. So that chance falls like 1/t, and the evidence gains 1 for each unit of log t.
Top-two sampling gains the rate of its flow's rest point at every sample, and IDS gains Γ*.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import dynamics
from allocation import style
from experiments import charts, estimates
from experiments.claims import Claim, between
from experiments.lab import Lab

MODEL = al.Gaussian([1] + [0] * 9)
RULES = {"thompson": "Thompson", "ttts": "top-two, β = ½", "ts-ids": "top-two with IDS"}
DECADES = 2  # growth is measured over the last so many


def measure(lab: Lab) -> dict[str, Any]:
    last, runs = lab.size((6, 30), (5, 40))
    t = np.logspace(2, last, 2 * last - 3).round()  # two times in each decade
    gamma = al.solve(MODEL).gamma
    rates = {"ttts": gamma * dynamics.flow(MODEL, kind="top-two").rest.efficiency, "ts-ids": gamma}
    found = {rule: lab.step(rule, evidence, rule, t, runs, lab.seed_for(rule)) for rule in RULES}
    return {"t": t, "rates": rates, "evidence": found}


def evidence(rule: str, t: np.ndarray, runs: int, seed: int) -> np.ndarray:
    path = dynamics.simulate(
        MODEL, rule=rule, budget=int(t[-1]), record=t, posterior=True, runs=runs, seed=seed
    ).path
    assert path is not None
    assert path.log_posterior_error is not None
    return -path.log_posterior_error


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    start, end = data["t"][ends := [-1 - 2 * DECADES, -1]]
    for rule, paths in data["evidence"].items():
        gain = estimates.mean(np.diff(paths[:, ends])[:, 0])
        detail = f"{len(paths)} runs, from {start:,.0f} to {end:,.0f} samples"
        if rate := data["rates"].get(rule):
            share = estimates.scaled(gain, 1 / (rate * (end - start)))
            work = f"{RULES[rule]}: gain for each sample, over {rate:.4g}"
            yield between(work, share, 0.9, 1.1, detail=detail)
        else:
            slope = estimates.scaled(gain, 1 / np.log(end / start))
            yield between(
                f"{RULES[rule]}: gain for each unit of log t", slope, 0.8, 1.2, "", detail
            )


def draw(data: dict[str, Any], figure: Figure) -> None:
    (left, right), t = figure.subplots(1, 2), data["t"]
    means = {rule: list(map(estimates.mean, paths.T)) for rule, paths in data["evidence"].items()}
    for number, (rule, label) in enumerate(RULES.items()):
        charts.series(left, t, means[rule], number, label)
    left.plot(t, data["rates"]["ts-ids"] * t, "-", color=style.DARK, lw=0.6, label="Γ* t")
    left.set(yscale="log", ylabel="−log P(wrong | data)")

    charts.series(right, t, means["thompson"], 0, RULES["thompson"])
    slope_one = means["thompson"][-1].mean + np.log(t / t[-1])
    right.plot(t, slope_one, "-", color=style.DARK, lw=0.6, label="log t + constant")
    right.set_ylabel("the same, on a linear scale")
    for ax in left, right:
        ax.set(xscale="log", xlabel="samples t")
        ax.legend()
