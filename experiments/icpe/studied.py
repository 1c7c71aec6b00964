"""The trained bandit agents that the studies of learned explorers share."""

from typing import Any

import learned
from experiments.icpe import agents
from experiments.lab import Lab

TITLES = {
    "gaussian-5": "Gaussian",
    "bernoulli-5": "Bernoulli",
    "top-2-of-4": "Best 2 of 4",
    "star-5": "Feedback graph",
    "magic-0.5": "Magic arm",
}
STRUCTURED = "star-5", "magic-0.5"  # their designed rules run in Python, a thousand times slower


def task(name: str) -> Any:
    return learned.pretrained(name).task


def compare(
    agent: str | learned.Agent, lab: Lab, model: Any = None, **options: Any
) -> learned.Comparison:
    """With no rivals unless they are asked for. Equal sizes draw the same instances."""
    agent = learned.pretrained(agent) if isinstance(agent, str) else agent
    defaults: dict[str, Any] = {"rules": [], "seed": agents.seed(lab), "progress": False}
    return learned.compare(agent, model, **defaults | options)
