"""Tasks and networks that several test files share."""

import os

import torch

import allocation as al
import learned
from learned.agent.agent import Effort
from learned.networks.explorer import Explorer
from learned.networks.plan import TrainingPlan
from tests.paths import ROOT

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
QUICK = {"rounds": 3, "episodes": 16, "batch": 8, "updates": 1, "width": 8, "q_width": 8}


class Lamps(learned.Task):
    """One of the lamps is on, and a query looks at one. The last need not be looked at."""

    def __init__(self, lamps=3):
        self.lamps = lamps

    @property
    def shape(self):
        return learned.Shape(actions=self.lamps, hypotheses=self.lamps, horizon=self.lamps)

    def draw(self, count, device):
        lit = torch.randint(self.lamps, (count,), device=device)
        return lit, lit

    def step(self, worlds, actions):
        return (worlds == actions)[:, None]


TASKS = [
    learned.BinarySearch(11),
    learned.GaussianBandit(3, horizon=5),
    learned.GaussianBandit(3, al.Subset(2), horizon=5),
    learned.BernoulliBandit(3, al.Ranking(), prior=learned.Beta(2, 3), horizon=5),
    learned.MagicArm(3, magic_sd=0.3, horizon=5),
    learned.GraphBandit(2, graph=[[0.5, 1], [1, 0]], horizon=5),
    learned.Room(2),
    learned.Digits(shift=2, rotation=10, horizon=4),
    Lamps(),
]


def name(task):
    return type(task).__name__


def plan(task, rule="icpe", **changes):
    settings = task.settings.changed(**QUICK | {"layers": 2, "heads": 2} | changes)
    return TrainingPlan(task, 0.1, None, rule, 0, settings)


def random_explorer(task, rule="icpe"):
    """Fresh networks start with constant outputs, which would pass any test of independence."""
    torch.manual_seed(0)
    explorer = Explorer(plan(task, rule)).requires_grad_(False)
    for weights in explorer.parameters():
        weights.normal_(0, 0.4)
    return explorer


def random_agent(task):
    return learned.Agent(random_explorer(task), Effort(), learned.Calibration(0.1, 0.5, 0.9, 1))


def same_weights(first, second):
    pairs = zip(*(agent.explorer.state_dict().values() for agent in (first, second)), strict=True)
    return all(torch.equal(*pair) for pair in pairs)
