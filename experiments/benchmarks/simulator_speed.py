"""The simulator's time for each sample, with everything that `simulate` does around the loop."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np

import allocation as al
import dynamics
from experiments.benchmarks.speed import spread
from experiments.benchmarks.timing import against, peak_megabytes, race
from experiments.claims import Claim, at_least, at_most
from experiments.lab import Lab

FOUR = al.Bernoulli([0.5, 0.45, 0.43, 0.4])
DRAWS = 20_000_000


@numba.njit
def draw_uniforms(rng: np.random.Generator) -> float:
    total = 0.0
    for _ in range(DRAWS):
        total += rng.random()
    return total


def measure(lab: Lab) -> Iterator[Claim]:
    yield from lab.step("each sample", each_sample, lab.seed)
    yield lab.step("threads", threads)
    yield lab.step("memory", memory)


def each_sample(seed: int) -> Iterator[Claim]:
    settings: dict[str, dict[str, Any]] = {
        "heuristic": {"model": FOUR, "threshold": "heuristic", "runs": 1000},
        "default": {"model": FOUR, "runs": 600},
        "tracking": {
            "model": FOUR,
            "rule": "track-and-stop",
            "threshold": "heuristic",
            "runs": 100,
        },
        "ten": {"model": al.Bernoulli(spread(10)), "threshold": "heuristic", "runs": 1000},
        "thousand": {"model": al.Bernoulli(spread(1000)), "threshold": "heuristic", "runs": 3},
    }
    simulate = partial(dynamics.simulate, delta=0.1, seed=seed, workers=1)
    jobs = [partial(simulate, **each) for each in settings.values()]
    *times, drawing = race(*jobs, partial(draw_uniforms, np.random.default_rng(seed)))
    step = {
        name: seconds / job().stopping_times.sum()
        for name, seconds, job in zip(settings, times, jobs, strict=True)
    } | {"uniform": drawing / DRAWS}
    for work, ours, theirs, target in (
        ("kkt-ids with the heuristic, over one uniform draw", "heuristic", "uniform", 20),
        ("kkt-ids with the default, over the heuristic", "default", "heuristic", 2),
        ("track-and-stop over kkt-ids", "tracking", "heuristic", 20),
        ("kkt-ids at K=1,000 over K=10", "thousand", "ten", 30),
    ):
        yield at_most(
            work, step[ours] / step[theirs], target, "×", against(step[ours], step[theirs])
        )


def threads() -> Claim:
    one, two = race(*(partial(dynamics.simulate, FOUR, runs=2000, workers=n) for n in (1, 2)))
    return at_least("Two threads over one", one / two, 1.7, "×", against(two, one))


def memory() -> Claim:
    code = "import allocation as al, dynamics; dynamics.simulate(al.Bernoulli([0.5, 0.4]), runs=1, "
    short, long = (peak_megabytes(f"{code}budget={budget})") for budget in (10**3, 10**8))
    detail = f"{long:.0f} MB against {short:.0f} MB"
    return at_most(
        "Peak memory, a run of 10⁸ samples over one of 10³", long / short, 1.02, "×", detail
    )
