"""kkt-ids on each structured model: its errors, its stopping times and where its shares go."""

from collections.abc import Iterator

import numpy as np

import allocation as al
import dynamics
from experiments.claims import Claim, at_least, at_most
from experiments.structured_examples import examples

DELTA, RUNS = 0.1, 40
BUDGETS, LONG_RUNS = (500, 20_000), 3


def run() -> Iterator[Claim]:
    for name, (model, query) in examples().items():
        stopped = dynamics.simulate(model, query, delta=DELTA, runs=RUNS, progress=False)
        costs = np.ones(model.actions) if model.costs is None else model.costs
        spent = (stopped.counts @ costs).mean() * al.solve(model, query).gamma
        detail = (
            f"{stopped.error:.2f}; samples {stopped.samples:,.0f}, or {spent:.1f}/Γ*; "
            f"{stopped.capped.sum()} of {RUNS} capped"
        )
        yield at_most(f"{name}: error", stopped.error.mean, DELTA, detail=detail)

        long = dynamics.simulate(
            model, query, budget=BUDGETS[-1], record=BUDGETS, runs=LONG_RUNS, progress=False
        )
        assert long.path is not None
        early, late = np.array(
            [[al.check(model, query, p).efficiency for p in row] for row in long.path.p]
        ).T
        detail = f"{late.min():.3f} to {late.max():.3f}; {early.mean():.2f} at {BUDGETS[0]:,}"
        yield at_least(f"{name}: efficiency at {BUDGETS[-1]:,}", late.mean(), 0.9, detail=detail)
