"""ICPE's error under other priors, and on the worst instance that a search finds.

Any rule with a horizon fails at a near tie, so the search keeps the answer clear: the arms in it
lead the rest by half the sd of one sample, or more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

import learned
from allocation import style
from dynamics import Estimate
from experiments import charts
from experiments.claims import Claim, at_least, noted
from experiments.icpe import agents, studied
from experiments.lab import Lab

OWN, WORST = "its own prior", "the worst instance found"
REACH = 4  # of the search, in the prior's sds from its mean


@dataclass(frozen=True)
class Cloud(learned.Prior):
    """Where the search is looking: Gaussian means within a box, with the best `k` lifted."""

    centre: torch.Tensor
    covariance: torch.Tensor
    box: tuple[float, float]
    k: int
    gap: float

    def draw(self, count: int, arms: int, device: torch.device) -> torch.Tensor:
        noise = torch.randn(count, arms).double() @ torch.linalg.cholesky(self.covariance).T
        means = (self.centre + noise).clamp(self.box[0], self.box[1] - self.gap)
        best, places = means.topk(self.k + 1)
        return means.scatter(1, places[:, :-1], best[:, :-1].maximum(best[:, -1:] + self.gap))

    @property
    def moments(self) -> tuple[float, float]:
        return float(self.centre.mean()), float(self.covariance.diag().mean().sqrt())


def measure(lab: Lab) -> dict[str, Any]:
    return {name: lab.step(name, errors, name, lab) for name in studied.TITLES}


def errors(name: str, lab: Lab) -> dict[str, Any]:
    agent, runs, found = learned.pretrained(name), lab.size(10_000, 500), {}
    task = studied.task(name)
    for label, prior in other_priors(task).items():
        right = agent.evaluate(
            runs, seed=agents.seed(lab), task=replace(task, prior=prior)
        ).accuracy
        error = Estimate(1 - right.mean, 1 - right.high, 1 - right.low)
        found[label] = {"error": error, "detail": f"{runs:,} draws from {_named(prior)}"}
    means = worst_instance(name, lab)
    error = studied.compare(agent, lab, task.model(means), runs=runs).agent.error
    found[WORST] = {"error": error, "detail": f"{runs:,} fresh runs on {means.round(2).tolist()}"}
    return {"delta": agent.plan.delta, "cases": found}


def other_priors(task: Any) -> dict[str, learned.Prior]:
    mean, sd = task.prior.moments
    others: list[learned.Prior] = [
        learned.Normal(mean, sd / 2),
        learned.Normal(mean, 2 * sd),
        learned.Normal(mean - 3 * sd, sd),
    ]
    if isinstance(task, learned.BernoulliBandit):
        others = [learned.Beta(5.5, 5.5), learned.Beta(0.5, 0.5), learned.Beta(1, 9)]
    return dict(zip([OWN, "narrower", "wider", "lower"], [task.prior, *others], strict=True))


def worst_instance(name: str, lab: Lab) -> np.ndarray:
    """The cross-entropy method: move the cloud to the quarter of its draws with the most errors."""
    task, (rounds, size, runs) = studied.task(name), lab.size((10, 60, 60), (4, 32, 20))
    mean, sd = task.prior.moments
    bernoulli = isinstance(task, learned.BernoulliBandit)
    box = (0.0, 1.0) if bernoulli else (mean - REACH * sd, mean + REACH * sd)
    apart, k = sd**2 * torch.eye(task.arms).double(), getattr(task.query, "k", 1)
    together = (REACH * sd / 2) ** 2  # at first the arms also move as one
    cloud = Cloud(torch.tensor(mean), apart + together, box, k, task.variance**0.5 / 2)
    for round_ in range(rounds):
        seed = lab.seed_for(f"{name} {round_}")
        found = studied.compare(name, lab, cloud, instances=size, runs=runs, seed=seed)
        elite = torch.tensor(found.means[np.argsort(-found.agent.errors)[: size // 4]])
        cloud = replace(cloud, centre=elite.mean(0), covariance=elite.T.cov() + apart / 100)
    return elite[0].numpy()


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, found in data.items():
        for label, case in found["cases"].items():
            work, error, detail = f"{name}: error, {label}", case["error"], case["detail"]
            if label == WORST:
                yield at_least(work, error, found["delta"], "%", detail)
            else:
                yield noted(work, error, "%", detail)


def draw(data: dict[str, Any], figure: Figure) -> None:
    ax, rows = figure.subplots(), np.arange(len(data))
    for number, label in enumerate(next(iter(data.values()))["cases"]):
        points = [found["cases"][label]["error"] for found in data.values()]
        charts.dots(ax, rows + 0.14 * (number - 2), points, number, label)
    promised = [found["delta"] for found in data.values()]
    ax.vlines(promised, rows - 0.4, rows + 0.4, style.DARK, lw=0.8, label="δ")
    ax.set_yticks(rows, [studied.TITLES[name] for name in data])
    ax.set(ylim=(len(data) - 0.5, -0.5), xlim=(0, 1), xlabel="ICPE's error")
    figure.legend(loc="outside upper center", ncols=6)


def _named(prior: Any) -> str:
    return f"{type(prior).__name__}({', '.join(f'{value:.3g}' for value in vars(prior).values())})"
