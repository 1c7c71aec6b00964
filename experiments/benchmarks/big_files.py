"""The time and memory of `allocate` on long files, and its growth with the number of arms.

Times are CPU seconds, the least of several rounds taken in turn with the baseline.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
from pyarrow import csv

import allocation as al
from experiments.benchmarks.timing import against
from experiments.claims import Claim, at_most
from experiments.lab import Lab

ROWS, CHUNKS, ROUNDS = 10_000_000, 10, 5
ALLOCATE = (
    "import sys; sys.argv[1:] = [{path!r}, '--json']; from allocation.cli import main; main()"
)
PANDAS = "import pandas; pandas.read_csv({path!r})"
# Linux resets this peak in a new process, unlike the one that getrusage reports.
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "


def measure(lab: Lab) -> Iterator[Claim]:
    for kind in lab.size(["conversions", "measurements"], ["conversions"]):
        yield from lab.step(kind, _long_file, kind, lab.seed)
    yield from lab.step("many arms", _many_arms, lab.seed)


def _long_file(kind: str, seed: int) -> Iterator[Claim]:
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, f"{kind}.csv"), kind, seed)
        yield from _against_pandas(path, kind)


def _write(path: Path, kind: str, seed: int) -> None:
    """Four arms, with a user's ID in each row. They are close, so the forecast has work to do."""
    rng, size = np.random.default_rng(seed), ROWS // CHUNKS
    with path.open("wb") as file:
        for chunk in range(CHUNKS):
            arms = rng.integers(4, size=size)
            means = 0.1 + 1e-4 * arms
            columns: dict[str, Any] = {
                "user_id": rng.integers(10**9, size=size),
                "variant": np.array(["control", "blue", "green", "red"])[arms],
                "outcome": rng.binomial(1, means)
                if kind == "conversions"
                else rng.normal(means, 1).round(6),
            }
            options = csv.WriteOptions(include_header=chunk == 0, quoting_style="none")
            csv.write_csv(pa.table(columns), file, options)


def _against_pandas(path: Path, kind: str) -> Iterator[Claim]:
    programs = [code.format(path=str(path)) for code in (ALLOCATE, PANDAS)]
    _python(programs[0])  # compile
    runs = np.array([[_python(code) for code in programs] for _ in range(ROUNDS)])
    (ours, theirs), peak = runs[..., 0].min(axis=0), runs[:, 0, 1].max()
    work = f"{ROWS:,} rows of {kind}, {path.stat().st_size / 1e6:.0f} MB"
    yield at_most(f"{work}: the command's peak memory", peak, 1000, " MB")
    yield at_most(f"{work}: with start-up", ours / theirs, 2, "×", against(ours, theirs))
    ours, theirs = _race(lambda: al.plan(path), lambda: pandas.read_csv(path))
    yield at_most(f"{work}: plan over read_csv", ours / theirs, 2, "×", against(ours, theirs))


def _many_arms(seed: int) -> Iterator[Claim]:
    def job(arms: int) -> Callable[[], object]:
        rng = np.random.default_rng(seed)
        table = {
            "arm": [f"arm {arm}" for arm in range(arms)],
            "trials": np.full(arms, 1000),
            "successes": rng.binomial(1000, rng.beta(20, 80, arms)),
        }
        return lambda: al.plan(table, batch=10 * arms)

    small, large = _race(job(1_000), job(10_000))
    work = "A plan with a batch for 10,000 arms, over 1,000"
    yield at_most(work, large / small, 12, "×", against(large, small))


def _race(*jobs: Callable[[], object]) -> np.ndarray:
    timers = [timeit.Timer(job, timer=time.process_time) for job in jobs]
    return np.min([[timer.timeit(1) for timer in timers] for _ in range(ROUNDS)], axis=0)


def _python(code: str) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of a process."""
    before = os.times()
    command = [sys.executable, "-c", PEAK + code]
    status = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    after = os.times()
    seconds = after.children_user + after.children_system
    seconds -= before.children_user + before.children_system
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1000
