"""The trained agents that come with `learned`, on fresh episodes, against their targets."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import allocation as al
import dynamics
import learned
from experiments.claims import Claim, at_least, at_most
from experiments.icpe_optima import bernoulli_optimum, search_every_target, search_optimum

SEED = 1
KKT_RUNS, KKT_CAP = 2000, 1000


def run() -> Iterator[Claim]:
    yield from binary_search()
    yield from small_tasks()
    yield from magic_arm()
    yield from digits("digits", accuracy=0.95, patches=5)
    yield from digits("moved-digits", accuracy=0.91, patches=10.1)


def binary_search() -> Iterator[Claim]:
    agents = [learned.pretrained(name) for name in learned.presets() if "search" in name]
    for agent in sorted(agents, key=lambda agent: agent.task.shape.actions):
        size = agent.task.shape.actions
        (found, queries), optimum = search_every_target(agent), search_optimum(size)
        work, detail = f"Search, K={size}", f"{queries.mean():.3f} against {optimum:.3f}"
        yield at_least(f"{work}: targets found", found.mean(), 1, detail=trained(agent))
        yield at_most(f"{work}: most queries", queries.max(), np.log2(size))
        yield at_most(f"{work}: excess", 100 * (queries.mean() / optimum - 1), 3, "%", detail)


def small_tasks() -> Iterator[Claim]:
    agent, optimum = learned.pretrained("bernoulli-4"), bernoulli_optimum(4, 16)
    result = agent.evaluate(100_000, seed=SEED)
    detail = f"the optimum is {optimum:.4f}; {summary(agent, result)}"
    yield at_least(
        "Bernoulli: accuracy", result.accuracy.mean, round(optimum - 0.01, 4), "", detail
    )
    agent = learned.pretrained("room")
    yield keeps_its_promise("room", agent, agent.evaluate(seed=SEED))


def magic_arm() -> Iterator[Claim]:
    for name in (name for name in learned.presets() if name.startswith("magic")):
        agent = learned.pretrained(name)
        result = agent.evaluate(seed=SEED)
        share = result.counts[:, -1].sum() / result.counts.sum()
        yield keeps_its_promise(name, agent, result, f"{share:.1%} magic pulls; ")

    yield against_kkt_ids(learned.pretrained("magic-0.1"))


def against_kkt_ids(agent: learned.Agent) -> Claim:
    """Tighten the δ of `kkt-ids` until it is as accurate, then raise our level to match it."""
    task, frontier = agent.task, agent.frontier()
    assert isinstance(task, learned.MagicArm)
    means = np.random.default_rng(SEED).uniform(*task.prior.support, (KKT_RUNS, task.arms))
    models = [al.Gaussian(row, 1 - task.magic_sd) for row in means]
    simulate = partial(
        dynamics.simulate,
        threshold="heuristic",
        runs=1,
        max_samples=KKT_CAP,
        workers=1,
        progress=False,
    )
    for delta in 0.9, 0.7, 0.5, 0.3, 0.1:
        runs = [simulate(model, delta=delta, seed=seed) for seed, model in enumerate(models)]
        times, correct = np.array([(run.stopping_times[0], run.correct[0]) for run in runs]).T
        if correct.mean() >= frontier.accuracy[frontier.levels == agent.level]:
            break
    ours = agent.evaluate(seed=SEED, level=frontier.levels[frontier.accuracy >= correct.mean()][0])
    detail = (
        f"ICPE: {summary(agent, ours)}. kkt-ids at δ={delta}: accuracy {with_error(correct)}, "
        f"samples {with_error(times)}, median {np.median(times):g}, "
        f"{np.mean(times == KKT_CAP):.1%} of {KKT_RUNS:,} runs at the cap"
    )
    ratio = ours.samples.mean / times.mean()
    return at_most("magic-0.1: samples, over those of kkt-ids", ratio, 0.5, "×", detail)


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.4g} ± {1.96 * values.std() / np.sqrt(len(values)):.2g}"


def digits(name: str, accuracy: float, patches: float) -> Iterator[Claim]:
    agent = learned.pretrained(name)
    ours = agent.evaluate(seed=SEED)
    yield at_least(f"{name}: accuracy", ours.accuracy.mean, accuracy, "", summary(agent, ours))
    yield at_most(f"{name}: patches", ours.samples.mean, patches)
    for rule in "fixed", "contextual-bandit", "uniform":
        rival = learned.pretrained(f"{name}-{rule}")
        theirs = rival.evaluate(seed=SEED)
        lead, detail = ours.accuracy.mean - theirs.accuracy.mean, summary(rival, theirs)
        yield at_least(f"{name}: lead over {rule}", lead, 0, "", detail)
    if name == "moved-digits":
        yield at_most(f"{name}: accuracy of uniform", theirs.accuracy.mean, 0.5)


def keeps_its_promise(
    name: str, agent: learned.Agent, result: learned.Evaluation, note: str = ""
) -> Claim:
    assert agent.plan.delta is not None
    detail = note + summary(agent, result)
    return at_least(f"{name}: calibrated", result.accuracy.mean, 1 - agent.plan.delta, "", detail)


def summary(agent: learned.Agent, result: learned.Evaluation) -> str:
    return (
        f"accuracy {result.accuracy:.4f}, samples {result.samples:.2f}, {result.at_horizon:.1%} of "
        f"{result.episodes:,} episodes at the horizon; {trained(agent)}"
    )


def trained(agent: learned.Agent) -> str:
    return f"trained in {agent.effort.cpu_seconds:.0f} CPU seconds"
