"""Run each rule past its stop, so that any stopping level can be applied afterwards."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from allocation.stopping import published
from dynamics.rules.names import Setting, assemble
from dynamics.simulation.trajectories import Trajectories, fill
from learned.agent.agent import Agent
from learned.comparison.bayes import Posterior
from learned.comparison.instances import Trials
from learned.networks.belief import pick, posterior_error
from learned.networks.episodes import first_passage
from learned.networks.explorer import record
from learned.tasks.bandits import Bandit

OWN_ENDINGS = "lucb", "kl-racing", "successive-rejects", "sequential-halving"
CHUNK = 500  # posteriors at once


class Histories(NamedTuple):
    """A row for each run. A run that was cut short has an infinite margin where it ends."""

    actions: Tensor  # (runs, length)
    margins: Tensor  # (runs, length + 1): the rule stops when this reaches its level
    verdicts: Tensor  # (runs, length + 1): whether its answer would be right

    def stop(self, level: float, cap: int) -> tuple[Tensor, Tensor]:
        """When each run stops, and whether it is right then."""
        stops = first_passage(self.margins[:, : cap + 1], level)
        return stops, pick(self.verdicts, stops)


def of_agent(agent: Agent, trials: Trials, length: int, seed: int) -> Histories:
    played = trials.play(agent, length, seed)
    return Histories(played.actions, played.margins, played.verdicts)


def check_rules(rules: Sequence[str], task: Bandit, budget: int | None) -> None:
    """Refuse an unknown or unsuitable rule before anything is run."""
    setting = Setting(task.query, None if budget else 0.1, "heuristic", budget)
    for rule in rules:
        if rule in OWN_ENDINGS:
            raise ValueError(f"the rule {rule} can't be compared, as it has its own way to end")
        assemble(rule, task.design.observations(task.query), setting)


def taped(rule: str, trials: Trials, length: int, delta: float | None, seed: int) -> Trajectories:
    """Runs of a designed rule, which end once the heuristic threshold for `delta` is passed."""
    tapes, budget = trials.blank_trajectories(length), length if delta is None else None
    setting = Setting(trials.task.query, delta, "heuristic", budget)
    rng = np.random.default_rng([seed, *rule.encode()])
    fill(tapes, trials.models(), rule, setting, length, rng)
    return tapes


def by_heuristic(tapes: Trajectories) -> Histories:
    """The level is log(1/δ) in the threshold log((1 + log t)/δ).

    It may be negative, but no level stops a run that has no evidence at all.
    """
    times = range(tapes.evidence.shape[1])
    margins = tapes.evidence - [published.heuristic(max(t, 1), 1.0) for t in times]
    margins[~(tapes.evidence > 0)] = -math.inf
    margins[np.arange(len(margins)), tapes.times] = math.inf
    return Histories(*map(torch.from_numpy, (tapes.actions, margins, tapes.right)))


def by_posterior(tapes: Trajectories, trials: Trials, delta: float | None) -> Histories:
    """The same samples, but the answer is the likeliest, and the margin is −log P(it is wrong).

    A run ends where that chance is below `delta`. With no `delta`, only its end is judged. On a
    given instance a blind guess may always be right, so the first round is never cut short, and
    ties are broken at random.
    """
    task, (runs, length) = trials.task, tapes.actions.shape
    posterior, right = Posterior(task, length // 2), trials.right()
    actions, ends = torch.from_numpy(tapes.actions), torch.from_numpy(tapes.times)
    observations = torch.tensor(task.observations(tapes.outcomes), dtype=torch.float32)
    tally = torch.zeros(runs, task.shape.actions, 1 + task.shape.observed)
    margins = torch.full((runs, length + 1), -math.inf)
    verdicts = torch.zeros_like(margins, dtype=torch.bool)
    going = torch.ones(runs, dtype=torch.bool)
    jitter = 1 + 1e-4 * torch.rand(right.shape, generator=torch.Generator().manual_seed(0))
    first = length if delta is None else task.shape.actions
    for t in range(int(ends.max()) + 1):
        if t:
            record(tally, actions[:, t - 1], observations[:, t - 1])
        due = (going & ((ends == t) | (t >= first))).nonzero()[:, 0]
        for rows in due.split(CHUNK) if len(due) else ():
            chances = posterior.chances(tally[rows])
            over = (posterior_error(chances) <= (delta or 0)) | (ends[rows] == t)
            margins[rows, t] = torch.where(over, math.inf, -posterior_error(chances).log())
            verdicts[rows, t] = pick(right[rows], (chances * jitter[rows]).argmax(-1))
            going[rows] = ~over
    return Histories(actions, margins, verdicts)
