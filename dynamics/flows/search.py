"""Search the whole simplex for a point at which a candidate Lyapunov function rises."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

import allocation as al
from allocation.core import validation
from allocation.core.interface import Floats, Objective
from dynamics.flows.fields import Field, OwnField
from dynamics.flows.integration import follow
from dynamics.flows.kinds import make_field
from dynamics.flows.lyapunov import Candidate, OwnFunction
from dynamics.flows.problem import FlowProblem

CLIMBS = 4
DEPTH = 20.0  # how far below the largest the search takes the log of a share


@dataclass(frozen=True, eq=False)
class Counterexample:
    """A start from which the function rises."""

    p: Floats
    mu: Floats
    value: float
    derivative: float


def counterexample(
    model: al.Model | ArrayLike,
    query: Any = None,
    kind: str | OwnField = "ids",
    *,
    function: str | OwnFunction | None = None,
    seed: int = 0,
    samples: int = 1000,
    sharpness: float | None = None,
    beta: float | None = None,
    costs: ArrayLike | None = None,
    objective: Objective = "fixed-confidence",
) -> Counterexample | None:
    """A point at which `function` rises along the flow, or None if the search finds none.

    It tries `samples` random points, from the faces of the simplex to very near the optimum, and
    climbs dV/dt from the most promising. A point counts only if V does rise on the path from it.
    None is evidence, not proof. The other arguments are those of `flow` and `Flow.diagnose`.
    """
    problem = FlowProblem(model, query, costs, objective)
    field = make_field(kind, problem, sharpness=sharpness, beta=beta)
    candidate = Candidate(function, field)

    def slope(state: Floats) -> float:
        """dV/dt for each unit of distance, so that fast regions don't draw the whole search."""
        held = field.switched(state := _allowed(problem, state))
        point = held.point(state)
        length = np.sqrt(np.concatenate(held.shares(point)) @ point.velocity**2)
        return float(np.nan_to_num(candidate.derivative(point, held) / (length + 1e-9), nan=-1e300))

    rng = np.random.default_rng(seed)
    states = [_draw(rng, field) for _ in range(validation.integer("samples", samples, 1))]
    ranked = sorted(states, key=slope, reverse=True)[:CLIMBS]
    options = {"maxfev": max(200, samples // 2), "adaptive": True}
    climbed = (
        minimize(lambda x: -slope(x), x, method="Nelder-Mead", options=options).x for x in ranked
    )
    for state in itertools.chain(ranked, climbed):
        if slope(state) > 0 and (found := _confirmed(candidate, field, _allowed(problem, state))):
            return found
    return None


def _draw(rng: np.random.Generator, field: Field) -> Floats:
    problem, near = field.problem, rng.random() < 0.5
    spread, concentration = 10 ** rng.uniform(-2.5, 0.5), 10 ** rng.uniform(-0.7, 0.7)
    sides = []
    for best in problem.best, problem.best_mu:
        anywhere = rng.dirichlet(np.full(len(best), concentration))
        sides.append(
            best * np.exp(spread * rng.normal(size=len(best))) + 0.1 * spread**2 * anywhere
            if near
            else anywhere
        )
    return field.state(*(side + 1e-300 for side in sides))


def _allowed(problem: FlowProblem, state: Floats) -> Floats:
    """A state near this one that is not too deep in a corner, and meets any constraints."""
    state, arms = np.maximum(state - state.max(), -DEPTH), len(problem.best)
    if (balance := problem.pitfalls.balance) is not None:
        p = balance.settled(problem.samples(np.exp(state[:arms])))
        state[:arms] = np.log(problem.spending(p))
    return state


def _confirmed(candidate: Candidate, field: Field, state: Floats) -> Counterexample | None:
    """Follow the flow a short way, since a difference can mislead next to a kink."""
    field = field.switched(state)
    start = field.point(state)
    value, derivative = candidate.value(start), candidate.derivative(start, field)
    time = 1e-3 / max(abs(start.velocity).max(), 1e-2)
    path = (held.point(row.state) for row, held in follow(field, state, time, 1e-12))
    rise = max(map(candidate.value, path)) - value
    if not rise > max(0.01 * time * derivative, 1e-10 * abs(value)):
        return None
    problem = field.problem
    return Counterexample(problem.samples(start.p), problem.merged(start.mu), value, derivative)
