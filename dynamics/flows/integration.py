"""Follow a field from each switch to the next."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.integrate import LSODA, ode
from scipy.optimize import brentq

from allocation.core.compiled import resolved
from allocation.core.errors import ConvergenceError
from allocation.core.interface import Floats
from dynamics.flows import runge_kutta
from dynamics.flows.fields import Field, PathPoint, Steered
from dynamics.flows.sliding import OVERSHOOT, Ids
from dynamics.flows.steering import softmax, write_velocity

MOST_STEPS = 200_000
EXPLICIT_STEPS = 40  # without a switch; after that the field is probably stiff
CRAWL = 2_000  # steps over which to notice that time has all but stopped
SPACING = 0.1  # the most time between rows, or a share of the time so far past t = 10
MOVE = 0.01  # about the most that a share moves between the rows of a `Steered` field


class IntegrationError(ConvergenceError):
    """The integrator could not follow the field."""


class Step(NamedTuple):
    end: float
    curve: Callable[[float], Floats]
    """The state at each time up to the end."""
    length: float
    """That of the step to try next."""


def follow(
    field: Field, state: Floats, horizon: float, tol: float
) -> Iterator[tuple[PathPoint, Field]]:
    """Rows from time 0 to the horizon: at each step and each switch, and between long steps.

    Each comes with the field that holds from then on.
    """
    field = field.switched(state)
    yield (now := field.path_point(0.0, state)), field
    if field.step:
        yield from ((row, field) for row in _fixed_steps(field, now, horizon))
        return
    steps, checked = _steps(field, now, 0.1 / max(1, abs(now.velocity).max()), horizon, tol), 0.0
    for count in range(1, MOST_STEPS):
        start, (end, curve, length) = now.t, next(steps)
        parts = int((end - start) / (SPACING * max(1, end / 10))) + 1
        for left in reversed(range(parts)):
            t = end - (end - start) * left / parts
            if not (reached := field.path_point(t, curve(t))).margin > 0:
                t = _switch_time(field, curve, now, reached)
                field = field.switched(state := curve(t))
                yield (now := field.path_point(t, state)), field
                steps = _steps(field, now, length, horizon, tol)
                break
            yield (now := reached), field
        if now.t >= horizon:
            return
        if count % CRAWL == 0:
            if now.t - checked < 1e-4 * checked:
                break
            checked = now.t
    raise IntegrationError(
        f"the integrator could only crawl, at t = {now.t:.6g} and p = {now.p}. The field "
        "jumps or oscillates fast there: smooth it, or lower its sharpness or the horizon"
    )


def _fixed_steps(field: Field, now: PathPoint, horizon: float) -> Iterator[PathPoint]:
    """The last third has a tenth of the step, so that the path ends near its rest point."""
    for t in np.linspace(0, horizon, int(2 * horizon / SPACING) + 2)[1:].tolist():
        step = field.step / (10 if t > 2 / 3 * horizon else 1)
        yield (now := field.path_point(t, field.advance(now.state, t - now.t, step)))


def _switch_time(
    field: Field, curve: Callable[[float], Floats], before: PathPoint, after: PathPoint
) -> float:
    known = {before.t: before.margin, after.t: after.margin}

    def margin(t: float) -> float:
        found = known[t] if t in known else field.path_point(t, curve(t)).margin
        return 0.0 if abs(found) < OVERSHOOT / 100 else found

    try:
        return brentq(margin, before.t, after.t, xtol=1e-300, rtol=1e-12)
    except ValueError:  # rounding has put both ends on one side, so either will do
        return after.t


def _steps(
    field: Field, start: PathPoint, length: float, horizon: float, tol: float
) -> Iterator[Step]:
    """Steps on one field. Where there are switches, an explicit method restarts faster."""
    t, state, velocity = start.t, start.state, start.velocity
    if isinstance(field, Steered):
        yield from _strides(field, start, length / 10, horizon, tol)
    if isinstance(field, Ids):
        source, active_set = field.problem.source, field.active_set.narrowed()
        for _ in range(EXPLICIT_STEPS):
            longest = min(length, horizon - t)
            stages, taken, length = runge_kutta.step(
                source, active_set, state, velocity, longest, min(1e-15 * t, longest / 2), tol
            )
            if not taken:
                break
            curve = partial(runge_kutta.between, state, stages, t, taken)
            t = horizon if taken == horizon - t else t + taken
            yield Step(t, curve, length)
            state, velocity = curve(t), stages[runge_kutta.END]
    yield from _stiff_steps(field, t, state, horizon, tol)


def _strides(
    field: Steered, start: PathPoint, length: float, horizon: float, tol: float
) -> Iterator[Step]:
    """Each spans many of LSODA's steps, since a return to Python costs more than one of those."""
    problem, t, p = field.problem, start.t, start.p
    velocity = np.empty_like(start.state)
    given = problem.source, problem.terms, problem.rows, field.steering, velocity
    write = partial(resolved(write_velocity, *given, start.state), *given)
    solver = ode(lambda _, state: write(state) or velocity).set_initial_value(start.state, t)
    solver.set_integrator("lsoda", rtol=1e-13, atol=tol, nsteps=MOST_STEPS)
    while True:
        t = min(t + length, horizon)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            state = solver.integrate(t).copy()
        if not (solver.successful() and np.isfinite(state).all()):
            raise IntegrationError(
                f"the integrator failed or could only crawl, at t = {solver.t:.6g}: lower the "
                "sharpness or the horizon"
            )
        before, p = p, softmax(state[: len(p)])
        length *= MOVE / max(abs(p - before).max(), MOVE / 2)
        length = min(length, 0.99 * SPACING * max(1, t / 10))
        yield Step(t, lambda _, state=state: state, length)  # type: ignore[misc]


def _stiff_steps(
    field: Field, t: float, state: Floats, horizon: float, tol: float
) -> Iterator[Step]:
    def velocity(_: float, state: Floats) -> Floats:
        finite = np.isfinite(state).all()
        return field.point(state).velocity if finite else np.full(len(state), np.nan)

    def curve(t: float) -> Floats:
        return solver.y.copy() if t == solver.t else solver.dense_output()(t)

    # A state is a log, so its absolute error is the relative error of a share.
    solver = LSODA(velocity, t, state.copy(), horizon, rtol=1e-13, atol=tol)
    while True:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lsoda:")
            message = solver.step()
        if solver.status == "failed" or not np.isfinite(solver.y).all():
            raise IntegrationError(
                f"the integrator failed at t = {solver.t:.6g}: {message or 'NaN'}"
            )
        yield Step(float(solver.t), curve, float(solver.step_size))
