"""Every family and query, on seeded random instances with near ties and extreme scales."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
from allocation import style
from allocation.core.interface import Floats
from allocation.solvers.problem import pose
from allocation.solvers.searching import UNFINISHED
from experiments.claims import Claim, at_most
from experiments.lab import Lab
from experiments.references.instances import instance

BLOCK, TOLERANCE = 1000, 1e-8
WIDTH = "single"


def measure(lab: Lab) -> dict[str, Floats]:
    count = lab.size(20, 1) * BLOCK
    seeds = np.arange(count) + lab.seed * count
    blocks = [lab.step(f"from {part[0]}", gaps, part) for part in seeds.reshape(-1, BLOCK).tolist()]
    return {"seeds": seeds, "gaps": np.concatenate(blocks)}


def gaps(seeds: list[int]) -> Floats:
    """A failure's gap is infinite."""
    found = np.full(len(seeds), np.inf)
    for place, (model, query, options) in enumerate(map(instance, seeds)):
        with suppress(al.ConvergenceError):
            found[place] = own_gap(al.solve(model, query, **options), model, query, options)
    return found


def own_gap(solution: al.Solution, model: al.Model, query: Any, options: dict[str, Any]) -> float:
    """The gap; but if there were too many right answers to search, that of the one found."""
    if UNFINISHED not in solution.note:
        return float(solution.gap)
    return pose(model, query, **options).certify_answer(solution.pitfalls).gap


def claims(data: dict[str, Floats]) -> Iterator[Claim]:
    found = data["gaps"]
    failed = data["seeds"][np.isinf(found)].tolist()
    detail = f"seeds {failed}" if failed else ""
    yield at_most(f"Failures in {len(found):,} instances", len(failed), 0, detail=detail)
    yield at_most("Largest gap", found.max(), TOLERANCE, detail=f"median {np.median(found):.1e}")


def draw(data: dict[str, Floats], figure: Figure) -> None:
    ax = figure.subplots()
    ax.hist(data["gaps"].clip(1e-16, 1e-6), np.geomspace(1e-16, 1e-6, 41).tolist())
    ax.axvline(TOLERANCE, color=style.ACCENT, linestyle="--", label="target")
    ax.set(xscale="log", xlabel="the certificate's gap (the ends hold all beyond)")
    ax.set_ylabel("instances")
    ax.legend()
