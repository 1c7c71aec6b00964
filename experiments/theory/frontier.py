"""The frontier between an experiment's length and its regret (Qin and Russo 2024).

Its two ends have closed forms on these arms. Random allocations try to beat it, and `kkt-ids`,
which prices samples at its own estimates, tries to reach it.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import dynamics
from allocation import plots, style
from experiments import estimates
from experiments.claims import Claim, at_least, between
from experiments.lab import Lab

MEANS = np.array([2.0, 0, 0, 0, 0])
ARMS, GAPS = al.Gaussian(MEANS), MEANS.max() - MEANS
LAI_ROBBINS = (2 / GAPS[1:]).sum()
SHORTEST = 2 * (1 + math.sqrt(len(MEANS) - 1)) ** 2 / GAPS[1] ** 2
COSTS, DELTA = (0.05, 0.4, 10.0), 1e-100
WIDTH = "single"


def measure(lab: Lab) -> dict[str, Any]:
    runs = lab.size(150, 25)
    return {
        "frontier": lab.step("frontier", lambda: asdict(al.frontier(ARMS))),
        "random": lab.step("random", random_allocations, lab.rng("random")),
        "runs": [lab.step(f"c={c}", sampled, c, runs, lab.seed_for(f"{c}")) for c in COSTS],
    }


def random_allocations(rng: np.random.Generator) -> np.ndarray:
    """Lengths and regrets. The leader's share is uniform, and the rest are near to level."""
    rivals = rng.dirichlet(np.full(len(MEANS) - 1, 30), 1000)
    leader, pitfalls = rng.random((len(rivals), 1)), al.pitfalls(ARMS)
    shares = np.hstack([leader, (1 - leader) * rivals])
    length = 1 / np.array([pitfalls.rate(p) for p in shares])
    return np.array([length, length * (shares @ GAPS)])


def sampled(cost: float, runs: int, seed: int) -> dict[str, Any]:
    model = al.CostAware(ARMS, cost)
    result = dynamics.simulate(model, delta=DELTA, runs=runs, seed=seed)
    counts = result.counts / -math.log(DELTA)
    return {
        "size": f"{runs} runs at δ = {DELTA:g}, {result.capped.sum()} capped",
        "length": estimates.mean(counts.sum(axis=1)),
        "regret": estimates.mean(counts @ GAPS),
        "total": estimates.mean(counts @ model.costs * al.solve(model).gamma),
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    best, (length, regret) = al.Frontier(**data["frontier"]), data["random"]
    yield between("Regret as c → 0, over Lai and Robbins's", best.regret[0] / LAI_ROBBINS, 1, 1.01)
    yield between("Length as c → ∞, over 1/Γ*", best.length[-1] / SHORTEST, 1, 1.01)
    prices = best.fixed_costs[:, None]
    totals = (prices * length + regret).min(axis=1) / (best.fixed_costs * best.length + best.regret)
    detail = f"the least of {len(length):,} allocations at {len(prices)} prices"
    yield at_least("A random allocation's cost, over the frontier's", totals.min(), 1, "", detail)
    for cost, found in zip(COSTS, data["runs"], strict=True):
        work = f"kkt-ids at c = {cost:g}: cost over the frontier's"
        yield between(work, found["total"], 1, 1.15, detail=found["size"])


def draw(data: dict[str, Any], figure: Figure) -> None:
    figure.set_figheight(2.9)
    ax = plots.plot_frontier(al.Frontier(**data["frontier"]), ax=figure.subplots())
    ax.plot(*data["random"], ".", color=style.FAINT, ms=2, zorder=0, label="random shares")
    length, regret = (
        np.array([run[key] for run in data["runs"]]).T for key in ("length", "regret")
    )
    errors = regret[2] - regret[0], length[2] - length[0]
    ax.errorbar(length[0], regret[0], *errors, "^", color=style.COLOURS[2], label="kkt-ids")
    ax.set(xlim=(0.85 * SHORTEST, 12 * SHORTEST), ylim=(0.9 * LAI_ROBBINS, 2 * LAI_ROBBINS))
    ax.set_xticks([5, 10, 20, 50])
    ax.set(xlabel="samples / log(1/δ)", ylabel="regret / log(1/δ)")
    plots.legend_above(ax)
