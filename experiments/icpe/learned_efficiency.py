"""ICPE's efficiency Γ(p̂)/Γ* on its own prior, as the budget grows and as δ shrinks.

Each fixed-confidence agent is cut off at a budget, or calibrated again for a larger δ. The Gaussian
task also has an agent that was trained for each budget.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import learned
from allocation import style
from experiments import charts, estimates
from experiments.claims import Claim, at_least, noted
from experiments.icpe import agents, studied
from experiments.lab import Lab

TRAINED = "gaussian-5-budget"


def measure(lab: Lab) -> dict[str, Any]:
    data = {name: lab.step(name, curves, name, lab) for name in studied.TITLES}
    shelf = sorted(agents.presets(TRAINED).values(), key=lambda agent: agent.plan.horizon)
    data["gaussian-5"]["trained"] = lab.step(
        TRAINED, lambda: [point(each.plan.horizon, each, lab, ["kkt-ids"]) for each in shelf]
    )
    return data


def curves(name: str, lab: Lab) -> dict[str, Any]:
    agent, task = learned.pretrained(name), studied.task(name)
    rivals = [] if name in studied.STRUCTURED else ["kkt-ids"]
    budgets = np.geomspace(8, agent.plan.horizon, lab.size(6, 3)).round().astype(int).tolist()
    promised = float(agent.plan.delta or 0)
    looser = promised + np.array(lab.size([0.2, 0.15, 0.1, 0.05], [0.2, 0.1]))
    stoppers = {delta: agent.calibrated(delta, lab.size(5000, 1000)) for delta in looser.tolist()}
    drawn = studied.compare(agent, lab, instances=_instances(lab), runs=1, budget=1).means
    equal = np.ones(task.shape.actions)
    return {
        "budget": [point(budget, agent, lab, rivals, budget) for budget in budgets],
        "delta": [point(x, each, lab, []) for x, each in (stoppers | {promised: agent}).items()],
        "equal": np.array([al.check(task.model(m), task.query, equal).efficiency for m in drawn]),
    }


def point(
    x: float, agent: learned.Agent, lab: Lab, rules: list[str], budget: int | None = None
) -> dict[str, Any]:
    sizes = {"instances": _instances(lab), "runs": lab.size(40, 10)}
    found = studied.compare(agent, lab, rules=rules, budget=budget, **sizes)
    size = f"{sizes['instances']} instances, {sizes['runs']} runs on each"
    return {"x": x, "size": size} | {name: rule.efficiencies for name, rule in found.rules.items()}


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    """Differences are paired by instance."""
    for name, found in data.items():
        first, *_, last = found["delta"]
        size, lead = last["size"], estimates.mean(last["icpe"] - found["equal"])
        yield noted(f"{name}: efficiency", estimates.mean(last["icpe"]), detail=size)
        yield at_least(f"{name}: lead over equal shares", lead, 0, detail=size)
        work = f"{name}: gain from δ={first['x']:.2g} to {last['x']:.2g}"
        yield at_least(work, estimates.mean(last["icpe"] - first["icpe"]), 0, detail=size)
        for kind in sorted(found.keys() & {"budget", "trained"}):
            first, *_, last = found[kind]
            how = "cut off at" if kind == "budget" else "trained for"
            work = f"{name}: gain from being {how} {last['x']} samples, not {first['x']}"
            yield at_least(work, estimates.mean(last["icpe"] - first["icpe"]), 0, detail=size)


def draw(data: dict[str, Any], figure: Figure) -> None:
    figure.set_figheight(3.3)
    grid = figure.subplots(2, len(data), sharey=True)
    for (top, bottom), (name, found) in zip(grid.T, data.items(), strict=True):
        lines = [
            (top, "budget", "icpe", 0, "ICPE"),
            (top, "budget", "kkt-ids", 1, "kkt-ids"),
            (top, "trained", "icpe", 2, "ICPE trained for the budget"),
            (bottom, "delta", "icpe", 0, "ICPE"),
        ]
        for ax, kind, rule, number, label in lines:
            if points := [each for each in found.get(kind, []) if rule in each]:
                means = [estimates.mean(each[rule]) for each in points]
                charts.series(ax, [each["x"] for each in points], means, number, label)
        for ax in top, bottom:
            ax.axhline(found["equal"].mean(), color=style.GREY, ls=":", label="equal shares")
        top.set(title=studied.TITLES[name], xlabel="budget", ylim=(0, 1))
        bottom.set(xlabel="δ")
        bottom.invert_xaxis()
    figure.supylabel("efficiency Γ(p)/Γ*", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)


def _instances(lab: Lab) -> int:
    return lab.size(200, 40)
