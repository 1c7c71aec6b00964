"""ICPE's mean shares on one instance, with stopping turned off, beside the `ids` flow.

The flow starts from equal shares at the end of the first round, and its time is log(samples).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import rel_entr

import dynamics
from allocation import style
from experiments import charts, estimates
from experiments.claims import Claim, at_most, noted
from experiments.icpe import studied
from experiments.lab import Lab

MEANS = {
    "gaussian-5": [1.0, 0.7, 0.5, 0.0, -1.0],
    "bernoulli-5": [0.8, 0.65, 0.5, 0.35, 0.2],
    "top-2-of-4": [1.0, 0.3, 0.0, -1.0],
    "star-5": [0.0, 1.0, 0.7, 0.5, -1.0],
    "magic-0.5": [3.0, 4.2, 2.0, 3.9, 1.5],
}


def measure(lab: Lab) -> dict[str, Any]:
    return {name: lab.step(name, follow, name, lab) for name in MEANS}


def follow(name: str, lab: Lab) -> dict[str, Any]:
    task, (batches, runs) = studied.task(name), lab.size((8, 250), (4, 50))
    model, first = task.model(MEANS[name]), task.shape.actions
    times = np.geomspace(first, task.horizon, lab.size(10, 4)).round().astype(int)
    found = [studied.compare(name, lab, [model] * batches, runs=runs, budget=t) for t in times]
    stopped = studied.compare(name, lab, model, runs=batches * runs).agent
    shares, optimum = np.array([each.agent.p for each in found]), found[0].p[0]
    flow, fine = dynamics.flow(model, task.query), np.geomspace(first, task.horizon, 60)
    flowed = np.array([np.interp(np.log(fine / first), flow.t, share) for share in flow.p.T]).T
    return {
        "times": times,
        "shares": shares.mean(axis=1),
        "divergence": [estimates.mean(each) for each in rel_entr(optimum, shares).sum(-1)],
        "optimum": optimum,
        "flow": {"times": fine, "shares": flowed, "divergence": rel_entr(optimum, flowed).sum(-1)},
        "efficiency": found[-1].agent.efficiency,
        "stopped": {"efficiency": stopped.efficiency, "samples": stopped.samples},
        "size": f"{batches} batches of {runs} runs, at {task.horizon} samples",
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, found in data.items():
        start, *_, end = found["flow"]["divergence"]
        detail = f"{found['size']}; the flow goes from {start:.3f} at equal shares to {end:.3f}"
        work = f"{name}: KL(p*‖p) ends below that of equal shares"
        yield at_most(work, found["divergence"][-1], start, detail=detail)
        yield noted(f"{name}: efficiency at the horizon", found["efficiency"])
        efficiency, samples = found["stopped"].values()
        yield noted(
            f"{name}: efficiency at its own stop", efficiency, detail=f"{samples:.1f} samples"
        )


def draw(data: dict[str, Any], figure: Figure) -> None:
    figure.set_figheight(3.4)
    grid = figure.subplots(2, len(data), sharex="col", sharey="row")
    for (top, bottom), (name, found) in zip(grid.T, data.items(), strict=True):
        flow, times = found["flow"], found["times"]
        for arm, share in enumerate(found["optimum"]):
            look = style.marked(arm) | {"linestyle": "-", "lw": 0.8, "markersize": 2.5}
            top.plot(times, found["shares"][:, arm], **look)
            top.plot(flow["times"], flow["shares"][:, arm], "--", color=look["color"], lw=0.8)
            top.plot(1.25 * times[-1], share, **look | {"mfc": "white", "markersize": 4})
        charts.series(bottom, times, found["divergence"], 5, "ICPE")
        bottom.lines[-1].set_linestyle("-")
        bottom.plot(flow["times"], flow["divergence"], "--", color=style.DARK, lw=0.8)
        for ax in top, bottom:
            ax.axvline(found["stopped"]["samples"].mean, color=style.GREY, ls=":", lw=0.8)
        top.set(title=studied.TITLES[name], xscale="log")
        bottom.set_xticks([5, 10, 20, 40], ["5", "10", "20", "40"])
        bottom.set(xlabel="samples")
        bottom.minorticks_off()
    grid[0, 0].set(ylabel="each action's share")
    grid[1, 0].set(ylabel="KL(p*‖p)", ylim=(0, None))
    keys: dict[str, Any] = {
        "ICPE's mean": {"linestyle": "-", "marker": "o"},
        "the ids flow": {"linestyle": "--"},
        "ICPE's mean stop": {"linestyle": ":"},
        "p*": {"linestyle": "none", "marker": "o", "mfc": "white"},
    }
    handles = [Line2D([], [], color=style.DARK, label=key, **look) for key, look in keys.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
