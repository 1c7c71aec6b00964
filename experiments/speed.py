"""The solver's time and memory, as ratios to baselines in the same run.

Each timing includes building the model and the query, and the certificate.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import allocation as al
from experiments.baselines import direct_cvxpy, nested_root_finding
from experiments.claims import Claim, at_least, at_most
from experiments.timing import against, peak_megabytes, race, run_python


def spread(arms: int) -> np.ndarray:
    """0.6, then the other means evenly spaced from 0.5 to 0.1."""
    return np.append(0.6, np.linspace(0.5, 0.1, arms - 1))


def solve(family: str, kind: str, means: np.ndarray) -> Any:
    if kind == "best arm":
        return al.solve(getattr(al, family)(means), al.BestArm())
    query = al.BestK(len(means) // 10) if kind == "best k" else al.AllGood(0.15003)
    return al.solve(getattr(al, family)(means), query)


def run() -> Iterator[Claim]:
    yield from against_root_finding()
    yield from against_cvxpy()
    for family in "Gaussian", "Bernoulli":
        yield from growth(family, "best arm", 100_000, times=13, megabytes=500)
        yield from growth(family, "best k", 1_000, times=25, megabytes=1000)
        yield from growth(family, "all good", 1_000, times=25, megabytes=1000)
    yield from start_up("best arm", "al.Bernoulli([0.5, 0.45, 0.43, 0.4]), al.BestArm()")
    yield from start_up("best k", "al.Gaussian(range(100)), al.BestK(10)")


def against_root_finding() -> Iterator[Claim]:
    batch = spread(10) + np.random.default_rng(0).uniform(-0.02, 0.02, (100_000, 10))
    for name, means, one, target in [
        ("K=10", spread(10), spread(10), 100),
        ("K=1,000", spread(1000), spread(1000), 500),
        ("K=10, each of a batch", batch, batch[0], 1000),
    ]:
        ours, theirs = race(
            partial(solve, "Bernoulli", "best arm", means), partial(nested_root_finding, one)
        )
        ours *= one.size / means.size
        work = f"Bernoulli best arm, {name}, over brentq"
        yield at_least(work, theirs / ours, target, "×", against(ours, theirs))


def against_cvxpy() -> Iterator[Claim]:
    for arms, target in (100, 10), (300, 30):
        means = spread(arms)
        ours, theirs = race(
            partial(solve, "Gaussian", "best k", means), partial(direct_cvxpy, means, arms // 10)
        )
        work = f"Gaussian best k, K={arms}, over cvxpy"
        yield at_least(work, theirs / ours, target, "×", against(ours, theirs))


def growth(family: str, kind: str, arms: int, times: float, megabytes: float) -> Iterator[Claim]:
    small, large = race(*(partial(solve, family, kind, spread(n)) for n in (arms, 10 * arms)))
    work = f"{family} {kind}, K={10 * arms:,}"
    yield at_most(f"{work}, time over K={arms:,}", large / small, times, "×", against(large, small))

    code = f"from experiments.speed import *; solve({family!r}, {kind!r}, spread({10 * arms}))"
    yield at_most(f"{work}, peak memory of the process", peak_megabytes(code), megabytes, " MB")


def start_up(kind: str, problem: str) -> Iterator[Claim]:
    code = f"import allocation as al; al.solve({problem})"
    with tempfile.TemporaryDirectory() as cache:
        first = run_python(code, NUMBA_CACHE_DIR=cache)[0]
        later, imports = race(
            partial(run_python, code, NUMBA_CACHE_DIR=cache),
            partial(run_python, "import numba, scipy.optimize"),
            rounds=4,
        )
    for name, seconds, target in ("first ever", first, 15), ("later", later, 2):
        work = f"A process that solves {kind}, {name}, over imports"
        yield at_most(work, seconds / imports, target, "×", against(seconds, imports))
