"""Search for the best set of queries that ignores its observations: a baseline."""

import torch
from torch import Tensor

from allocation.core import validation
from learned import devices
from learned.agent.agent import Agent
from learned.networks import limits
from learned.networks.belief import truth_chance
from learned.networks.episodes import draw
from learned.networks.explorer import Cursor


def best_fixed(agent: Agent, size: int, *, episodes: int = 2000, seed: int = 0) -> list[int]:
    """Add the most telling action `size` times, then swap single actions while that helps.

    The agent's inference network is the judge, so it should be one trained with rule="uniform".
    The task's actions must be worth taking only once, in any order. Pass the result as `rule`.
    """
    explorer, task = agent.explorer, agent.task
    if task.shape.repeatable:
        raise ValueError("best_fixed needs a task whose actions are not repeatable")
    validation.integer("size", size, 1, agent.plan.horizon)
    episodes = limits.check_worlds(task.shape, episodes, explorer.device)
    with devices.seeded(explorer.device, seed, "fixed"):
        worlds, right = draw(task, episodes, explorer.device)
        actions = torch.arange(task.shape.actions, device=explorer.device).expand(episodes, -1).T
        results = [(action, task.step(worlds, action).float()) for action in actions]

    def score(cursor: Cursor, action: int) -> Tensor:
        """The mean log chance of the truth, one step on."""
        ahead = cursor.branch()
        ahead.advance(*results[action])
        return truth_chance(ahead.decode().chances[:, None], right).log().mean()

    def best_addition(chosen: list[int]) -> int:
        cursor = Cursor(explorer, episodes)
        cursor.decode()
        for action in chosen:
            cursor.advance(*results[action])
            cursor.decode()
        others = [action for action in range(len(results)) if action not in chosen]
        return max(others, key=lambda action: float(score(cursor, action)))

    chosen: list[int] = []
    while len(chosen) < size:
        chosen.append(best_addition(chosen))
    tried: list[set[int]] = []
    while set(chosen) not in tried:
        tried.append(set(chosen))
        for _ in range(size):
            chosen = [*chosen[1:], best_addition(chosen[1:])]
    return chosen
