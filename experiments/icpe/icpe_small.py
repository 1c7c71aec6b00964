"""Two small tasks: four Bernoulli arms, against the exact Bayesian optimum, and the room."""

from collections.abc import Iterator

import learned
from experiments.claims import Claim, at_least
from experiments.icpe import agents
from experiments.lab import Lab
from experiments.references.icpe_optima import bernoulli_optimum


def measure(lab: Lab) -> Iterator[Claim]:
    yield lab.step("bernoulli-4", against_optimum, learned.pretrained("bernoulli-4"), lab)
    room = lab.step("room", agents.evaluate, learned.pretrained("room"), lab, lab.size(None, 2000))
    yield agents.keeps_its_promise("room", room)


def against_optimum(agent: learned.Agent, lab: Lab) -> Claim:
    found = agents.evaluate(agent, lab, lab.size(100_000, 40_000))
    optimum = bernoulli_optimum(agent.task.shape.actions, agent.plan.horizon)
    detail = f"the optimum is {optimum:.4f}; {found['detail']}"
    return at_least("bernoulli-4: accuracy", found["accuracy"], optimum - 0.01, detail=detail)
