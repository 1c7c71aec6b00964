"""The magic arm, whose mean encodes the best arm: ICPE against I-IDS, and against `kkt-ids`.

`kkt-ids` knows nothing of the code, and samples the ordinary arms.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

import allocation as al
import dynamics
import learned
from allocation import style
from dynamics import proportion
from experiments import charts, estimates
from experiments.claims import Claim, at_most, noted
from experiments.icpe import agents
from experiments.lab import Lab

RULES = {"icpe": "ICPE", "i-ids": "I-IDS"}
DELTAS, CAP = (0.9, 0.7, 0.5, 0.3, 0.1), 1000  # of kkt-ids


def measure(lab: Lab) -> dict[str, Any]:
    shelf, episodes = agents.presets("magic"), lab.size(100_000, 4000)
    rows = [
        {"name": name, "rule": agent.plan.rule, "noise": _task(agent).magic_sd}
        | lab.step(name, agents.evaluate, agent, lab, episodes)
        for name, agent in shelf.items()
    ]
    rows.sort(key=lambda row: row["noise"])
    name = next(row["name"] for row in rows if row["rule"] == "icpe")
    race = lab.step("kkt-ids", against_kkt_ids, name, shelf[name], lab, episodes)
    return {"agents": rows, "kkt-ids": race}


def against_kkt_ids(name: str, agent: learned.Agent, lab: Lab, episodes: int) -> Claim:
    """Tighten the δ of `kkt-ids` until it is as accurate, then raise our level to match it."""
    task, frontier = _task(agent), agent.frontier(episodes, seed=lab.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(agents.seed(lab))
        worlds = task.draw(lab.size(2000, 500), torch.device("cpu"))[0].numpy()
    models = [al.Gaussian(means, task.variance**0.5) for means in worlds]
    options: dict[str, Any] = {"threshold": "heuristic", "max_samples": CAP, "progress": False}
    for delta in DELTAS:
        runs = [
            dynamics.simulate(model, delta=delta, runs=1, seed=seed, workers=1, **options)
            for seed, model in enumerate(models, lab.seed_for("kkt-ids"))
        ]
        accuracy = proportion(sum(run.correct[0] for run in runs), len(runs))
        if accuracy.mean >= frontier.accuracy[frontier.levels == agent.level]:
            break
    level = frontier.levels[frontier.accuracy >= accuracy.mean][0]
    ours = agents.evaluate(agent, lab, episodes, level=level)
    times = [run.stopping_times[0] for run in runs]
    detail = (
        f"ICPE: accuracy {ours['accuracy']:.3f}, {ours['detail']}. kkt-ids at δ={delta}: accuracy "
        f"{accuracy:.3f}, {estimates.mean(times):.0f} samples, median {np.median(times):g}; "
        f"{sum(run.capped[0] for run in runs)} of {len(runs):,} runs capped"
    )
    ratio = estimates.ratio(ours["samples"], estimates.mean(times))
    return at_most(f"{name}: samples over those of kkt-ids", ratio, 0.5, "×", detail)


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for row in data["agents"]:
        yield agents.keeps_its_promise(row["name"], row)
        yield noted(f"{row['name']}: magic pulls", row["shares"][-1], "%")
    yield data["kkt-ids"]


def draw(data: dict[str, Any], figure: Figure) -> None:
    figure.set_figheight(2.3)
    samples, accuracy, pulls = figure.subplots(1, 3, sharex=True)
    for number, (rule, label) in enumerate(RULES.items()):
        rows = [row for row in data["agents"] if row["rule"] == rule]
        noise = [row["noise"] for row in rows]
        charts.series(samples, noise, [row["samples"] for row in rows], number, label)
        charts.series(accuracy, noise, [row["accuracy"] for row in rows], number, label)
        pulls.plot(noise, [row["shares"][-1] for row in rows], **style.marked(number))
    charts.reference(accuracy, 1 - data["agents"][0]["delta"], "1 − δ")
    for ax, label in (samples, "mean samples"), (accuracy, "accuracy"), (pulls, "magic share"):
        ax.set(xlabel="the magic arm's sd", ylabel=label)
    samples.set_ylim(bottom=0)
    figure.legend(*accuracy.get_legend_handles_labels(), loc="outside upper center", ncols=3)


def _task(agent: learned.Agent) -> learned.MagicArm:
    assert isinstance(agent.task, learned.MagicArm)
    return agent.task
