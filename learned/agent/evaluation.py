"""Measure an explorer on fresh episodes. Those that reach the horizon count like any other."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from allocation.core.interface import Ints
from dynamics.simulation.results import Estimate, proportion
from learned.networks.belief import pick
from learned.networks.episodes import Episodes, play
from learned.networks.explorer import Explorer
from learned.tasks.interface import Task

CHUNK = 2000


@dataclass(frozen=True)
class Evaluation:
    """The arrays have a row for each episode."""

    episodes: int
    accuracy: Estimate
    samples: Estimate
    at_horizon: float  # the share of episodes that used every query allowed
    stopping_times: Ints = field(repr=False)
    correct: NDArray[np.bool_] = field(repr=False)
    truth: Ints = field(repr=False)  # H*; of several right hypotheses, the first
    guesses: Ints = field(repr=False)
    actions: Ints = field(repr=False)  # in order, and −1 after the stop
    counts: Ints = field(repr=False)  # how often each action was taken


def fresh_episodes(explorer: Explorer, task: Task, count: int) -> Episodes:
    """Play without exploring, and gather the results on the CPU."""
    size = task.distinct or CHUNK
    chunks = []
    for start in range(0, count, size):
        episodes = play(explorer, task, min(size, count - start))
        unobserved = episodes._replace(observations=episodes.observations[..., :0])
        chunks.append([column.cpu().clone() for column in unobserved])
    return Episodes(*map(torch.cat, zip(*chunks, strict=True)))


def summarise(episodes: Episodes, task: Task, level: float) -> Evaluation:
    stops = episodes.stopping_times(level)
    times, correct = stops.numpy(), episodes.correct(stops).numpy()
    count, horizon = episodes.actions.shape
    trials = independent(task, count)
    margin = 1.96 * times.std() / np.sqrt(max(trials - 1, 1))
    return Evaluation(
        count,
        proportion(correct.mean().item() * trials, trials),
        Estimate(*(times.mean() + margin * np.array([0, -1, 1])).clip(0, horizon).tolist()),
        float(np.mean(times == horizon)),
        times,
        correct,
        episodes.right.byte().argmax(1).numpy(),
        pick(episodes.guesses, stops).numpy(),
        episodes.actions.where(torch.arange(horizon) < stops[:, None], -1).numpy(),
        counts_until(stops, episodes.actions, task.shape.actions),
    )


def counts_until(stops: torch.Tensor, actions: torch.Tensor, size: int) -> Ints:
    """How often each of `size` actions was taken before each episode's stop."""
    taken = torch.arange(actions.shape[1]) < stops[:, None]
    return actions.new_zeros(len(actions), size).scatter_add(1, actions, taken.long()).numpy()


def independent(task: Task, count: int) -> int:
    """How many of `count` episodes are independent trials: an image used twice counts once."""
    return min(count, task.distinct or count)
