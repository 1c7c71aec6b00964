"""Published rules outside the template, other than plain tracking."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from allocation.arms.layouts import merit
from allocation.arms.levels import Term, limit, price, score_at
from allocation.compiled import formula
from allocation.interface import Floats, Ints
from allocation.stopping import published
from dynamics.sampling.board import Board, contestants, least
from dynamics.sampling.rule import imagine, most, pick
from dynamics.sampling.template import REDRAWS, chances
from dynamics.sampling.tracking import aim


class Uniform(NamedTuple):
    """Each arm in turn, skipping any that is ahead."""

    memory: Floats

    def choose(self, board: Board, rng: Generator) -> int:
        t, arms = board.now[0]["t"], len(board.counts)
        arm = int(t) % arms
        while board.counts[arm] * arms > t:
            arm = (arm + 1) % arms
        return arm


class Thompson(NamedTuple):
    """The best arm of a posterior draw."""

    memory: Floats

    def choose(self, board: Board, rng: Generator) -> int:
        imagine(board, rng)
        for arm in range(len(board.spare)):
            board.spare[arm] = merit(board.shape, board.spare[arm])
        return most(board.spare)


class Murphy(NamedTuple):
    """Kaufmann, Koolen and Garivier (2018): the lowest arm of a draw that has one below τ."""

    memory: Floats

    def choose(self, board: Board, rng: Generator) -> int:
        lowest, tau = board.standing.order[0], board.shape.threshold
        (total, unit), below = chances(board), board.means[lowest] < tau
        for _ in range(REDRAWS if below or total * unit * REDRAWS > 1 else 0):
            imagine(board, rng)
            arm = least(board.spare, 0, len(board.means))
            if board.spare[arm] < tau:
                return arm
        return lowest if below else pick(board.weights, len(board.means), rng.random() * total)


class Apt(NamedTuple):
    """Locatelli, Gutzeit and Carpentier (2016): the least √N_i |mean − τ|."""

    memory: Floats

    def choose(self, board: Board, rng: Generator) -> int:
        for arm in range(len(board.means)):
            board.spare[arm] = board.counts[arm] * (board.means[arm] - board.shape.threshold) ** 2
        return least(board.spare, 0, len(board.means))


class Lucb(NamedTuple):
    """KL-LUCB: both arms of the pitfall whose confidence bounds overlap most.

    The bounds have the heuristic threshold for their radius.
    """

    delta: float
    insists: bool
    """Whether the run must go on until no bounds overlap, which is the published stopping rule."""
    bounds: Floats
    memory: Floats
    """One more than the arm that is next, or 0 between rounds."""

    def choose(self, board: Board, rng: Generator) -> int:
        if self.memory[0] > 0:
            arm, self.memory[0] = int(self.memory[0]) - 1, 0
            return arm
        board.now[0]["pitfall"] = x = _widest_overlap(self, board)[0]
        challenger, leader = contestants(board, x)
        self.memory[0] = 0 if leader == challenger else challenger + 1
        return leader

    def consents(self, board: Board) -> bool:
        return not self.insists or (self.memory[0] == 0 and _widest_overlap(self, board)[1] < 0)


@formula
def _widest_overlap(rule: Lucb, board: Board) -> tuple[int, float]:
    radius, bounds = published.heuristic(board.now[0]["t"], rule.delta), rule.bounds
    bounds[:] = math.nan  # the upper and lower end of each term's score, found on demand
    best, widest = 0, -math.inf
    for x in range(board.now[0]["rows"]):
        row = board.rows[x]
        if board.values[x] < math.inf:
            high, low = row["challenger"], row["first"]
            if math.isnan(bounds[high, 0]):
                bounds[high, 0] = _bound(board, board.terms[high], radius, 1.0)
            if low < row["last"] and math.isnan(bounds[low, 1]):
                bounds[low, 1] = _bound(board, board.terms[low], radius, -1.0)
            bar = max(bounds[low, 1] if low < row["last"] else -math.inf, board.shape.floor)
            if bounds[high, 0] - bar > widest:
                best, widest = x, bounds[high, 0] - bar
    return best, widest


@formula
def _bound(board: Board, term: Term, radius: float, side: float) -> float:
    """The furthest score within the radius: Newton's method on √d, inside a bracket."""
    own, goal = score_at(term, term["mean"]), radius / board.counts[term["arm"]]
    near, far = 0.0, abs(limit(board.family, term, side).real - own)
    step = math.sqrt(2 * goal / price(board.family, term, complex(own, 0.0))[2])
    for _ in range(60 if far > 0 else 0):
        if not near < step < far:
            step = (near + far) / 2 if far < math.inf else max(2 * near, goal)
        value, slope, _ = price(board.family, term, complex(own, side * step))
        if abs(value - goal) <= 1e-6 * goal:
            return own + side * step
        near, far = (step, far) if value < goal else (near, step)
        step += 2 * (math.sqrt(goal * value) - value) / abs(slope)
    return own + side * near


class BestChallenger(NamedTuple):
    """Garivier and Kaufmann (2016): track only the ratio of the leader to its closest rival."""

    optimum: Any

    def aim(self, board: Board, p: Floats) -> bool:
        if not aim(self.optimum, board, p):
            return False
        rival, leader = contestants(board, least(board.values, 0, board.now[0]["rows"]))
        ratio = p[leader] / (p[leader] + p[rival])
        pair = (board.counts[leader] + board.counts[rival]) / board.now[0]["t"]
        p[:] = 0.0
        p[leader], p[rival] = ratio * pair, (1 - ratio) * pair
        return True


class Racing(NamedTuple):
    """KL-Racing: sample in rounds, and drop the worst arm once its bound is below the leader's.

    The bounds are those of `Lucb`. A race's winner must still pass the run's own test, so until
    then the closest pair is sampled, and a dropped arm that comes to lead is let back in.
    """

    delta: float
    insists: bool
    """Whether the run must go on until one arm is left, which is the published stopping rule."""
    memory: Floats
    """Whether each arm is dropped."""

    def choose(self, board: Board, rng: Generator) -> int:
        leader, worst, level = board.standing.order[0], -1, True
        self.memory[leader] = 0
        for x in range(board.now[0]["rows"]):
            rival = contestants(board, x)[0]
            if not self.memory[rival]:
                level &= board.counts[rival] == board.counts[leader]
                worst = x if worst < 0 or board.values[x] > board.values[worst] else worst
        if worst < 0:
            rival = contestants(board, least(board.values, 0, board.now[0]["rows"]))[0]
            return rival if board.counts[rival] < board.counts[leader] else leader
        if level and _is_clear(self, board, worst):
            self.memory[contestants(board, worst)[0]] = 1
        for arm in range(len(board.counts)):
            board.spare[arm] = math.inf if self.memory[arm] else board.counts[arm]
        return least(board.spare, 0, len(board.counts))

    def consents(self, board: Board) -> bool:
        left = len(self.memory)
        for dropped in self.memory:
            left -= dropped > 0
        return not self.insists or left == 1


@formula
def _is_clear(rule: Racing, board: Board, x: int) -> bool:
    radius, row = published.heuristic(board.now[0]["t"], rule.delta), board.rows[x]
    if board.values[x] <= radius:  # then the bounds overlap too
        return False
    high = _bound(board, board.terms[row["challenger"]], radius, 1.0)
    return high < _bound(board, board.terms[row["first"]], radius, -1.0)


class Elimination(NamedTuple):
    """For a fixed budget: bring the arms that remain to a phase's quota, then drop the worst."""

    quotas: Floats
    survivors: Ints
    memory: Floats
    """Whether each arm is dropped, and then the phase."""

    def choose(self, board: Board, rng: Generator) -> int:
        arms, spare = len(board.counts), board.spare
        while True:
            for arm in range(arms):
                spare[arm] = math.inf if self.memory[arm] else board.counts[arm]
            neediest, phase = least(spare, 0, arms), int(self.memory[arms])
            if phase == len(self.quotas) or spare[neediest] < self.quotas[phase]:
                return neediest
            for _ in range(self.survivors[phase] - self.survivors[phase + 1]):
                self.memory[_worst(self, board, rng)] = 1
            self.memory[arms] += 1

    def has_dropped(self, arm: int) -> bool:
        return self.memory[arm] > 0


@formula
def _worst(rule: Elimination, board: Board, rng: Generator) -> int:
    """The worst arm that remains; among equals, one at random."""
    worst, lowest, ties = 0, math.inf, 0
    for arm in range(len(board.means)):
        value = merit(board.shape, board.means[arm])
        if not rule.memory[arm] and value <= lowest:
            lowest, ties = value, ties + 1 if value == lowest else 1
            worst = arm if rng.random() * ties < 1 else worst
    return worst


def successive_rejects(arms: int, budget: int) -> Elimination:
    """Audibert, Bubeck and Munos (2010). The last two arms share all that is left."""
    survivors = np.arange(arms, 1, -1)
    quotas = np.ceil((budget - arms) / (0.5 + (1 / survivors).sum()) / survivors)
    return Elimination(quotas[:-1].copy(), survivors, np.zeros(arms + 1))


def sequential_halving(arms: int, budget: int) -> Elimination:
    """Karnin, Koren and Somekh (2013), but each phase keeps the earlier phases' samples."""
    phases = math.ceil(math.log2(arms))
    survivors = -(-arms // 2 ** np.arange(phases))
    quotas = np.cumsum(budget // (survivors * phases)).astype(float)
    return Elimination(quotas[:-1].copy(), survivors, np.zeros(arms + 1))
