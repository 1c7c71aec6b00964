"""The time for `ids` to reach a gap of 1e-6, against fixed-step Euler reaching 1e-4.

Euler is given the largest step that works, to within a factor of 1.25, and is not charged for
finding it or for Γ*. The flow's time includes its own solve.
"""

import timeit
from collections.abc import Iterator
from functools import partial

import allocation as al
import dynamics
from experiments.benchmarks.speed import spread
from experiments.benchmarks.timing import against, race
from experiments.claims import Claim, at_least, at_most
from experiments.lab import Lab
from experiments.references.euler import compiled_euler, euler


def measure(lab: Lab) -> Iterator[Claim]:
    for arms in lab.size([10, 100], [10]):
        yield from lab.step(f"{arms} arms", against_euler, arms)


def against_euler(arms: int) -> Iterator[Claim]:
    model = al.Bernoulli(spread(arms))
    slide = partial(dynamics.flow, model, al.BestArm(), gap=1e-6)
    path, solution = slide(), al.solve(model)
    yield at_most(f"K={arms}, the gap that ids reached", path.gap[-1], 1e-6)

    step, horizon = 1e-3 / arms, path.t[-1] + 0.5
    while not compiled_euler(solution, model.means, step, 1e-4, horizon):
        step /= 1.25
    fast = partial(compiled_euler, solution, model.means, step, 1e-4, horizon)
    ours, compiled = race(slide, fast, rounds=3)
    slow = partial(euler, solution, step, 1e-4, horizon)
    looped = min(timeit.repeat(slow, number=1, repeat=max(1, 50 // arms)))
    name, detail = f"K={arms}, over Euler", f"with a step of {step:.1e}"
    same, alone = f"{name} on the same compiled field", f"{name} compiled for this problem alone"
    yield at_least(same, looped / ours, 20, "×", f"{against(ours, looped)}, {detail}")
    yield at_least(alone, compiled / ours, 20, "×", f"{against(ours, compiled)}, {detail}")
