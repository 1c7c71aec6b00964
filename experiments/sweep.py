"""Every family and query, on seeded random instances with near ties and extreme scales."""

from collections.abc import Iterator

import numpy as np

import allocation as al
from experiments.claims import Claim, at_most
from experiments.instances import instance

COUNT = 20_000


def run() -> Iterator[Claim]:
    gaps = np.full(COUNT, np.inf)
    for seed in range(COUNT):
        model, query, options = instance(seed)
        try:
            gaps[seed] = al.solve(model, query, **options).gap
        except al.ConvergenceError as error:
            print(f"seed {seed}: {error}")
    yield at_most(f"Failures in {COUNT:,} instances", np.isinf(gaps).sum(), 0)
    yield at_most("Largest gap", gaps.max(), 1e-8, detail=f"median {np.median(gaps):.1e}")
