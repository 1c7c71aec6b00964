"""One predictor-corrector step on the KKT conditions of

    minimise c·w  subject to  log C_x(w) = s_x,  w ≥ 0,  s ≥ 0.

The multipliers are y for w ≥ 0 and ν for the pitfalls; μ is ν normalised. The conditions are
c = Σ ν_x ∇log C_x + y, with w y = 0 and s ν = 0. The state holds `primal` = (w, s) and
`dual` = (y, ν).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from allocation.core.compiled import formula, generic, kernel
from allocation.core.interface import Evaluation, Floats

CENTRING_STEPS = 60  # that `barrier_path` may take for one τ. Under twenty is usual
SCRATCH = 7  # rows that `step` works in
KEPT = 0.1  # the least share of a slack that such a step leaves. 0.3 and 0.6 took more steps


@generic
def mix(at: Evaluation, mu: Floats) -> Floats:
    raise NotImplementedError


@generic
def along(at: Evaluation, direction: Floats) -> Floats:
    raise NotImplementedError


@generic
def factorise(at: Evaluation, outer: Floats, inner: Floats, diagonal: Floats) -> Any:
    raise NotImplementedError


@generic
def backsolve(factor: Any, right: Floats) -> Floats:
    raise NotImplementedError


@generic
def mix_into(at: Evaluation, mu: Floats, total: Floats) -> None:
    """This and the next two are for an evaluation that must not allocate to override."""
    _copy(mix(at, mu), total)


@generic
def along_into(at: Evaluation, direction: Floats, change: Floats) -> None:
    _copy(along(at, direction), change)


@generic
def backsolve_into(factor: Any, right: Floats, solution: Floats) -> None:
    _copy(backsolve(factor, right), solution)


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for k in range(len(target)):  # a slice would take numba a second more to compile
        target[k] = source[k]


@kernel
def weigh(values: Floats, nu: Floats, mu: Floats) -> None:
    """Write μ, from the multipliers of log C_x."""
    total = 0.0
    for x in range(len(nu)):
        mu[x] = nu[x] / values[x]
        total += mu[x]
    for x in range(len(nu)):
        mu[x] *= 1 / total


def spread(guess: Floats, costs: Floats) -> Floats:
    """Weights that spend half as the guess says, and half evenly."""
    w = guess / np.sqrt(costs)
    return w + costs @ w / len(w) / costs


def step(
    at: Evaluation,
    costs: Floats,
    primal: Floats,
    dual: Floats,
    caution: float,
    goal: float,
    scratch: Floats,
) -> float:
    """Move `primal` and `dual` in place, and return the share of the full step that was taken.

    The products primal·dual are aimed at no less than `caution` times their present sum, nor less
    than `goal` times the cost: much lower, and rounding in C_x would outweigh the slacks.
    """
    n, size, values = len(costs), len(primal), at.values
    move, shift, right, pull = scratch[0], scratch[1], scratch[5, :n], scratch[6, : size - n]
    cost, now = _linearise(values, costs, primal, dual, scratch)
    factor = factorise(at, move[n:size], shift[n:size], right)

    # Predict with products of 0. Then aim as low as that went well, less its second-order error.
    length = 1.0
    for correcting in range(2):
        _aim_slacks(values, dual, scratch)
        mix_into(at, pull, right)
        _aim_weights(costs, scratch)
        backsolve_into(factor, right, move[:n])
        along_into(at, move[:n], pull)
        room = _complete_move(values, primal, dual, scratch)
        if correcting:
            length = min(1.0, (1 - max(min(0.1, now / cost), 1e-3, caution)) * room)
        else:
            _retarget(primal, dual, min(1.0, room), now, max(caution * now, goal * cost), scratch)
    _advance(primal, dual, length, scratch)
    return length


# The loops of `step` are kernels, so that they are compiled even where the evaluation is not.
# The rows of `scratch` are: the primal and the dual move; the products' targets; 1/primal; the
# excess of log C_x over its slack; the right-hand side; and a number for each pitfall.


@kernel
def _linearise(
    values: Floats, costs: Floats, primal: Floats, dual: Floats, scratch: Floats
) -> tuple[float, float]:
    """Write the weights of Newton's matrix. Return the cost, and the sum of the products."""
    outer, inner, targets, inverses = scratch[0], scratch[1], scratch[2], scratch[3]
    n, excess, diagonal = len(costs), scratch[4], scratch[5]
    cost = now = 0.0
    for i in range(n):
        inverses[i] = 1 / primal[i]
        diagonal[i] = dual[i] * inverses[i]
        cost += costs[i] * primal[i]
    for k in range(n, len(primal)):
        # A slack smaller than the last step's error would pin the next step to a stale boundary.
        height = np.log(values[k - n])
        primal[k] = max(primal[k], abs(height))
        excess[k], inverses[k] = height - primal[k], 1 / primal[k]
        inner[k] = dual[k] / values[k - n]
        outer[k] = inner[k] / values[k - n] * (1 + inverses[k])
    for k in range(len(primal)):
        now, targets[k] = now + primal[k] * dual[k], 0.0
    return cost, now


@kernel
def _aim_slacks(values: Floats, dual: Floats, scratch: Floats) -> None:
    """Write each gradient's weight in the right-hand side."""
    targets, inverses, excess, pull = scratch[2], scratch[3], scratch[4], scratch[6]
    for x in range(len(values)):
        k = len(dual) - len(values) + x
        pull[x] = (targets[k] - dual[k] * excess[k]) * inverses[k] / values[x]


@kernel
def _aim_weights(costs: Floats, scratch: Floats) -> None:
    targets, inverses, right = scratch[2], scratch[3], scratch[5]
    for i in range(len(costs)):
        right[i] += targets[i] * inverses[i] - costs[i]


@kernel
def _complete_move(values: Floats, primal: Floats, dual: Floats, scratch: Floats) -> float:
    """From the weights' move, write the others. Return how far they can go and stay positive."""
    move, shift, targets, inverses = scratch[0], scratch[1], scratch[2], scratch[3]
    n, excess, change = len(primal) - len(values), scratch[4], scratch[6]
    for k in range(n, len(primal)):
        move[k] = change[k - n] / values[k - n] + excess[k]
    for k in range(len(primal)):
        shift[k] = (targets[k] - dual[k] * move[k]) * inverses[k] - dual[k]
    return min(_room(primal, move), _room(dual, shift))


@kernel
def _retarget(
    primal: Floats, dual: Floats, length: float, now: float, least: float, scratch: Floats
) -> None:
    """Mehrotra's targets, from the predicted move. `least` is the lowest sum to aim for."""
    move, shift, targets, predicted = scratch[0], scratch[1], scratch[2], 0.0
    for k in range(len(primal)):
        predicted += (primal[k] + length * move[k]) * (dual[k] + length * shift[k])
    aim = max((predicted / now) ** 2 * now, least) / len(primal)
    for k in range(len(primal)):
        targets[k] = aim - length * move[k] * shift[k]


@kernel
def _advance(primal: Floats, dual: Floats, length: float, scratch: Floats) -> None:
    for k in range(len(primal)):
        primal[k] += length * scratch[0, k]
        dual[k] += length * scratch[1, k]


@formula
def _room(point: Floats, direction: Floats) -> float:
    """How far a positive point can go in a direction before an entry reaches 0."""
    worst = 1e-300
    for k in range(len(point)):
        worst = max(worst, -direction[k] / point[k])
    return 1 / worst


def barrier_path(
    evaluate: Callable[[Floats], Evaluation],
    soften: Callable[[float], None],
    costs: Floats,
    w: Floats,
    shrink: float,
    goal: float,
    steps: int,
) -> Iterator[tuple[Evaluation, Floats, Floats]]:
    """The same equations, with every product held at τ and a line search: slow, but it can't cycle.

    Each step lowers c·w − τ Σ log w − τ Σ log log C_x, which is convex. Near its minimum τ shrinks.
    It yields the evaluation, the weights and (y, ν). `soften` is told each τ's gap, and may round
    the bends of C_x by as much, so that the minimum stays quick to find.
    """

    def descent(at: Evaluation, w: Floats) -> Floats:
        return at.mix(tau / np.log(at.values) / at.values) + tau / w - costs

    def restart(gap: float, w: Floats) -> tuple[Evaluation, Floats]:
        soften(gap)
        if (lowest := (at := evaluate(w)).values.min()) > 1:
            return at, w
        return evaluate(w := w * (1 + gap / 2) / lowest), w

    at, w = restart(1.0, w)
    size = len(w) + len(at.values)
    tau, adrift = costs @ w / size, 0
    for _ in range(steps):
        slacks, right = np.log(at.values), descent(at, w)
        inner = tau / slacks / at.values
        factor = at.factorise(inner / at.values * (1 + 1 / slacks), inner, tau / w**2)
        move = factor.backsolve(right)
        if not (slope := move @ right) > -tau or (adrift := adrift + 1) > CENTRING_STEPS:
            return
        if slope < 1e-4 * tau:
            adrift = 0
            primal, change = np.append(w, slacks), np.append(move, at.along(move) / at.values)
            yield at, w, tau / primal * np.maximum(1 - change / primal, 0)
            if tau * size > goal * (costs @ w):
                tau *= shrink
                at, w = restart(float(tau * size / (costs @ w)), w)
                continue
        low, high, start = 0.0, min(1.0, 0.99 * _room(w, move)), w
        length = high
        for _ in range(50):
            trial = evaluate(point := start + length * move)
            # A step that used up a slack would leave the next ones creeping along the boundary.
            inside = (trial.values - 1 > KEPT * np.expm1(slacks)).all()
            left = move @ descent(trial, point) if inside else -np.inf
            if left >= -0.01 * slope:
                at, w = trial, point
                if left <= 0.3 * slope or length == high or high - low < 0.2 * low:
                    break
            low, high = (length, high) if left > 0 else (low, length)
            length = (low + high) / 2
        else:
            return  # on a kink, or on rounding
