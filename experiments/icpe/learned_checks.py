"""Live agents whose observations are distorted: how often do they hold back, or stop wrongly?"""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import learned
from dynamics import proportion
from experiments.claims import Claim, at_most, noted
from experiments.lab import Lab

Distortion = Callable[[Tensor], Tensor]

OWN = "gaussian-5", "gaussian-5-budget-64", "bernoulli-5", "star-5", "magic-0.1", "digits"
DISTORTED: dict[str, dict[str, Distortion]] = {
    "gaussian-5": {
        "plus 10": lambda x: x + 10,
        "plus 3": lambda x: x + 3,
        "plus 2": lambda x: x + 2,
        "times 10": lambda x: x * 10,
        "times 0.1": lambda x: x / 10,
        "3 times the noise": lambda x: x + 2**0.5 * torch.randn_like(x),
    },
    "bernoulli-5": {"rates times 0.03": lambda x: x * (torch.rand_like(x) < 0.03)},
    "magic-0.1": {"plus 3": lambda x: x + 3},
    "digits": {"negative": lambda x: 1 - x, "noise": torch.rand_like},
}


class Counts(NamedTuple):
    objected: int  # at any time
    right: int  # stopped, with a right answer
    wrong: int


def measure(lab: Lab) -> Iterator[Claim]:
    for name in OWN:
        yield lab.step(name, own_prior, name, lab.size(5000, 200), lab.seed)
    for name, distortions in DISTORTED.items():
        for how in distortions:
            yield lab.step(f"{name}, {how}", distorted, name, how, lab.size(200, 10), lab.seed)


def own_prior(name: str, runs: int, seed: int) -> Claim:
    rate = learned.pretrained(name).objection_rate(runs, seed=seed)
    return at_most(f"{name}: objects", rate, 0.01, "%", f"{runs} episodes")


def distorted(name: str, how: str, runs: int, seed: int) -> Claim:
    counts = run_live(learned.pretrained(name), DISTORTED[name][how], runs, seed)
    detail = f"objects in {counts.objected} of {runs}"
    return noted(f"{name}, {how}: wrong stops", proportion(counts.wrong, runs), "%", detail)


def run_live(agent: learned.Agent, distort: Distortion, runs: int, seed: int) -> Counts:
    """Ask and tell in worlds from the agent's own prior, until it is done or out of queries."""
    task, objected, right, wrong = agent.task.split("test"), 0, 0, 0
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(np.random.SeedSequence([seed, *b"live"]).generate_state(1, "u8").item())
        for _ in range(runs):
            (world, truth), live, ever = task.draw(1, torch.device("cpu")), agent.start(), False
            while not live.done and live.samples < agent.plan.horizon:
                action = live.ask()
                seen = task.step(world, torch.tensor([action]))[0].double()
                live.tell(action, distort(seen).numpy())
                ever = ever or live.objection is not None
            objected += ever
            if live.done:
                is_right = live.answer == task.answer(int(truth))
                right, wrong = right + is_right, wrong + (not is_right)
    return Counts(objected, right, wrong)
