"""`compare`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from allocation.core import validation
from dynamics.simulation.progress import progress_bar
from dynamics.simulation.results import lower_bound
from learned.agent.agent import Agent
from learned.comparison import histories
from learned.comparison.histories import Histories
from learned.comparison.instances import Trials, bandit_of, choose_trials
from learned.comparison.results import Comparison
from learned.comparison.scoring import Scorer
from learned.comparison.tuning import CAPS, GROUPS, Tuning, tune

BAYES = "+bayes"
RIVALS = "kkt-ids", "track-and-stop", "uniform", f"kkt-ids{BAYES}"


def compare(
    agent: Agent,
    model: Any = None,
    query: Any = None,
    *,
    rules: Sequence[str] = RIVALS,
    runs: int | None = None,
    instances: int | None = None,
    budget: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """Run a bandit agent and its rivals on the same instances, and hold them against p*.

    Args:
        model: An `allocation` model, or a batch or list of them. Or a `Prior` to draw them from,
            which by default is the agent's own.
        query: If given, it must be the agent's.
        rules: The rivals, named as for `dynamics.simulate`. Each stops by the heuristic threshold
            or, with "+bayes" after its name, by the posterior under the agent's prior. Its level
            and cap are tuned to the accuracy that the agent achieves here.
        runs: On each instance. By default 20 on drawn ones, and 4,000 on given ones; a tenth of
            that for a feedback graph or a magic arm, whose rivals are slow.
        instances: How many to draw from the prior: by default 500.
        budget: Give every rule just this many samples. A fixed-budget agent's own is the default.
        progress: Show a bar, if standard error is a terminal.

    Raises:
        ValueError: The model's family, arms or noise, or the query, are not the agent's.
    """
    task, horizon = bandit_of(agent), agent.plan.horizon
    seed = validation.integer("seed", seed, 0)
    rules = [rules] if isinstance(rules, str) else [str(rule) for rule in rules]
    trials = choose_trials(task, model, query, runs, instances, seed)
    budget = agent.plan.budget if budget is None else budget
    if budget is not None:
        budget = validation.integer("budget", budget, task.shape.actions if rules else 1, horizon)
    length = budget or max(CAPS[-1] * horizon, task.shape.actions)
    trials.check_size(length if rules else horizon)
    histories.check_rules([name.removesuffix(BAYES) for name in rules], task, budget)

    scorer, rule = Scorer(trials), agent.plan.rule
    name = "icpe" if rule == "icpe" else f"learned {rule if isinstance(rule, str) else 'list'}"
    own = Tuning(math.inf if budget else agent.level, budget or horizon, None)
    with progress_bar("Comparing", 1 + len(rules), progress) as advance:
        played = histories.of_agent(agent, trials, own.cap, seed)
        ours = np.array([each.numpy() for each in played.stop(own.level, own.cap)], float)
        found = {name: scorer.score(name, played, own)}
        advance(1)
        # No rival needs a threshold for a tenth of the agent's errors, so runs can end there.
        delta = None if budget else max(1 - ours[1].mean(), 1 / trials.size) / 10
        groups, first = scorer.groups(GROUPS), task.shape.actions
        for name, rival in _rivals(rules, trials, length, delta, seed):
            tuning = own if budget else tune(rival, ours, groups, horizon, first)
            found[name] = scorer.score(name, rival, tuning)
            advance(1)

    gamma = np.array([optimum.gamma for optimum in scorer.optima])
    bound = None
    if agent.calibration and not budget:
        bound = np.array([lower_bound(rate, agent.calibration.delta) for rate in gamma])
    p = np.array([optimum.p for optimum in scorer.optima])
    return Comparison(found, trials.runs, trials.means, p, gamma, bound)


def _rivals(
    names: Sequence[str], trials: Trials, length: int, delta: float | None, seed: int
) -> Iterator[tuple[str, Histories]]:
    """Two ways to stop one sampling rule share its runs."""
    for rule in dict.fromkeys(name.removesuffix(BAYES) for name in names):
        tapes = histories.taped(rule, trials, length, delta, seed)
        if rule in names:
            yield rule, histories.by_heuristic(tapes)
        if rule + BAYES in names:
            yield rule + BAYES, histories.by_posterior(tapes, trials, delta)
