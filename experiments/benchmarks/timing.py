"""Fair timings on a shared machine."""

import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable


def race(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """The least seconds per call of each job. They take turns, so a slow spell hits them all."""
    timers = [timeit.Timer(job) for job in jobs]
    for job in jobs:
        job()  # compile and import
    calls = [max(1, int(0.05 / timer.timeit(1))) for timer in timers]
    times = [[t.timeit(n) / n for t, n in zip(timers, calls, strict=True)] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def against(first: float, second: float) -> str:
    return f"{_duration(first)} against {_duration(second)}"


def run_python(code: str, **variables: str) -> tuple[float, str]:
    """The seconds that a new process takes, and what it prints."""
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | variables, text=True
    )
    return time.perf_counter() - start, output


def peak_megabytes(code: str) -> float:
    """Linux resets this peak in a new process, unlike the one that getrusage reports."""
    status = run_python(f"{code}; print(open('/proc/self/status').read())")[1]
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def _duration(seconds: float) -> str:
    units = (1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")
    scale, unit = next((each for each in units if seconds * each[0] >= 1), units[-1])
    return f"{seconds * scale:.3g} {unit}"
