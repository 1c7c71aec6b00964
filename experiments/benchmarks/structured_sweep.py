"""Certificates and times for random instances of each structured model, and some IDS flows."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import allocation as al
import dynamics
from experiments.benchmarks.sweep import is_unfinished, own_gap
from experiments.claims import Claim, at_most, noted
from experiments.lab import Lab
from experiments.references.structured_instances import KINDS, instance

FLOWS = 5
SLOWEST = 100  # times the median of its kind
SUSPECT = 5  # a solve that took this many medians may have compiled something, and is timed again


class Outcome(NamedTuple):
    seconds: float
    gap: float
    """That of the answer which was found. It is infinite after a failure."""
    unfinished: bool = False
    """Whether there were too many other right answers to search."""


def measure(lab: Lab) -> Iterator[Claim]:
    count = lab.size(300, 12)
    seeds = range(lab.seed * count, (lab.seed + 1) * count)
    for kind in KINDS:
        yield from lab.step(kind, solve_all, kind, seeds, False)
        yield from lab.step(f"{kind}, wide", solve_all, kind, seeds, True)
        if kind != "kinks":  # a flow needs a gradient everywhere
            yield from lab.step(f"{kind}, flows", flows, kind, seeds)


def well_posed(kind: str, seeds: range, wide: bool) -> Iterator[int]:
    """The seeds that are not bad input, such as a tie. Any error after that is a failure."""
    for seed in seeds:
        try:
            al.pitfalls(*instance(kind, seed, wide)[:2])
        except ValueError:
            continue
        yield seed


def attempt(kind: str, seed: int, wide: bool) -> Outcome:
    model, query, options = instance(kind, seed, wide)
    start = time.process_time()
    try:
        solution = al.solve(model, query, **options)
    except (al.ConvergenceError, ValueError):
        return Outcome(time.process_time() - start, math.inf)
    seconds = time.process_time() - start
    return Outcome(seconds, own_gap(solution, model, options), is_unfinished(solution))


def solve_all(kind: str, seeds: range, wide: bool) -> Iterator[Claim]:
    name = f"{kind}, means over five orders" if wide else kind
    found = {seed: attempt(kind, seed, wide) for seed in well_posed(kind, seeds, wide)}
    median = np.median([each.seconds for each in found.values()])
    for seed in [seed for seed, each in found.items() if each.seconds > SUSPECT * median]:
        found[seed] = min(found[seed], attempt(kind, seed, wide))
    seconds, gaps, unfinished = np.array(list(found.values())).T

    failed = [seed for seed, each in found.items() if not each.gap <= 1e-8]
    detail = f"seeds {failed}" if failed else f"largest gap {gaps.max():.1e}"
    yield at_most(f"{name}: failures in {len(found)}", len(failed), 0, detail=detail)
    slowest = max(found, key=found.__getitem__)
    detail = f"seed {slowest}: {1e3 * seconds.max():.0f} ms against {1e3 * median:.2g} ms"
    yield at_most(f"{name}: slowest over median", seconds.max() / median, SLOWEST, "×", detail)
    if unfinished.any():
        yield noted(f"{name}: with too many right answers to search", unfinished.sum())


def flows(kind: str, seeds: range) -> Iterator[Claim]:
    shortfalls: list[float] = []
    for seed in well_posed(kind, seeds, False):
        model, query, _ = instance(kind, seed)
        if model.actions > 1 and al.solve(model, query).gamma < math.inf:
            try:
                shortfalls.append(dynamics.flow(model, query, gap=1e-5).gap[-1])
            except al.ConvergenceError:
                shortfalls.append(1.0)
        if len(shortfalls) == FLOWS:
            break
    yield at_most(f"{kind}: worst end of {len(shortfalls)} ids flows", max(shortfalls), 1e-4)
