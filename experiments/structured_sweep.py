"""Certificates for random instances of each structured model, and the IDS flow on some of them."""

from collections.abc import Iterator

import allocation as al
import dynamics
from experiments.claims import Claim, at_most
from experiments.lab import Lab
from experiments.structured_instances import KINDS, instance

FLOWS = 5


def measure(lab: Lab) -> Iterator[Claim]:
    count = lab.size(500, 25)
    for kind in KINDS:
        yield from lab.step(kind, solve_all, kind, range(lab.seed * count, (lab.seed + 1) * count))


def solve_all(kind: str, seeds: range) -> Iterator[Claim]:
    shortfalls: list[float] = []
    gaps, refused, failed = [], 0, 0
    for seed in seeds:
        try:
            model, query, options = instance(kind, seed)
            gaps.append((solution := al.solve(model, query, **options)).gap)
            if len(shortfalls) < FLOWS and model.actions > 1 and len(solution.pitfalls):
                shortfalls.append(dynamics.flow(model, query, gap=1e-5).gap[-1])
        except al.ConvergenceError:
            failed += 1
        except ValueError:  # such as a tie
            refused += 1
    detail = f"largest gap {max(gaps, default=0):.1e}; {refused} of {len(seeds)} were bad input"
    yield at_most(f"{kind}: failures", failed, 0, detail=detail)
    if shortfalls:
        yield at_most(f"{kind}: worst end of {len(shortfalls)} ids flows", max(shortfalls), 1e-4)
