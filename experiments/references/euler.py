"""The usual way to draw the IDS flow: small fixed steps toward the lowest pitfall's h.

Each function starts at the centre, and says whether it reached the gap by the horizon.
"""

import math

import numpy as np

import allocation as al
from allocation.arms.pitfalls import ArmPitfalls
from allocation.core.compiled import kernel
from allocation.families.divergences import Family
from allocation.queries.levels import minimise, price
from allocation.queries.terms import Records


def euler(solution: al.Solution, step: float, gap: float, horizon: float) -> bool:
    """A Python loop over the compiled pitfalls."""
    p, choices = np.full(len(solution.p), 1 / len(solution.p)), np.eye(len(solution.mu))
    for _ in range(int(horizon / step)):
        at = solution.pitfalls.evaluate(p)
        lowest = at.values[x := at.values.argmin()]
        if lowest >= solution.gamma * (1 - gap):
            return True
        p *= 1 - step + step / lowest * at.mix(choices[x])
    return False


def compiled_euler(solution: al.Solution, step: float, gap: float, horizon: float) -> bool:
    """The same with the loop compiled too, for pairs. Only this needs names that aren't public."""
    pitfalls: ArmPitfalls = solution.pitfalls
    p = np.full(pitfalls.actions, 1 / pitfalls.actions)
    enough, steps = solution.gamma * (1 - gap), int(horizon / step)
    return _steps(pitfalls.family, pitfalls.table.terms, pitfalls.rows, p, step, enough, steps)


@kernel
def _steps(
    family: Family,
    terms: Records,
    rows: Records,
    p: np.ndarray,
    step: float,
    enough: float,
    steps: int,
) -> bool:
    for _ in range(steps):
        lowest, row, level = math.inf, rows[0], 0j
        for x in range(len(rows)):
            value, where = minimise(family, terms, rows[x], p)
            if value < lowest:
                lowest, row, level = value, rows[x], where
        if lowest >= enough:
            return True
        for index in row["challenger"], row["first"]:
            term = terms[index]
            p[term["arm"]] *= 1 + step / (1 - step) * price(family, term, level)[0] / lowest
        for arm in range(len(p)):
            p[arm] *= 1 - step
    return False
