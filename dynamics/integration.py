"""Follow a field with SciPy's integrators, from each switch to the next."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import DOP853, LSODA
from scipy.optimize import brentq

from allocation.errors import ConvergenceError
from allocation.interface import Floats
from dynamics.fields import Field, Point

MOST_STEPS = 200_000
EXPLICIT_STEPS = 40  # without a switch; after that the field is probably stiff
CRAWL = 2_000  # steps over which to notice that time has all but stopped
SPACING = 0.1  # the most time between rows, or a share of the time so far past t = 10


class IntegrationError(ConvergenceError):
    """The integrator could not follow the field."""


class Row(NamedTuple):
    """One moment of a path. At a switch, `field` is the one that holds from then on."""

    t: float
    point: Point
    field: Field


def follow(field: Field, state: Floats, horizon: float, tol: float) -> Iterator[Row]:
    """Rows from time 0 to the horizon: at each step and each switch, and between long steps."""
    field = field.switched(state)
    yield (row := Row(0.0, field.point(state), field))
    stepper, checked = _Stepper(row, horizon, tol, field.switches), 0.0
    for count in range(1, MOST_STEPS):
        for reached in stepper.advance(row.t):
            if not field.margin(reached.point) > 0:
                t = stepper.switch_time(row.t, reached.t)
                field = field.switched(state := stepper.between(t))
                yield (row := Row(t, field.point(state), field))
                stepper = _Stepper(row, horizon, tol, True, first_step=stepper.solver.step_size)
                break
            yield (row := reached)
        if row.t >= horizon:
            return
        if stepper.explicit and stepper.steps == EXPLICIT_STEPS:
            stepper = _Stepper(row, horizon, tol, False)
        if count % CRAWL == 0:
            if row.t - checked < 1e-4 * checked:
                break
            checked = row.t
    raise IntegrationError(
        f"the integrator could only crawl, at t = {row.t:.6g} and p = {row.point.p}. The field "
        "jumps or oscillates fast there: smooth it, or lower its sharpness or the horizon"
    )


class _Stepper:
    """One run of an integrator on one field. An explicit method restarts faster after a switch."""

    def __init__(
        self, row: Row, horizon: float, tol: float, explicit: bool, first_step: float | None = None
    ) -> None:
        self.field, self.last, self.explicit, self.steps = row.field, row.point, explicit, 0
        self.curve: Any = None
        if first_step is not None:
            first_step = min(first_step, horizon - row.t) or None
        # A state is a log, so its absolute error is the relative error of a share.
        options = {"rtol": 1e-13, "atol": tol, "first_step": first_step}
        method = DOP853 if explicit else LSODA
        self.solver = method(self._velocity, row.t, row.point.state.copy(), horizon, **options)

    def advance(self, start: float) -> Iterator[Row]:
        """Take one step, and give the rows after `start` that it covers."""
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lsoda:")
            message = self.solver.step()
        end, state = self.solver.t, self.solver.y
        if self.solver.status == "failed" or not np.isfinite(state).all():
            raise IntegrationError(f"the integrator failed at t = {end:.6g}: {message or 'NaN'}")
        self.steps, self.curve, point = self.steps + 1, None, self._point(state)
        parts = int((end - start) / (SPACING * max(1, end / 10))) + 1
        for part in range(1, parts):
            t = start + (end - start) * part / parts
            yield Row(t, self._point(self.between(t)), self.field)
        yield Row(end, point, self.field)

    def between(self, t: float) -> Floats:
        """The state at a time within the last step."""
        self.curve = self.curve or self.solver.dense_output()
        return self.curve(t)

    def switch_time(self, before: float, after: float) -> float:
        def margin(t: float) -> float:
            return self.field.margin(self._point(self.between(t)))

        try:
            return brentq(margin, before, after, xtol=1e-300, rtol=1e-12)
        except ValueError:  # rounding has put both ends on one side, so either will do
            return after

    def _velocity(self, _: float, state: Floats) -> Floats:
        if not np.isfinite(state).all():
            return np.full(len(state), np.nan)
        return self._point(state).velocity

    def _point(self, state: Floats) -> Point:
        if self.last.state.tobytes() != state.tobytes():
            self.last = self.field.point(state.copy())
        return self.last
