"""Certificates for random instances of each structured model, and the IDS flow on some of them."""

from collections.abc import Iterator

import allocation as al
import dynamics
from experiments.claims import Claim, at_most
from experiments.structured_instances import KINDS, instance

SOLVES, FLOWS = 500, 5


def run() -> Iterator[Claim]:
    for kind in KINDS:
        shortfalls: list[float] = []
        gaps, refused, failed = [], 0, 0
        for seed in range(SOLVES):
            try:
                model, query, options = instance(kind, seed)
                gaps.append((solution := al.solve(model, query, **options)).gap)
                if len(shortfalls) < FLOWS and model.actions > 1 and len(solution.pitfalls):
                    shortfalls.append(dynamics.flow(model, query, gap=1e-5).gap[-1])
            except al.ConvergenceError:
                failed += 1
            except ValueError:  # such as a tie
                refused += 1
        detail = f"largest gap {max(gaps):.1e}; {refused} of {SOLVES} were bad input"
        yield at_most(f"{kind}: failures", failed, 0, detail=detail)
        if shortfalls:
            yield at_most(f"{kind}: worst end of {FLOWS} ids flows", max(shortfalls), 1e-4)
