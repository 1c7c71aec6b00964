"""`kkt-ids` as samples grow: its stopping times, its shares and the pitfalls that it detects."""

import math
from collections.abc import Iterator

import numpy as np

import allocation as al
import dynamics
from experiments.claims import Claim, at_most

MEANS = np.array([0.7, 0.6, 0.5, 0.4, 0.3])
QUERIES = {
    "best arm": al.BestArm(),
    "ε-best arm": al.BestArm(0.05),
    "best k": al.BestK(2),
    "threshold": al.Threshold(0.54),
}
RUNS = 400


def run() -> Iterator[Claim]:
    for model in al.Gaussian(MEANS, 0.5), al.Bernoulli(MEANS):
        for name, query in QUERIES.items():
            work, solution = f"{type(model).__name__} {name}", al.solve(model, query)
            near, far = (
                dynamics.simulate(model, query, delta=delta, runs=RUNS).samples
                for delta in (1e-20, 1e-80)
            )
            unit = math.log(1e60) * solution.characteristic_time
            slope = (far.mean - near.mean) / unit
            half = math.hypot(far.high - far.mean, near.high - near.mean) / unit
            detail = f"{slope:.3f} ± {half:.3f} of 1/Γ*; {RUNS} runs at each δ"
            yield at_most(f"{work}, slope's error", 100 * abs(slope - 1), 10, "%", detail)

            long = dynamics.simulate(model, query, budget=10**6, record=[10**6], runs=10)
            off = abs(np.asarray(long.frequencies).mean(axis=0) - solution.mu).max()
            yield at_most(f"{work}, frequencies from μ*", off, 0.02, "", "10 runs of 10⁶ samples")
            off = distance_from_flow(model, query)
            yield at_most(
                f"{work}, shares from the flow", off, 0.02, "", "one run, from 10⁵ to 10⁶"
            )


def distance_from_flow(model: al.Gaussian | al.Bernoulli, query: al.Query) -> float:
    """The most that a share differs, from a start far from p*, in batches of 1%."""
    rng, start = np.random.default_rng(0), np.array([1, 1, 2, 2, 4]) * 10_000
    sd = getattr(model, "sd", None)
    experiment = dynamics.Experiment(
        type(model), 5, query, seed=0, sd=sd, counts=start, means=MEANS
    )
    flow, worst = dynamics.flow(model, query, p0=start / start.sum()), 0.0
    while (total := int(experiment.counts.sum())) < 10**6:
        expected = [np.interp(math.log(total / start.sum()), flow.t, share) for share in flow.p.T]
        worst = max(worst, abs(experiment.counts / total - expected).max())
        arms = experiment.ask(total // 100)
        draws = rng.binomial(1, MEANS[arms]) if sd is None else rng.normal(MEANS[arms], sd[arms])
        experiment.tell(arms, draws)
    return worst
