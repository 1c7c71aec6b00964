"""The two bounds that bracket Γ*.

For any shares p, weights μ and alternatives ϑ^x, with g_i = Σ_x μ_x d(θ_i, ϑ^x_i),

    min_x C_x(p) / c·p  ≤  Γ*  ≤  max over feasible q of  g·q / c·q.
"""

import math
from typing import NamedTuple

from allocation.core.compiled import formula, kernel
from allocation.core.interface import Floats, Pitfalls


class Certified(NamedTuple):
    """A solver's result for one answer. `mu` weighs the pitfalls of `shortlist`."""

    gamma: float
    upper: float
    p: Floats
    mu: Floats
    shortlist: Pitfalls
    penalty: Floats | float = 0.0
    """Under constraints, what their multipliers add to g: see `feasible.py`."""

    @property
    def gap(self) -> float:
        return relative_gap(self.gamma, self.upper)


@formula
def upper_bound(g: Floats, costs: Floats, min_share: float) -> float:
    """The maximum is at a corner, where one arm has all that the minimum shares leave."""
    g_floor = cost_floor = best = 0.0
    if min_share > 0:
        for i in range(len(g)):
            g_floor += min_share * g[i]
            cost_floor += min_share * costs[i]
    room = 1 - len(g) * min_share
    for i in range(len(g)):
        corner = (g_floor + room * g[i]) / (cost_floor + room * costs[i])
        if math.isnan(corner):
            return math.inf
        best = max(best, corner)
    return best


@kernel
def bounds(
    p: Floats, values: Floats, g: Floats, costs: Floats, min_share: float
) -> tuple[float, float]:
    """Both ends of the certificate."""
    cost = 0.0
    for i in range(len(costs)):
        cost += costs[i] * p[i]
    return lowest(values) / cost, upper_bound(g, costs, min_share)


@formula
def lowest(values: Floats) -> float:
    """The least value, or NaN if any is."""
    least = values[0]
    for x in range(len(values)):
        least = values[x] if values[x] < least or math.isnan(values[x]) else least
    return least


@formula
def residuals(
    p: Floats,
    costs: Floats,
    min_share: float,
    values: Floats,
    mu: Floats,
    g: Floats,
    pull: Floats,
    rate: float,
) -> tuple[float, float, float]:
    """Stationarity, complementary slackness and dual feasibility at shares whose min C is `rate`.

    `g` is Σ μ_x ∇C_x, and `pull` is Σ μ_x ∇C_x/C_x. With costs, the share of the cost stands for
    p_i. With a minimum share, only what lies above it is free to move, and the common multiplier of
    the floor is taken out.
    """
    cost = room = common = stationarity = slackness = 0.0
    for i in range(len(p)):
        cost, room = cost + costs[i] * p[i], room + p[i] - min_share
    for i in range(len(p) if min_share and room > 0 else 0):
        common += (p[i] - min_share) * (pull[i] - costs[i] / cost) / room if p[i] > min_share else 0
    for i in range(len(p)):
        if p[i] > min_share:
            miss = (p[i] - min_share) * (pull[i] - costs[i] / cost - common)
            stationarity = max(stationarity, abs(miss))
    for x in range(len(mu)):
        slackness = max(slackness, mu[x] * (values[x] / rate - 1))
    return stationarity, slackness, max(upper_bound(g, costs, min_share) * cost / rate - 1, 0.0)


def relative_gap(gamma: float, upper: float) -> float:
    """(upper − gamma)/gamma. It is infinite if the bounds are useless or contradict each other."""
    if gamma == upper == math.inf:
        return 0.0
    if not (gamma > 0 and upper >= gamma * (1 - 1e-10)):
        return math.inf
    return max(upper - gamma, 0.0) / gamma


@formula
def normalise(shares: Floats) -> None:
    total = 0.0
    for share in shares:
        total += share
    for i in range(len(shares)):
        shares[i] *= 1 / total
