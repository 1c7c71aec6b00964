"""The trained agents that come with `learned`, on fresh episodes."""

from typing import Any

import learned
from experiments.claims import Claim, at_least
from experiments.lab import Lab


def presets(prefix: str) -> dict[str, learned.Agent]:
    return {name: learned.pretrained(name) for name in learned.presets() if name.startswith(prefix)}


def seed(lab: Lab) -> int:
    """The presets were trained with seed 0."""
    return lab.seed + 1


def evaluate(
    agent: learned.Agent, lab: Lab, episodes: int | None, **options: Any
) -> dict[str, Any]:
    result = agent.evaluate(episodes, seed=seed(lab), **options)
    return {
        "delta": agent.plan.delta,
        "accuracy": result.accuracy,
        "samples": result.samples,
        "shares": result.counts.sum(axis=0) / result.counts.sum(),
        "detail": f"{result.samples:.2f} samples; {result.at_horizon:.1%} of "
        f"{result.episodes:,} episodes at the horizon; {trained(agent)}",
    }


def keeps_its_promise(name: str, found: dict[str, Any]) -> Claim:
    work = f"{name}: accuracy"
    return at_least(work, found["accuracy"], 1 - found["delta"], detail=found["detail"])


def trained(agent: learned.Agent) -> str:
    return f"trained in {agent.effort.cpu_seconds:.0f} CPU seconds"
