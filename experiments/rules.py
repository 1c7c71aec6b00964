"""Mean stopping times on Garivier and Kaufmann's (2016) two instances, at δ = 0.1."""

from collections.abc import Iterator
from functools import partial

import allocation as al
import dynamics
from experiments.claims import Claim, at_most

RUNS = 10_000
INSTANCES = {
    "First": ([0.5, 0.45, 0.43, 0.4], {"track-and-stop": 4052, "lucb": 8437}, 2.0),
    "Second": ([0.3, 0.21, 0.2, 0.19, 0.18], {"track-and-stop": 1406, "lucb": 2716}, 2.3),
}
"""The means, the published times, and the most that the proof may cost."""


def run() -> Iterator[Claim]:
    for name, (means, published, price) in INSTANCES.items():
        simulate = partial(dynamics.simulate, al.Bernoulli(means), None, delta=0.1, runs=RUNS)
        found = {rule: simulate(rule, threshold="heuristic") for rule in [*published, "kkt-ids"]}
        for rule, theirs in published.items():
            off = 100 * abs(found[rule].samples.mean / theirs - 1)
            yield at_most(
                f"{name}, {rule}, from the published {theirs:,}", off, 6, "%", _detail(found[rule])
            )

        ids, proven = found["kkt-ids"], simulate("kkt-ids")
        ratio = ids.samples.mean / found["track-and-stop"].samples.mean
        yield at_most(f"{name}, kkt-ids over track-and-stop", ratio, 1.06, "×", _detail(ids))
        ratio = proven.samples.mean / ids.samples.mean
        yield at_most(f"{name}, the default over the heuristic", ratio, price, "×", _detail(proven))
        other = simulate("kkt-ids", threshold="kaufmann-koolen", runs=RUNS // 10)
        ratio = proven.samples.mean / other.samples.mean
        yield at_most(f"{name}, the default over kaufmann-koolen", ratio, 1, "×", _detail(other))


def _detail(result: dynamics.Simulation) -> str:
    runs, capped = len(result.correct), result.capped.sum()
    return f"{result.samples:,.0f}; error {result.error:.2%}; {runs:,} runs, {capped} capped"
