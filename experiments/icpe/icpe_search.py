"""Binary search: every target is played, so the figures are exact and need no interval.

The published means are from sampled targets, which is how some come to be below the optimum.
"""

import math
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

import learned
from allocation import style
from experiments.claims import Claim, at_least, at_most
from experiments.icpe import agents
from experiments.lab import Lab
from experiments.references.icpe_optima import search_every_target, search_optimum

PUBLISHED = {8: 2.13, 16: 2.93, 32: 3.71, 64: 4.50, 128: 5.49, 256: 6.61}
WIDTH = "single"


def measure(lab: Lab) -> list[dict[str, Any]]:
    found = [lab.step(name, play, agent) for name, agent in agents.presets("binary-search").items()]
    return sorted(found, key=lambda each: len(each["found"]))


def play(agent: learned.Agent) -> dict[str, Any]:
    found, queries = search_every_target(agent)
    optimum = search_optimum(len(found))
    return {"found": found, "queries": queries, "optimum": optimum, "note": agents.trained(agent)}


def claims(data: list[dict[str, Any]]) -> Iterator[Claim]:
    for each in data:
        size, queries, optimum = len(each["found"]), each["queries"], each["optimum"]
        yield at_least(f"K={size}: targets found", each["found"].mean(), 1, "%", each["note"])
        yield at_most(f"K={size}: most queries", queries.max(), math.ceil(math.log2(size)))
        detail = f"{queries.mean():.3f} against {optimum:.3f}; published {PUBLISHED.get(size, '–')}"
        excess = queries.mean() / optimum - 1
        yield at_most(f"K={size}: excess over the optimum", excess, 0.03, "%", detail)


def draw(data: list[dict[str, Any]], figure: Figure) -> None:
    ax, sizes = figure.subplots(), [len(each["found"]) for each in data]
    ax.plot(sizes, [each["queries"].max() for each in data], label="ours, most", **style.marked(2))
    ax.plot(sizes, [each["queries"].mean() for each in data], label="ours, mean", **style.marked(0))
    optima = [each["optimum"] for each in data]
    ax.plot(sizes, optima, "-", color=style.DARK, lw=0.6, label="least possible mean")
    theirs = list(PUBLISHED), list(PUBLISHED.values())
    ax.plot(*theirs, "s", color=style.ACCENT, mfc="none", ms=5, label="published mean")
    ax.set(xscale="log", xlabel="targets K", ylabel="queries")
    ax.set_xticks(sizes, map(str, sizes))
    ax.minorticks_off()
    ax.legend()
