"""Treat results as the truth, and run batches through `al.plan` until it says stop.

Three truths come from public files, which docs/planning.md names. Put them in `data/`, or in the
folder that the variable EXPERIMENT_DATA names. The others are simulated.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas

import allocation as al
import dynamics
from dynamics import Estimate, proportion
from experiments import estimates
from experiments.claims import Claim, at_most, between, noted
from experiments.lab import Lab, Unavailable
from experiments.practice.campaigns import PairedRows, RandomDuels, Run, Tallies, World, campaign

DELTA = 0.05
LOOKS = (1, 4, 10)  # the runs take turns to forecast after these rounds
ROUNDS = 20  # about how many batches an experiment takes


def measure(lab: Lab) -> Iterator[Claim]:
    truths = list(published(Path(os.environ.get("EXPERIMENT_DATA", "data"))))
    runs = lab.size(200, 24)
    seeds = range(lab.seed * runs, (lab.seed + 1) * runs)
    for name, world, batch in simulated():
        yield from lab.step(name, rehearse, name, world, batch, seeds[: runs // 2])
    for name, values, chances in truths:
        contents = hashlib.sha256(chances.tobytes()).hexdigest()[:12]  # other data, another step
        yield from lab.step(f"{name} ({contents})", replay, name, values, chances, seeds)


def published(folder: Path) -> Iterator[tuple[str, list[float], np.ndarray]]:
    """Each truth's name, the values of an outcome, and each arm's chances of them."""
    if not folder.is_dir():
        raise Unavailable(f"there is no folder {folder}: docs/planning.md says what goes in it")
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
    yield "5 models on the same questions", partial(PairedRows, marks), 300
    yield "the same, not paired", partial(PairedRows, marks, paired=False), 1500
    readings = difficulty + rng.normal([0.3, 0.15, 0.1, 0], 0.5, (50_000, 4))
    yield "4 Gaussian arms, paired", partial(PairedRows, readings), 80
    yield (
        "4 Gaussian arms",
        partial(PairedRows, rng.normal([0.35, 0.1, 0.05, 0], 1, (50_000, 4)), False),
        100,
    )
    stars = np.array([[0, 2, 30, 68], [0, 3, 34, 63], [0, 5, 40, 55], [0, 10, 40, 50]]) / 100
    yield "4 arms rated 1 to 5", partial(Tallies, [1, 3, 4, 5], stars), 500
    yield "6 arms in duels", partial(RandomDuels, np.array([0.5, 0.2, 0.1, 0, -0.3, -1])), 90


def rehearse(name: str, world: Callable[[], World], batch: int, seeds: range) -> Iterator[Claim]:
    return _judge(name, _campaigns(world, batch, seeds), batch)


def replay(name: str, values: list[float], chances: np.ndarray, seeds: range) -> Iterator[Claim]:
    # The baseline has the same means and the same stopping rule, checked after every sample.
    model = al.Bernoulli((chances @ values - min(values)) / np.ptp(values))
    sequential = dynamics.simulate(model, delta=DELTA, runs=len(seeds), seed=seeds.start)
    batch = int(float(f"{sequential.samples.mean / ROUNDS:.1g}"))
    world = partial(Tallies, values, chances)
    runs = _campaigns(world, batch, seeds)
    yield from _judge(name, runs, batch)
    baseline = f"{sequential.samples:,.0f}, {sequential.capped.sum()} capped"
    price = estimates.ratio(_samples(runs), sequential.samples)
    yield at_most(f"{name}: samples over kkt-ids", price, 1.25, "×", baseline)

    equal_batch = int(batch / al.check(model, al.BestArm(), np.ones(len(chances))).efficiency)
    equal = _campaigns(world, equal_batch, seeds[: len(seeds) // 2], equal=True)
    yield from _judge(f"{name}, equal shares", equal, equal_batch)
    share = estimates.ratio(_samples(runs), _samples(equal))
    yield noted(f"{name}: samples over equal shares", share, "%")


def _campaigns(
    world: Callable[[], World], batch: int, seeds: range, equal: bool = False
) -> list[Run]:
    looks = zip(seeds, cycle(LOOKS))
    return [campaign(world(), batch, seed, equal=equal, look=look) for seed, look in looks]


def _judge(name: str, runs: list[Run], batch: int) -> Iterator[Claim]:
    wrong = proportion(sum(not run.correct for run in runs), len(runs))
    capped = f"{sum(run.capped for run in runs)} of {len(runs)} capped"
    detail = f"{_samples(runs):,.0f} samples in batches of {batch:,}; {capped}"
    yield at_most(f"{name}: wrong", wrong, DELTA, "%", detail)

    parts = (runs[first :: len(LOOKS)] for first in range(len(LOOKS)))
    hits = [[run.covered for run in part if run.covered is not None] for part in parts]
    covered = proportion(sum(map(sum, hits)), sum(map(len, hits)))
    each = ", ".join(f"{sum(part)}/{len(part)}" for part in hits)
    yield between(f"{name}: covered", covered, 0.7, 0.9, "%", f"after rounds {LOOKS}: {each}")


def _samples(runs: list[Run]) -> Estimate:
    return estimates.mean([run.samples for run in runs])
