"""A learned explorer with a frequentist guarantee: the agent samples, and the proven rule stops.

The proven test holds under any rule that chooses from the past alone, so it holds whatever the
agent has learned, and on every instance.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import dynamics
from allocation.core import validation
from dynamics.rules.names import Setting
from dynamics.simulation.trajectories import fill
from learned.agent.agent import Agent
from learned.agent.live import Exploration, checked_observation
from learned.comparison.instances import bandit_of, choose_trials, is_prior

SUCCESSOR = "kkt-ids"


class Hybrid:
    """Ask and tell until `done`. The answer is wrong with a chance of at most `delta`.

    Each action is taken once, as the test needs. Then the agent chooses until it would stop, at
    its horizon at the latest, and `kkt-ids` after that: an agent that is sure has learned no reason
    to prefer one action to another. Observations are told as to the agent itself.
    """

    def __init__(self, agent: Agent, delta: float = 0.05, *, seed: int | None = None) -> None:
        self.agent, self._task = agent, bandit_of(agent)
        self.experiment = dynamics.Experiment(
            self._task.design, query=self._task.query, delta=delta, rule=SUCCESSOR, seed=seed
        )
        """The data and the test. Saved and loaded, it goes on by `kkt-ids` alone."""
        # The proven test doesn't rest on the prior, so the agent's is not checked.
        self._learned = Exploration(agent.explorer, agent.level)

    @property
    def samples(self) -> int:
        return int(self.experiment.counts.sum())

    @property
    def done(self) -> bool:
        return self.experiment.done

    @property
    def answer(self) -> Any:
        return self.experiment.answer

    def ask(self) -> int:
        """The next action. Nothing is held as pending: tell its result before asking again."""
        counts = self.experiment.counts
        if not counts.all():
            return int(counts.argmin())
        if not self._learned.done:
            return self._learned.ask()
        action = self.experiment.ask()
        self.experiment.cancel(action, lost=False)
        return action

    def tell(self, action: int, observation: ArrayLike) -> None:
        """Record a result, which need not be for the action asked. Bad input changes nothing."""
        action = validation.integer("action", action, 0, self._task.shape.actions - 1)
        values = checked_observation(self._task, observation)
        self.experiment.tell(action, self._task.outcomes(values).tolist())
        if not self._learned.done:
            self._learned.tell(action, values)

    def simulate(
        self,
        model: Any = None,
        *,
        runs: int = 1000,
        seed: int = 0,
        max_samples: int = 100_000,
    ) -> dynamics.Simulation:
        """Run afresh, `runs` times on a model, or once on each of `runs` draws from a prior.

        `model` is as for `compare`. A prior has near ties, so some of its runs are capped.
        """
        task, delta, actions = self._task, self.experiment.delta, self._task.shape.actions
        seed = validation.integer("seed", seed, 0)
        limit = validation.integer("max_samples", max_samples, actions, 10**15)
        each, drawn = (1, validation.integer("runs", runs, 1)) if is_prior(model) else (runs, None)
        trials = choose_trials(task, model, None, each, drawn, seed)
        tapes = trials.blank_trajectories(horizon := self.agent.plan.horizon)
        played = trials.play(self.agent, horizon, seed, opening=actions)
        given = played.stopping_times(self.agent.level).numpy().clip(min(actions, horizon))
        tapes.actions[:] = played.actions.numpy()
        tapes.outcomes[:] = task.outcomes(played.observations.numpy())
        setting = Setting(task.query, delta, "mixture")
        fill(tapes, trials.models(), SUCCESSOR, setting, limit, np.random.default_rng(seed), given)
        results = tapes.times, tapes.correct, ~tapes.stopped, tapes.counts
        return dynamics.Simulation("hybrid", delta, None, "mixture", seed, *results)

    def __repr__(self) -> str:
        return f"Hybrid(samples={self.samples}, done={self.done}, answer={self.answer})"
