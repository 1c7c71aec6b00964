"""Treat results as the truth, and run batches through `al.plan` until it says stop.

Three truths come from public files, which docs/planning.md names. Put them in `data/`, or in the
folder that the variable EXPERIMENT_DATA names. The others are simulated.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas
from scipy.stats import binomtest

import allocation as al
import dynamics
from experiments.campaigns import Duels, Rows, Run, Tallies, World, campaign
from experiments.claims import Claim, at_most

RUNS, SIDE_RUNS, DELTA = 200, 100, 0.05
LOOKS = (1, 4, 10)  # the runs take turns to forecast after these rounds
ROUNDS = 20  # about how many batches an experiment takes


def run() -> Iterator[Claim]:
    for name, world, batch in simulated():
        runs = _campaigns(world, batch, SIDE_RUNS)
        yield from _judge(name, runs, f"{_samples(runs)} in batches of {batch:,}")
    for name, values, chances in published(Path(os.environ.get("EXPERIMENT_DATA", "data"))):
        yield from replay(name, values, chances)


def published(folder: Path) -> Iterator[tuple[str, list[float], np.ndarray]]:
    """Each truth's name, the values of an outcome, and each arm's chances of them."""
    if not folder.is_dir():
        raise SystemExit(f"there is no folder {folder}: docs/planning.md says what goes in it")
    captions = pandas.read_csv(folder / "608_summary_KLUCB.csv").nlargest(100, "score")
    votes = captions[["unfunny", "somewhat_funny", "funny"]].to_numpy()
    yield "100 captions", [1, 2, 3], votes / votes.sum(axis=1, keepdims=True)

    tests = pandas.read_csv(folder / "upworthy_package_ctr.csv", nrows=3)
    doses = pandas.read_csv(folder / "migrane_dose_df.csv")
    for name, rates in [
        ("3 headlines", tests.clicks / tests.impressions),
        ("8 doses", doses.painfree / doses.ntrt),
    ]:
        yield name, [0, 1], np.column_stack([1 - rates, rates])


def simulated() -> Iterator[tuple[str, Callable[[], World], int]]:
    rng = np.random.default_rng(0)
    difficulty, luck = 2 * rng.normal(size=(50_000, 1)), rng.logistic(size=(50_000, 5)) / 2
    marks = 1.0 * (luck + np.array([0.6, 0.4, 0.3, 0, -0.5]) > difficulty)
    yield "5 models on the same questions", partial(Rows, marks), 300
    yield "the same, not paired", partial(Rows, marks, paired=False), 1500
    readings = difficulty + rng.normal([0.3, 0.15, 0.1, 0], 0.5, (50_000, 4))
    yield "4 Gaussian arms, paired", partial(Rows, readings), 80
    yield (
        "4 Gaussian arms",
        partial(Rows, rng.normal([0.35, 0.1, 0.05, 0], 1, (50_000, 4)), False),
        100,
    )
    stars = np.array([[0, 2, 30, 68], [0, 3, 34, 63], [0, 5, 40, 55], [0, 10, 40, 50]]) / 100
    yield "4 arms rated 1 to 5", partial(Tallies, [1, 3, 4, 5], stars), 500
    yield "6 arms in duels", partial(Duels, np.array([0.5, 0.2, 0.1, 0, -0.3, -1])), 90


def replay(name: str, values: list[float], chances: np.ndarray) -> Iterator[Claim]:
    # The baseline has the same means and the same stopping rule, checked after every sample.
    model = al.Bernoulli((chances @ values - min(values)) / np.ptp(values))
    options = {"delta": DELTA, "runs": RUNS, "seed": 0, "workers": 1, "progress": False}
    sequential = dynamics.simulate(model, al.BestArm(), "kkt-ids", **options)  # type: ignore[arg-type]
    batch = int(float(f"{sequential.samples.mean / ROUNDS:.1g}"))
    world = partial(Tallies, values, chances)
    runs = _campaigns(world, batch, RUNS)
    ours = np.mean([run.samples for run in runs])
    detail = f"{_samples(runs)} in batches of {batch:,}"
    yield from _judge(name, runs, detail)
    baseline = f"{sequential.samples:,.0f}, {sequential.capped.sum()} capped"
    yield at_most(
        f"{name}: samples over kkt-ids", ours / sequential.samples.mean, 1.25, "×", baseline
    )

    stride = batch / al.check(model, al.BestArm(), np.ones(len(chances))).efficiency
    equal = _campaigns(world, int(stride), SIDE_RUNS, equal=True)
    yield from _judge(f"{name}, equal shares", equal, _samples(equal))
    saving = 1 - ours / np.mean([run.samples for run in equal])
    yield Claim(f"{name}: saving over equal shares", f"{saving:.0%}", "", True, "")


def _campaigns(world: Callable[[], World], batch: int, runs: int, equal: bool = False) -> list[Run]:
    looks = zip(range(runs), cycle(LOOKS))
    return [campaign(world(), batch, seed, equal=equal, look=look) for seed, look in looks]


def _judge(name: str, runs: list[Run], detail: str) -> Iterator[Claim]:
    wrong = sum(not run.correct for run in runs)
    yield Claim(
        f"{name}: wrong",
        f"{wrong} of {len(runs)}",
        f"< {DELTA:.0%}",
        wrong < DELTA * len(runs),
        detail,
    )
    parts = (runs[first :: len(LOOKS)] for first in range(len(LOOKS)))
    hits = [[run.covered for run in part if run.covered is not None] for part in parts]
    test = binomtest(sum(map(sum, hits)), sum(map(len, hits)))
    each = ", ".join(f"{sum(part)}/{len(part)}" for part in hits)
    detail = "{:.0%} to {:.0%}; ".format(*test.proportion_ci()) + f"after rounds {LOOKS}: {each}"
    held = 0.7 <= test.statistic <= 0.9
    yield Claim(f"{name}: covered", f"{test.statistic:.0%}", "70% to 90%", held, detail)


def _samples(runs: list[Run]) -> str:
    samples = np.array([run.samples for run in runs])
    margin, capped = 1.96 * samples.std(ddof=1) / len(runs) ** 0.5, sum(run.capped for run in runs)
    return f"{samples.mean():,.0f} ± {margin:,.0f} samples, {capped} capped,"
