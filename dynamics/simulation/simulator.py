"""`simulate`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import allocation as al
from allocation.core import validation
from allocation.core.interface import Floats
from dynamics.rules import loop
from dynamics.rules.custom import PythonRule
from dynamics.rules.names import chosen, rule_label, rule_name
from dynamics.rules.splitting import BatchRule
from dynamics.rules.stopping import Threshold, threshold_name
from dynamics.simulation import answers
from dynamics.simulation.designs import Design
from dynamics.simulation.importance import pilots, weighted_runs
from dynamics.simulation.instances import Instances, Prior
from dynamics.simulation.posterior import path_errors
from dynamics.simulation.progress import progress_bar
from dynamics.simulation.results import Path, Simulation
from dynamics.simulation.runner import Job, Runner, Runs


def simulate(
    model: al.Model | Prior,
    query: Any = None,
    rule: str | PythonRule | BatchRule | None = None,
    *,
    delta: float | None = None,
    budget: float | None = None,
    threshold: Threshold = "mixture",
    runs: int = 1000,
    seed: int = 0,
    max_samples: int | None = None,
    batch: int = 1,
    growth: float = 1.0,
    delay: int = 0,
    warm_up: int = 0,
    start: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    constraints: tuple[ArrayLike, ArrayLike] | None = None,
    min_share: ArrayLike = 0.0,
    paired: bool = False,
    importance: bool = False,
    record: ArrayLike | None = None,
    posterior: bool = False,
    allow_ties: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Run a sampling rule many times on a known model.

    Args:
        model: The truth. A batch has `runs` on each instance. A prior, ``model(rng)``, draws one
            for each run.
        query: The question; by default, the model's natural one.
        rule: A name such as "kkt-ids", the default, or "lucb"; or a function ``rule(state, rng)``.
        delta: Stop once the answer is wrong with at most this chance. The default is 0.05.
        budget: Take exactly this many samples instead; or with `costs`, spend at most this.
        threshold: The default is proven. "heuristic" and "kaufmann-koolen" reproduce papers.
            A function ``threshold(t, delta)``, and "own" for the rule's own stop, are unproven.
        seed: Run i depends on this and the problem, but not on `workers`; nor on `runs`,
            unless there is a prior or `importance`.
        max_samples: The cap on a run. By default, 30 times what equal shares should need.
        batch: Outcomes are seen, and the run may stop, only after each so many samples.
        growth: Each batch multiplies the samples so far by this, or adds `batch` if that is more.
        delay: An outcome can't be seen until so many more samples have been taken.
        warm_up: Sample each arm so often before the rule starts.
        start: The same, with a count for each arm.
        costs: What a sample of each arm costs.
        constraints, min_share: As for `allocation.solve`. The rule is then `tracking` within them.
        paired: Give the nth sample of an arm in run i the same outcome under every rule.
        importance: Estimate a small `error` from weighted runs on other means.
        record: The sample counts at which to record `path`. It also turns on `frequencies`.
        posterior: Also find the log posterior probability of a wrong answer along the path.
        allow_ties: Run a model with no single answer, to a cap. Every answer counts as wrong.
        workers: How many threads; by default, one for each core.
        progress: Show a bar, if standard error is a terminal.

    Raises:
        TieError: The query has no single answer.
    """
    runs, seed = validation.integer("runs", runs, 1), validation.integer("seed", seed, 0)
    if budget is None:
        delta = validation.number("delta", 0.05 if delta is None else delta, validation.RISK)
    elif delta is not None or max_samples is not None:
        raise ValueError("a budget fixes the number of samples, so leave out delta and max_samples")
    rule = chosen(rule, constraints, min_share)
    design = Design(batch, growth, delay, warm_up, start, costs, paired)
    job = Job(query, rule, delta, budget, threshold, allow_ties, max_samples, design, seed, workers)
    instances = Instances(model, runs, seed)
    with instances.blamed(0):
        runner = Runner(instances[0], job)
    design, together = runner.job.design, not instances.many or runner.take_up(instances)
    if posterior:
        runner.need_arms("posterior")
        if not (budget or record is not None):
            raise ValueError("posterior needs a budget or times to record")
        if design.waits or design.costs is not None or instances.many:
            raise ValueError("posterior takes one instance, with no batches, delay or costs")
    marks = runner.marks([budget] if posterior and record is None else record)
    if importance and (instances.many or len(marks)):
        raise ValueError("importance takes one instance, and records no path: sweep over budgets")
    size, log_weights = instances.count * instances.runs_each, None
    runner.check_size(size, len(marks))

    with progress_bar("Simulating", size + pilots(runs) * importance, progress) as advance:
        if importance:
            found, log_weights = weighted_runs(runner, runs, advance)
        elif together:
            found = runner.run(instances.rows(), marks, advance)
        else:
            found = _one_by_one(instances, job, marks, advance)

    def shaped(rows: Any) -> Any:
        return None if rows is None else rows.reshape(*instances.shape, *rows.shape[1:])

    results, path, frequencies = found.results, None, None
    if len(marks):
        errors = path_errors(runner.seen, results.path, seed) if posterior else None
        shares = results.path[..., 0] / marks[:, None]
        path = Path(marks, shaped(shares), shaped(results.path_correct), errors)
        if not instances.many and (runner.arms or not design.waits):
            detections = results.detections[:, runner.places]
            frequencies = detections / detections.sum(axis=1, keepdims=True).clip(1)
    return Simulation(
        rule=rule_name(rule),
        delta=delta,
        budget=np.asarray(budget).item(),
        threshold=threshold_name(threshold) if budget is None else None,
        seed=seed,
        stopping_times=shaped(results.times),
        correct=shaped(results.correct),
        capped=shaped(~results.stopped & (budget is None)),
        counts=shaped(results.counts),
        path=path,
        frequencies=frequencies,
        answers=shaped(found.answers),
        simple_regret=shaped(found.regrets),
        spent=shaped(found.spent),
        log_weights=log_weights,
        design=design.settings(),
        label=rule_label(rule),
    )


def _one_by_one(instances: Instances, job: Job, marks: Any, advance: Callable[[int], None]) -> Runs:
    """For instances that need parts of their own, as structured models and the oracle do."""
    parts, each = [], instances.runs_each
    for number in range(instances.count):
        with instances.blamed(number):
            runner = Runner(instances[number], job)
            parts.append(runner.run(np.zeros(each, int), marks, advance, number * each))

    def joined(columns: Any) -> Floats | None:
        return None if any(rows is None for rows in columns) else np.concatenate(columns)

    uncounted = (part.results._replace(detections=np.zeros(0, int)) for part in parts)
    results = loop.Results._make(map(joined, zip(*uncounted, strict=True)))
    given = None
    if all(part.answers is not None for part in parts):
        listed = [answer for part in parts for answer in part.answers.tolist()]
        given = answers.packed(listed, answers.is_regular(runner.query, runner.model.actions))
    return Runs(results, given, *map(joined, list(zip(*parts, strict=True))[2:]))
