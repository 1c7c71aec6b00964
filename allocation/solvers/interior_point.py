"""The general solver: a primal-dual interior-point method on a growing shortlist of pitfalls.

C_x is homogeneous, so the best rate per unit of cost is 1/c·w for the cheapest weights w that
bring every C_x to 1. That is a smooth convex problem, and its multipliers are μ.
"""

import math

import numpy as np

from allocation.certificate import Certified, relative_gap, upper_bound
from allocation.compiled import kernel
from allocation.evaluations import SparseEvaluation
from allocation.interface import Evaluation, Floats, Pitfalls
from allocation.solvers import newton

ROUNDS = 100
ITERATIONS = 200
PATIENCE = 20  # iterations in which the gap doesn't halve before a run is given up
CAUTIONS = (0.0, 0.1, 0.4)  # after a run stalls, the next keeps nearer the central path
OVERSHOOT = 1e-3  # the last digits are cheap, so aim this far below the tolerance
STATS = []


def solve(
    pitfalls: Pitfalls, costs: Floats, min_share: float, tol: float, to_beat: float = 0.0
) -> Certified:
    """The last result found. It returns early once its upper bound falls below `to_beat`."""
    shortlist, cautions = pitfalls.shortlist(), list(CAUTIONS)
    for _ in range(ROUNDS):
        result = _run(shortlist, costs, min_share, cautions[0], tol, to_beat)
        stalled, cost = result.gap > tol / 10, float(costs @ result.p)
        rate, revised = pitfalls.review(shortlist, result.p, result.mu, result.gamma * cost)
        result = result._replace(gamma=rate / cost)
        if result.gap <= tol / 10 or result.upper < to_beat:
            break
        if stalled:
            revised = revised.smoothed(result.p)
        if revised is shortlist:
            del cautions[0]
            if result.gap <= tol or not cautions:
                break
        shortlist = revised
    return result


def _run(
    pitfalls: Pitfalls, costs: Floats, min_share: float, caution: float, tol: float, to_beat: float
) -> Certified:
    """Solve for a fixed list of pitfalls, and return the iterate with the smallest gap."""
    count = len(pitfalls)
    if count == 0:
        return Certified(
            math.inf, math.inf, np.full(len(costs), 1 / len(costs)), np.zeros(0), pitfalls
        )
    problem = _Floored(pitfalls, costs, min_share) if min_share else _Plain(pitfalls, costs)
    at = problem.evaluate(problem.start)
    primal, dual = _start(at, problem.start, problem.costs, count)
    scales, n = primal * dual, len(problem.costs)
    step, bounds = _COMPILED if isinstance(at, SparseEvaluation) else (newton.step, _bounds)

    best_gap, mark, waited = math.inf, math.inf, 0
    for iteration in range(ITERATIONS):
        if not 0 < primal.min() <= primal.max() < math.inf:
            break
        at = problem.evaluate(primal[:n])
        feasible = problem.feasible(at, primal[:n])
        gamma, upper, mu = bounds(feasible, dual[n : n + count], costs, min_share)
        gap = relative_gap(gamma, upper)
        if gap < best_gap or upper < to_beat or iteration == 0:
            best, best_gap = Certified(gamma, upper, feasible.p, mu, pitfalls), gap
        mark, waited = (gap, 0) if gap < mark / 2 else (mark, waited + 1)
        patience = 2 if best_gap <= tol / 10 else PATIENCE
        if gap <= tol * OVERSHOOT or upper < to_beat or waited >= patience:
            break
        length = step(at, problem.costs, primal, dual, scales, caution)
        if DEBUG:
            print(
                iteration,
                f"{gap:.2e} {length:.3f} {(primal * dual / scales).mean():.2e} {(primal * dual).sum() / (problem.costs @ primal[:n]):.2e}",
                gamma,
                upper,
            )
    STATS.append((iteration, best_gap, count))
    return best._replace(p=best.p / best.p.sum())


DEBUG = False


def _start(at: Evaluation, w: Floats, costs: Floats, count: int) -> tuple[Floats, Floats]:
    """Scale w until it is feasible, and give each pitfall what its tightest arm can bear."""
    scale = 1.5 / at.values[:count].min()
    values = at.values.copy()
    values[:count] *= scale
    nu = scale * at.values / at.peak(costs)
    return np.concatenate([scale * w, np.log(values)]), np.concatenate([costs / 2, nu / 2])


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


_COMPILED = kernel(newton.step), kernel(_bounds)


class _Plain:
    """The variables are the weights."""

    def __init__(self, pitfalls: Pitfalls, costs: Floats) -> None:
        self.pitfalls, self.costs, self.start = pitfalls, costs, pitfalls.guess()

    def evaluate(self, w: Floats) -> Evaluation:
        return self.pitfalls.evaluate(w)

    def feasible(self, at: Evaluation, w: Floats) -> Evaluation:
        return at


class _Floored:
    """With a minimum share, the weights are z + f: a floor f for all, and z ≥ 0 on top.

    The floor is one more action. That it is high enough, f/(ratio Σz) ≥ 1, is one more row. That
    row has no curvature along its own level set, so Newton's method needs none for it.
    """

    def __init__(self, pitfalls: Pitfalls, costs: Floats, min_share: float) -> None:
        self.pitfalls, self.costs = pitfalls, np.append(costs, costs.sum())
        self.ratio = min_share / max(1 - len(costs) * min_share, 1e-15)
        guess = pitfalls.guess()
        self.start = np.append(guess + min_share * guess.sum(), 4 * self.ratio * guess.sum())

    def evaluate(self, variables: Floats) -> Evaluation:
        z, floor = variables[:-1], variables[-1]
        height = floor / (self.ratio * z.sum())
        gradient = np.append(np.full(len(z), -height / z.sum()), height / floor)
        return self.pitfalls.evaluate(z + floor).lifted(height, gradient)

    def feasible(self, at: Evaluation, variables: Floats) -> Evaluation:
        z = variables[:-1]
        return self.pitfalls.evaluate(z + max(variables[-1], self.ratio * z.sum()))
