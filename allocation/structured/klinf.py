"""KL_inf: the least divergence from a law to any in its class that has a given mean.

By duality it is the best growth rate, max E log(1 + b z(X)), among bets that are fair or worse for
every such law. Arm i has the atoms `values[starts[i]:starts[i + 1]]`, with their `weights`.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from allocation.core.compiled import formula
from allocation.core.interface import Floats, Ints
from allocation.families.divergences import Jet

SLOTS = 256  # for tilts of each sign, 8 to a factor of e: more than a mixture reads
AT_THE_MEAN = (0.0, 0.0, 1e300)  # a constant arm has a kink there, which holds the level still


class BoundedKL(NamedTuple):
    """Among laws on [low, high]. The bet is on the distance from the mean to the nearer end."""

    values: Floats
    weights: Floats
    starts: Ints
    low: float
    high: float

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        shift = base - mean + step
        if abs(shift) <= 1e-30 * (self.high - self.low):
            return AT_THE_MEAN
        end = self.high if shift > 0 else self.low
        room, atoms = end - base - step, slice(self.starts[arm], self.starts[arm + 1])
        if room * shift <= 0:
            return math.inf, math.copysign(math.inf, shift), math.inf
        weights = self.weights[atoms]
        returns = np.empty(len(weights))
        for k, value in enumerate(self.values[atoms]):
            returns[k] = -1.0 if value == end else (mean - value + shift) / room
        bet = _best_bet(returns, weights)
        growth = spread = total = 0.0
        for k in range(len(weights)):
            growth += weights[k] * math.log1p(bet * returns[k])
            square = weights[k] / (1 + bet * returns[k]) ** 2
            total, spread = total + square, spread + square * returns[k] ** 2
        return max(growth, 0.0), bet / room, (1.0 if bet == 1 else total / spread) / room / room

    def reach(self, mean: float) -> tuple[float, float]:
        return self.low, self.high

    def convex(self) -> bool:
        return True


class Bets(NamedTuple):
    """For the stopping rule: Bernoulli's likelihood ratio, extended linearly to the whole range."""

    atoms: BoundedKL
    known: Floats
    """For each arm and slot, a tilt and its mean log payoff: every level meets the same tilts."""

    @classmethod
    def on(cls, atoms: Any) -> Self:
        return cls(atoms, np.zeros((len(atoms.starts) - 1, SLOTS, 2)))

    def log_ratio(self, arm: int, mean: float, null: float, tilt: float) -> float:
        atoms, slot = self.atoms, (2 * int(8 * math.log(abs(tilt))) + (tilt > 0)) % SLOTS
        losing, winning = (atoms.low, atoms.high) if tilt > 0 else (atoms.high, atoms.low)
        odds, width = math.expm1(abs(tilt)), winning - losing
        if self.known[arm, slot, 0] != tilt:
            payoff = 0.0
            for k in range(atoms.starts[arm], atoms.starts[arm + 1]):
                payoff += atoms.weights[k] * math.log1p((atoms.values[k] - losing) / width * odds)
            self.known[arm, slot, 0], self.known[arm, slot, 1] = tilt, payoff
        return self.known[arm, slot, 1] - math.log1p((null - losing) / width * odds)


class MomentKL(NamedTuple):
    """Among laws with E|X/scale|^power ≤ 1. The atoms are held in units of `scale`."""

    values: Floats
    weights: Floats
    starts: Ints
    power: float
    scale: float

    def divergence(self, arm: int, mean: float, base: float, step: float) -> Jet:
        shift, atoms = (
            (base - mean + step) / self.scale,
            slice(self.starts[arm], self.starts[arm + 1]),
        )
        side, size = math.copysign(1.0, shift), abs(shift)
        start = side * mean / self.scale
        if size <= 1e-30:
            return AT_THE_MEAN
        if start + size >= 1:
            return math.inf, side * math.inf, math.inf
        values, weights = side * self.values[atoms], self.weights[atoms]
        growth, slope = _raised(values, weights, self.power, start, size)
        nudge = 1e-5 * min(size, 1 - start - size)
        bend = (slope - _raised(values, weights, self.power, start, size - nudge)[1]) / nudge
        return growth, side * slope / self.scale, max(bend, 0.0) / self.scale**2

    def reach(self, mean: float) -> tuple[float, float]:
        return -self.scale, self.scale

    def convex(self) -> bool:
        return True


@formula
def _best_bet(returns: Floats, weights: Floats) -> float:
    """The b in [0, 1] that maximises Σ w log(1 + b z), for returns z ≥ −1."""
    at_none = at_all = 0.0
    for k in range(len(weights)):
        at_none += weights[k] * returns[k]
        at_all += weights[k] * returns[k] / (1 + returns[k]) if returns[k] > -1 else -math.inf
    if at_none <= 0 or at_all >= 0:
        return 0.0 if at_none <= 0 else 1.0
    bet, low, high = 0.0, 0.0, 1.0
    for _ in range(200):
        slope = bend = 0.0
        for k in range(len(weights)):
            gain = returns[k] / (1 + bet * returns[k])
            slope, bend = slope + weights[k] * gain, bend + weights[k] * gain * gain
        low, high = (bet, high) if slope > 0 else (low, bet)
        step = slope / bend
        if abs(step) <= 1e-9 * min(bet, 1 - bet):
            return bet + step
        if high - low <= 4e-16 * high:
            break
        bet = bet + step if low < bet + step < high else (low + high) / 2
    return low


@formula
def _raised(
    values: Floats, weights: Floats, power: float, mean: float, shift: float
) -> tuple[float, float]:
    """KL_inf to the mean + `shift`, and its slope, for a positive shift.

    The best bet pays |x|^power less its tangent at some y > 0. Its growth has one peak in y, which
    regula falsi finds on log y, from the y below which no bet gains.
    """
    excess, returns, spare = np.empty(len(values)), np.empty(len(values)), 0.0
    for k in range(len(values)):
        excess[k] = abs(values[k]) ** power - 1
        spare -= weights[k] * excess[k]
    low = max(math.log(max(spare, 1e-300) / shift / power), -30.0) / (power - 1)
    if low * power > 600:
        return 0.0, 0.0
    high, at_low, at_high, stride, kept = math.inf, shift, 0.0, 0.5, 0
    growth = slope = 0.0
    for _ in range(200):
        if high == math.inf:
            place, stride = low + stride, 2 * stride
        else:
            place = low + (high - low) * at_low / (at_low - at_high)
        y, tilt = math.exp(place), power * math.exp(place * (power - 1))
        fair = 1 + tilt * (y * (1 - 1 / power) - mean - shift)
        for k in range(len(values)):
            returns[k] = max((excess[k] + tilt * (mean - values[k] + shift)) / fair, -1.0)
        bet, growth, rise = _best_bet(returns, weights), 0.0, 0.0
        for k in range(len(values)):
            growth += weights[k] * math.log1p(bet * returns[k])
            change = mean - values[k] + shift - returns[k] * (y - mean - shift)
            rise += weights[k] * change / (1 + bet * returns[k])
        slope = bet * tilt / fair
        if rise > 0:  # the Illinois rule halves an end that stays put twice
            low, at_low, at_high, kept = place, rise, at_high / (2 if kept > 0 else 1), 1
        else:
            high, at_high, at_low, kept = place, rise, at_low / (2 if kept < 0 else 1), -1
        if abs(rise) <= 1e-14 * shift or high - low <= 1e-14 * (1 + abs(place)):
            break
    return max(growth, 0.0), slope
