"""`sweep`: simulations over instances, rules and settings, stored as they finish."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dynamics.rules.custom import PythonRule
from dynamics.rules.names import rule_name
from dynamics.simulation.progress import progress_bar
from dynamics.simulation.results import Simulation
from dynamics.simulation.simulator import simulate

Cell = tuple[str, str, float]
"""An instance's name, a rule's name, and δ or a budget."""

GRID = {"model": "instances", "rule": "rules", "delta": "deltas", "budget": "budgets"}


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """A simulation for each instance, rule, and δ or budget."""

    results: dict[Cell, Simulation]

    def table(self) -> Any:
        """A pandas DataFrame with a row for each simulation. Intervals are at 95%."""
        import pandas as pd

        return pd.DataFrame(
            {"instance": cell[0], "rule": r.rule, "delta": r.delta, "budget": r.budget}
            | {"runs": len(r.correct), "capped": int(r.capped.sum())}
            | dict(zip(("samples", "samples_low", "samples_high"), r.samples, strict=True))
            | dict(zip(("error", "error_low", "error_high"), r.error, strict=True))
            for cell, r in self.results.items()
        )

    def __repr__(self) -> str:
        return str(self.table().dropna(axis="columns", how="all").to_string(index=False))


def sweep(
    instances: Mapping[str, Any],
    rules: Sequence[str | PythonRule] = ("kkt-ids",),
    *,
    deltas: Sequence[float] | None = None,
    budgets: Sequence[int] | None = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """Simulate each rule on each instance, at each δ or each budget.

    Inside ``joblib.parallel_config(backend="dask")``, or any other back end, the simulations are
    spread over its workers. The results are the same.

    Args:
        instances: By name: a model, or a pair of a model and a query.
        folder: Where each finished simulation is stored. A later call reads those whose arguments
            and code are the same, so a killed sweep resumes. Only this process needs to see it.
        options: Any others of `simulate`, such as `runs`, `seed` and `threshold`.
    """
    import joblib

    if deltas is not None and budgets is not None:
        raise ValueError("give deltas or budgets, not both")
    if not isinstance(instances, Mapping) or isinstance(rules, str):
        raise ValueError("instances must be a dict from names to models, and rules a list")
    if len(set(map(rule_name, rules))) < len(rules):
        raise ValueError("two rules have one name")
    for name, instead in GRID.items():
        if name in options:
            raise ValueError(f"a sweep takes {instead}, not {name}")
    key, values = (
        ("delta", (0.05,) if deltas is None else deltas) if budgets is None else ("budget", budgets)
    )
    jobs: dict[Cell, dict[str, Any]] = {}
    for (name, instance), rule, value in itertools.product(instances.items(), rules, values):
        model, query = instance if isinstance(instance, tuple) else (instance, options.get("query"))
        job = {"model": model, "query": query, "rule": rule, key: value}
        jobs[name, rule_name(rule), value] = options | job

    files = {} if folder is None else _files(Path(folder), jobs)
    results: dict[Cell, Simulation] = {}
    for cell, file in files.items():
        with suppress(FileNotFoundError):
            results[cell] = Simulation.load(file)
    missing = [cell for cell in jobs if cell not in results]

    # Some back ends, such as multiprocessing, return nothing until the end, and pickle no lambda.
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    parallel = joblib.Parallel(return_as="generator_unordered" if streams else "list", batch_size=1)
    threads = None if joblib.effective_n_jobs(None) == 1 else 1
    calls = (partial(_run, c, jobs[c], threads, None if streams else files.get(c)) for c in missing)
    if not streams:
        calls = (joblib.wrap_non_picklable_objects(call, keep_wrapper=False) for call in calls)
    with progress_bar("Sweeping", len(missing), progress) as advance:
        for cell, result in parallel(joblib.delayed(call)() for call in calls):
            results[cell] = result
            if files and not files[cell].exists():
                result.save(files[cell])
            advance(1)
    return Sweep({cell: results[cell] for cell in jobs})


def _files(folder: Path, jobs: dict[Cell, dict[str, Any]]) -> dict[Cell, Path]:
    """Each is named after all that decides its result, so a stale one is never looked at."""
    from dynamics.simulation.digests import digests

    folder.mkdir(parents=True, exist_ok=True)
    names = digests(job | {"workers": None} for job in jobs.values())
    return {cell: folder / f"{name}.npz" for cell, name in zip(jobs, names, strict=True)}


def _run(
    cell: Cell, job: dict[str, Any], threads: int | None, file: Path | None
) -> tuple[Cell, Simulation]:
    result = simulate(**{"workers": threads, **job}, progress=False)
    if file is not None and file.parent.is_dir():
        result.save(file)
    return cell, result
