"""kkt-ids on each structured model: its errors, its stopping times and where its shares go."""

from collections.abc import Iterator

import numpy as np

import allocation as al
import dynamics
from experiments.claims import Claim, at_least, at_most
from experiments.lab import Lab
from experiments.references.structured_examples import Example, examples

DELTA, RUNS = 0.1, 40
BUDGETS, LONG_RUNS = (500, 20_000), 3


def measure(lab: Lab) -> Iterator[Claim]:
    for name, example in list(examples().items())[:: lab.size(1, 7)]:
        yield from lab.step(name, sample, name, example, lab.seed)


def sample(name: str, example: Example, seed: int) -> Iterator[Claim]:
    model, query = example
    stopped = dynamics.simulate(model, query, delta=DELTA, runs=RUNS, seed=seed)
    costs = np.ones(model.actions) if model.costs is None else model.costs
    spent = (stopped.counts @ costs).mean() * al.solve(model, query).gamma
    detail = (
        f"samples {stopped.samples:,.0f}, or {spent:.1f}/Γ*; "
        f"{stopped.capped.sum()} of {RUNS} capped"
    )
    yield at_most(f"{name}: error", stopped.error, DELTA, "%", detail)

    long = dynamics.simulate(
        model, query, budget=BUDGETS[-1], record=BUDGETS, runs=LONG_RUNS, seed=seed
    )
    assert long.path is not None
    early, late = np.array(
        [[al.check(model, query, p).efficiency for p in row] for row in long.path.p]
    ).T
    detail = f"{late.min():.3f} to {late.max():.3f}; {early.mean():.2f} at {BUDGETS[0]:,}"
    yield at_least(f"{name}: efficiency at {BUDGETS[-1]:,}", late.mean(), 0.9, detail=detail)
