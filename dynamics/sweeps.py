"""`sweep`: simulations over instances, rules and settings, stored as they finish."""

import inspect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynamics.progress import progress_bar
from dynamics.sampling.custom import PythonRule
from dynamics.sampling.names import rule_name
from dynamics.simulation import Simulation
from dynamics.simulator import simulate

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
        folder: Where each finished simulation is stored. A later call reads those whose every
            argument is the same, so a killed sweep resumes. Only this process needs to see it.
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

    files: dict[Cell, Path] = {}
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        files = {cell: Path(folder, f"{_digest(job)}.npz") for cell, job in jobs.items()}
    results = {cell: Simulation.load(file) for cell, file in files.items() if file.exists()}
    missing = [cell for cell in jobs if cell not in results]

    parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
    threads = None if joblib.effective_n_jobs(None) == 1 else 1
    with progress_bar("Sweeping", len(missing), progress) as advance:
        for cell, result in parallel(joblib.delayed(_run)(c, jobs[c], threads) for c in missing):
            results[cell] = result
            if files:
                result.save(files[cell])
            advance(1)
    return Sweep({cell: results[cell] for cell in jobs})


def _run(cell: Cell, job: dict[str, Any], threads: int | None) -> tuple[Cell, Simulation]:
    return cell, simulate(**{"workers": threads, **job}, progress=False)


def _digest(job: dict[str, Any]) -> str:
    """Of all that decides a result, which includes any function in the model or the query."""
    from joblib.hashing import NumpyHasher

    class Hasher(NumpyHasher):
        def save(self, part: Any) -> None:
            super().save(_code(part) if inspect.isfunction(part) else part)

    rule = _code(job["rule"]) if callable(job["rule"]) else job["rule"]
    return str(Hasher().hash(job | {"rule": rule, "workers": None}))


def _code(function: Any) -> tuple[bytes, str]:
    """A function is pickled whole, unless it can be imported: then its module's source counts."""
    import cloudpickle

    module = inspect.getmodule(getattr(function, "func", function))
    source = inspect.getsource(module) if module and module.__name__ != "__main__" else ""
    return cloudpickle.dumps(function), source
