"""The share of magic pulls against the magic arm's noise: ICPE's beside the solver's.

Both are means over the same instances from the prior, each of which counts alike.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure

from experiments import charts, estimates
from experiments.claims import Claim, at_least, noted
from experiments.icpe import agents, studied
from experiments.lab import Lab

WIDTH = "single"
SIDES = "ICPE", "the solver"


def measure(lab: Lab) -> dict[str, Any]:
    names = [name for name, agent in agents.presets("magic").items() if agent.plan.rule == "icpe"]
    rows = [lab.step(name, shares, name, lab) for name in names]
    return {"rows": sorted(rows, key=lambda row: row["noise"])}


def shares(name: str, lab: Lab) -> dict[str, Any]:
    instances, runs = lab.size((500, 20), (120, 10))
    found = studied.compare(name, lab, instances=instances, runs=runs)
    return {
        "noise": studied.task(name).magic_sd,
        "ICPE": found.agent.p[:, -1],
        "the solver": found.p[:, -1],
        "size": f"{instances} instances, {runs} runs on each",
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for side in SIDES:
        for row in data["rows"]:
            work = f"{side}: magic share at sd {row['noise']}"
            yield noted(work, estimates.mean(row[side]), "%", row["size"])
        for low, high in pairwise(data["rows"]):
            work = f"{side}: its fall from sd {low['noise']} to {high['noise']}"
            yield at_least(work, estimates.mean(low[side] - high[side]), 0, "%", low["size"])


def draw(data: dict[str, Any], figure: Figure) -> None:
    ax, rows = figure.subplots(), data["rows"]
    for number, side in enumerate(SIDES):
        means = [estimates.mean(row[side]) for row in rows]
        charts.series(ax, [row["noise"] for row in rows], means, number, side)
    ax.set(xlabel="the magic arm's sd", ylabel="share of magic pulls", ylim=(-0.02, 1.02))
    ax.legend()
