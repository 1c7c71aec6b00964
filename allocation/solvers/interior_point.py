"""The general solver: a primal-dual interior-point method on a growing shortlist of pitfalls.

C_x is homogeneous, so the best rate per unit of cost is 1/c·w for the cheapest weights w that
bring every C_x to 1. That is a smooth convex problem, and its multipliers are μ.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from allocation.core.compiled import kernel
from allocation.core.constraints import EqualityConstraints
from allocation.core.evaluations import DenseEvaluation, SparseEvaluation, feasible
from allocation.core.interface import Evaluation, Floats, Ints, Pitfalls
from allocation.solvers import bundle, newton
from allocation.solvers.certificate import Certified, relative_gap, upper_bound

ROUNDS = 200
ITERATIONS = 300


class Pace(NamedTuple):
    caution: float
    """How near the central path to keep, from 0 to 1."""
    goal: float
    """The gap to head for, as a share of the tolerance."""
    patience: int
    """How many iterations may pass without halving the gap."""
    method: Literal["full steps", "bundle", "line search"] = "full steps"
    """The others are slower, but full steps can cycle across a kink or a sharp bend in C_x."""


BOLD, WARY, SLOW = Pace(0.0, 1e-4, 15), Pace(0.1, 1e-2, 30), Pace(0.4, 0.1, 60)
SEARCHING, BUNDLE = Pace(0.1, 1e-2, 60, "line search"), Pace(0.0, 0.1, 0, "bundle")
FEW_ACTIONS = 20  # up to which the bundle method was measured to be the quickest past a stall
ROUGH, ROUGH_GAP = Pace(0.0, 0.05, 15), 0.02
WARM, WARM_MARGIN = Pace(0.02, 1e-4, 8), 0.03  # the slack at a warm start, in place of a half
PROMISING = 0.8  # an action is added with those that beat the rate if it has this share of it


def solve(
    pitfalls: Pitfalls, costs: Floats, min_share: float, tol: float, to_beat: float = 0.0
) -> Certified:
    """The best result found. It returns early once its upper bound falls below `to_beat`."""
    if min_share and pitfalls.balance is not None:
        raise ValueError("min_share can't be set where the shares are not all ours to choose")
    if min_share:  # a floor that doesn't bind has no one height, and steps would wander over it
        free = solve(pitfalls, costs, 0.0, tol, to_beat)
        if free.upper < to_beat or (free.gap <= tol and free.p.min() >= min_share):
            return free
    shortlist, paces = pitfalls.shortlist(), [BOLD]
    actions = None if min_share else shortlist.first_actions()
    if actions is not None:
        shortlist, actions = _survey(pitfalls, shortlist, actions, costs, to_beat)
    results: list[Certified] = []
    while paces and len(results) < ROUNDS:
        if actions is None:
            result, last = _run(shortlist, costs, min_share, paces[0], tol, to_beat)
            stalled, grown = result.gap > tol / 10, False
        else:
            result, stalled, wider = _run_among(shortlist, actions, costs, paces[0], tol, to_beat)
            last, grown, actions = result.p, len(wider) > len(actions), wider
        cost = float(costs @ result.p)
        rate, revised = pitfalls.review(shortlist, result.p, result.mu, result.gamma * cost)
        results.append(result := result._replace(gamma=rate / cost))
        if result.gap <= tol / 10 or result.upper < to_beat:
            return result
        if stalled:  # the planes keep a kink in view when a piece's minimum is held at its cut
            revised = revised.smoothed(result.p, pinned=True)
            if revised is shortlist:
                revised = revised.smoothed(last, pinned=True)
        if revised is shortlist and not grown:
            if paces.pop(0) == BOLD:
                paces = _fallbacks(pitfalls)
            elif min(each.gap for each in results) <= tol:
                break  # what is left is rounding, and not worth the slower runs
            if paces[:1] == [BUNDLE] and pitfalls.kinked:
                revised = pitfalls  # it needs no smooth pieces, of which some may be missing
        shortlist = revised
    return min(results, key=lambda result: result.gap)


def _fallbacks(pitfalls: Pitfalls) -> list[Pace]:
    """What to try, in turn, once bold steps have stalled."""
    if pitfalls.actions <= FEW_ACTIONS or pitfalls.kinked:
        return [WARY, BUNDLE, SLOW, SEARCHING]
    if pitfalls.softened(1.0) is not pitfalls:
        return [WARY, SEARCHING, BUNDLE]
    return [WARY, SLOW, SEARCHING, BUNDLE]


def estimate(pitfalls: Pitfalls, costs: Floats, min_share: float, to_beat: float) -> Certified:
    """Bounds from one quick run, which is often enough to compare the rate with `to_beat`."""
    shortlist = pitfalls.shortlist()
    if shortlist is not pitfalls or pitfalls.first_actions() is not None:
        return solve(pitfalls, costs, min_share, ROUGH_GAP, to_beat)
    return _run(pitfalls, costs, min_share, ROUGH, ROUGH_GAP, to_beat)[0]


def resume(
    pitfalls: Pitfalls, costs: Floats, min_share: float, tol: float, to_beat: float, near: Floats
) -> Certified:
    """One run from shares `near` the optimum. It takes few steps, or gives up after few."""
    return _run(pitfalls, costs, min_share, WARM, tol, to_beat, near)[0]


def _survey(
    pitfalls: Pitfalls, shortlist: Pitfalls, actions: Ints, costs: Floats, to_beat: float
) -> tuple[Pitfalls, Ints]:
    """Gather the pitfalls and actions that matter, by rough solutions that take few steps."""
    for _ in range(ROUNDS):
        result, _, wider = _run_among(shortlist, actions, costs, ROUGH, ROUGH_GAP, to_beat)
        rate = result.gamma * float(costs @ result.p)
        lowest, shortlist = pitfalls.review(shortlist, result.p, result.mu, rate)
        grown, actions = len(wider) > len(actions), wider
        if (lowest >= rate and (result.gap <= ROUGH_GAP or not grown)) or result.upper < to_beat:
            break
    return shortlist, actions


def _run_among(
    pitfalls: Pitfalls, actions: Ints, costs: Floats, pace: Pace, tol: float, to_beat: float
) -> tuple[Certified, bool, Ints]:
    """Solve with some actions, and bound the rate with all of them.

    Return also whether the run stalled, and the actions with the most promising others added.
    """
    narrow, _ = _run(pitfalls.among(actions), costs[actions], 0.0, pace, tol, to_beat)
    p = np.zeros(len(costs))
    p[actions] = narrow.p
    mixed = pitfalls.evaluate(p).mix(narrow.mu)
    result = Certified(narrow.gamma, upper_bound(mixed, costs, 0.0), p, narrow.mu, pitfalls)
    worth = mixed / costs
    worth[actions] = 0.0
    best = np.argsort(-worth)[: max(len(actions) // 2, 20)]
    if worth.max() > narrow.gamma:
        actions = np.union1d(actions, best[worth[best] > PROMISING * narrow.gamma])
    return result, narrow.gap > tol / 10, actions


def _run(
    pitfalls: Pitfalls,
    costs: Floats,
    min_share: float,
    pace: Pace,
    tol: float,
    to_beat: float,
    near: Floats | None = None,
) -> tuple[Certified, Floats]:
    """Solve for fixed pitfalls. Return the iterate with the smallest gap, and the last weights."""
    count, equal = len(pitfalls), np.full(len(costs), 1 / len(costs))
    if count == 0:
        return Certified(math.inf, math.inf, equal, np.zeros(0), pitfalls), equal
    if pace.method == "bundle":
        start = _spread(pitfalls.guess(), costs)
        return (best := bundle.solve(pitfalls, costs, min_share, tol, to_beat, start)), best.p
    form = _Floored(pitfalls, costs, min_share) if min_share else _Plain(pitfalls, costs)
    if pitfalls.balance is not None:
        form = _Balanced(pitfalls, costs, pitfalls.balance)
    best = Certified(0.0, math.inf, equal, np.zeros(count), pitfalls)
    best_gap, mark, waited, last = math.inf, math.inf, 0, equal
    for at, nu in _iterates(form, pace, pace.goal * tol, near):
        bounds = _compiled_bounds if isinstance(at, SparseEvaluation) else _bounds
        gamma, upper, mu = bounds(at, nu, costs, min_share)
        gap, last = relative_gap(gamma, upper), at.p
        if gap < best_gap or upper < to_beat:
            best, best_gap = Certified(gamma, upper, at.p, mu, pitfalls), gap
        mark, waited = (gap, 0) if gap < mark / 2 else (mark, waited + 1)
        patience = 2 if best_gap <= (tol if pace == SEARCHING else tol / 10) else pace.patience
        if gap <= tol * min(10 * pace.goal, 0.5) or upper < to_beat or waited >= patience:
            break
    return best._replace(p=best.p / best.p.sum()), last


def _iterates(
    form: "_Plain | _Floored", pace: Pace, goal: float, near: Floats | None
) -> Iterator[tuple[Evaluation, Floats]]:
    """The pitfalls at feasible shares, and their multipliers, after each step."""
    n, count = len(form.costs), len(form.pitfalls)
    start, margin = form.start(), 0.5
    if near is not None:
        start, margin = form.toward(near, start), WARM_MARGIN
    start *= (1 + margin) / form.evaluate(start).values[:count].min()
    if not np.isfinite(start).all():
        return
    at = form.evaluate(start)
    primal = np.concatenate([start, np.log(at.values)])
    dual = 2 * margin * (form.costs @ start) / len(primal) / primal  # all the products are equal
    if pace.method == "line search":
        yield form.feasible(at, start), dual[n : n + count]  # the search may never settle
        settings = pace.caution, goal, 2 * ITERATIONS
        exact = form.pitfalls

        def soften(gap: float) -> None:
            form.pitfalls = exact.softened(min(gap, 1.0))

        for at, w, nu in newton.barrier_path(form.evaluate, soften, form.costs, start, *settings):
            if form.pitfalls is exact:
                yield form.feasible(at, w), nu[:count]
        return
    step, lowest = _compiled_step if isinstance(at, SparseEvaluation) else newton.step, 1.0
    for _ in range(ITERATIONS):
        yield form.feasible(at, primal[:n]), dual[n : n + count]
        before = primal.copy(), dual.copy()
        length = step(at, form.costs, primal, dual, pace.caution, goal)
        if not (length > 0 and 0 < primal @ dual < math.inf):
            return
        # Where C_x bends sharply a step can land far from feasible. A cautious run backs off.
        least = min(lowest, 0.5 if pace.caution else 0.0)
        for _ in range(10):
            at = form.evaluate(primal[:n])
            if (lowest := at.values[at.values.argmin()]) >= least:
                break
            primal, dual = (primal + before[0]) / 2, (dual + before[1]) / 2
        else:
            at = form.evaluate(primal[:n])


def _bounds(
    at: Evaluation, nu: Floats, costs: Floats, min_share: float
) -> tuple[float, float, Floats]:
    """Both ends of the certificate, and μ."""
    mu, lowest, total, cost = np.empty(len(nu)), math.inf, 0.0, 0.0
    for x in range(len(nu)):
        mu[x] = nu[x] / at.values[x]
        total += mu[x]
        lowest = at.values[x] if math.isnan(at.values[x]) else min(lowest, at.values[x])
    for x in range(len(nu)):
        mu[x] /= total
    for i in range(len(costs)):
        cost += costs[i] * at.p[i]
    return lowest / cost, upper_bound(newton.mix(at, mu), costs, min_share), mu


_compiled_step, _compiled_bounds = kernel(newton.step), kernel(_bounds)


def _spread(guess: Floats, costs: Floats) -> Floats:
    """Weights that spend half as the guess says, and half evenly."""
    w = guess / np.sqrt(costs)
    return w + costs @ w / len(w) / costs


class _Plain:
    """The variables are the weights."""

    def __init__(self, pitfalls: Pitfalls, costs: Floats) -> None:
        self.pitfalls, self.costs = pitfalls, costs

    def start(self) -> Floats:
        return _spread(self.pitfalls.guess(), self.costs)

    def toward(self, p: Floats, start: Floats) -> Floats:
        """Variables that are nearly the shares p, but keep a little of the usual `start`."""
        return p / (self.costs @ p) + WARM_MARGIN * start / (self.costs @ start)

    def evaluate(self, w: Floats) -> Evaluation:
        return self.pitfalls.evaluate(w)

    def feasible(self, at: Evaluation, w: Floats) -> Evaluation:
        return at


class _Balanced(_Plain):
    """The weights start out obeying some linear laws, and move only in ways that keep them."""

    def __init__(self, pitfalls: Pitfalls, costs: Floats, balance: EqualityConstraints) -> None:
        self.pitfalls, self.costs, self.balance = pitfalls, costs, balance

    def start(self) -> Floats:
        return self.balance.settled(super().start())

    def evaluate(self, w: Floats) -> Evaluation:
        at = self.pitfalls.evaluate(w)
        return DenseEvaluation(at.p, at.values, at.gradients, at.hessian, self.balance.moves(w))

    def feasible(self, at: Evaluation, w: Floats) -> Evaluation:
        return feasible(at, self.balance, self.costs)


class _Floored:
    """With a minimum share, the weights are z + f: a floor f for all, and z ≥ 0 on top.

    The floor is one more action. That it is high enough, f/(ratio Σz) ≥ 1, is one more row. That
    row has no curvature along its own level set, so Newton's method needs none for it.
    """

    def __init__(self, pitfalls: Pitfalls, costs: Floats, min_share: float) -> None:
        self.pitfalls, self.costs = pitfalls, np.append(costs, costs.sum())
        self.ratio = min_share / max(1 - len(costs) * min_share, 1e-15)

    def start(self) -> Floats:
        z = _spread(self.pitfalls.guess(), self.costs[:-1] + self.ratio * self.costs[-1])
        return np.append(z, 2 * self.ratio * z.sum())

    def toward(self, p: Floats, start: Floats) -> Floats:
        z = p - p.min() + WARM_MARGIN * start[:-1] / start[:-1].sum()
        return np.append(z, (1 + WARM_MARGIN) * self.ratio * z.sum())

    def evaluate(self, variables: Floats) -> Evaluation:
        z, floor = variables[:-1], variables[-1]
        height = floor / (self.ratio * z.sum())
        gradient = np.append(np.full(len(z), -height / z.sum()), height / floor)
        self.last = self.pitfalls.evaluate(z + floor)
        return self.last.lifted(height, gradient)

    def feasible(self, at: Evaluation, variables: Floats) -> Evaluation:
        z = variables[:-1]
        w = z + max(variables[-1], self.ratio * z.sum())
        return self.last if np.array_equal(w, self.last.p) else self.pitfalls.evaluate(w)
