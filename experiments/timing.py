"""Fair timings on a shared machine."""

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


def _duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"
