"""One adaptive step on an active set, by Dormand and Prince's method of order 8.

For independent arms all of it is compiled. For other models the same code runs in the interpreter.
"""

import math
from typing import Any

import numpy as np
from scipy.integrate import DOP853

from allocation.core.compiled import kernel
from allocation.core.interface import Floats
from dynamics.flows.sliding import ActiveSet, point_on

# Each table has a column for each stage: twelve for the step, its end, and three for interpolating.
END, STAGES = 12, 16


def _table(*rows: Floats) -> Floats:
    return np.array([np.pad(row, (0, STAGES - len(row))) for row in rows])


_FIRST, _LAST, _WHOLE = *np.eye(STAGES)[[0, END]], _table(DOP853.B)[0]
NODES = _table(*DOP853.A, _WHOLE, *DOP853.A_EXTRA)
ERRORS = _table(DOP853.E5, DOP853.E3)
INTERPOLANT = _table(_WHOLE, _FIRST - _WHOLE, 2 * _WHOLE - _FIRST - _LAST, *DOP853.D)


@kernel
def step(
    source: Any,
    active_set: ActiveSet,
    state: Floats,
    velocity: Floats,
    length: float,
    least: float,
    tol: float,
) -> tuple[Floats, float, float]:
    """Step as far as the tolerance allows, up to `length`.

    Return the velocity at each stage; the length taken, which is 0 if it had to be under `least`;
    and a length for the next step.
    """
    stages, growth = np.zeros((STAGES, len(state))), 10.0
    _put(stages, 0, velocity)
    while length > least:
        error = 0.0
        for stage in range(1, STAGES):
            error = length * _error(stages, state, tol) if stage == END else error
            if error >= 1:
                break
            node = _node(state, stages, length, stage)
            _put(stages, stage, point_on(source, active_set, node)[2])
        else:
            return stages, length, length * min(growth, 0.9 * max(error, 1e-10) ** -0.125)
        length, growth = length * max(0.2, 0.9 * error**-0.125), 1.0
    return stages, 0.0, 0.0


@kernel
def _put(stages: Floats, stage: int, velocity: Floats) -> None:
    for i in range(len(velocity)):
        stages[stage, i] = velocity[i]


@kernel
def _node(state: Floats, stages: Floats, length: float, stage: int) -> Floats:
    """The state at which a stage is taken."""
    node = np.empty(len(state))
    for i in range(len(state)):
        move = 0.0
        for earlier in range(stage):
            move += NODES[stage, earlier] * stages[earlier, i]
        node[i] = state[i] + length * move
    return node


@kernel
def between(state: Floats, stages: Floats, start: float, length: float, t: float) -> Floats:
    """The state partway through a step, to order 7."""
    share, moved = (t - start) / length, state.copy()
    for stage in range(STAGES):
        weight = 0.0
        for power in range(len(INTERPOLANT) - 1, -1, -1):
            weight = (weight + INTERPOLANT[power, stage]) * (1 - share if power % 2 else share)
        for i in range(len(state)):
            moved[i] += length * weight * stages[stage, i]
    return moved


@kernel
def _error(stages: Floats, state: Floats, tol: float) -> float:
    """For each unit of a step's length, as a share of the error allowed; infinite for a NaN."""
    fifth = third = 0.0
    for i in range(len(state)):
        fine = rough = 0.0
        for stage in range(END):
            fine += ERRORS[0, stage] * stages[stage, i]
            rough += ERRORS[1, stage] * stages[stage, i]
        allowed = tol + 1e-13 * abs(state[i])
        fifth, third = fifth + (fine / allowed) ** 2, third + (rough / allowed) ** 2
    if not fifth + third < math.inf:
        return math.inf
    return fifth / math.sqrt((fifth + third / 100) * len(state)) if fifth else 0.0
