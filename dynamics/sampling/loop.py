"""The loop of a simulated experiment: stop, or choose an arm and observe it."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from allocation.arms import layouts
from allocation.arms.terms import Records
from allocation.compiled import bare_kernel, formula, generic, inlined
from allocation.interface import Floats, Ints
from allocation.laws import Law, outcome
from dynamics.sampling.board import Board, expect, holder, lay, lay_answer, observe, record
from dynamics.sampling.rule import Rule, choose, consents, has_dropped, view
from dynamics.sampling.watch import Watch, stops


class World(NamedTuple):
    """The true arms."""

    law: Law
    means: Floats
    keys: Ints
    """The sorted `key` of each of the true answer's pitfalls, if detections are counted."""


class Ledger(NamedTuple):
    """What the loop writes, with a row for each run."""

    times: Ints
    stopped: Any
    correct: Any
    counts: Ints
    path: Floats
    """At each recorded time, the counts, sums and squares of each arm."""
    path_correct: Floats
    detections: Ints


@generic
def draw(world: World, arm: int, rng: Generator) -> Any:
    return outcome(world.law, arm, world.means[arm], rng)


@generic
def begin(board: Board, world: World, rng: Generator) -> None:
    """Clear the board, and sample each arm until it can be judged."""
    board.counts[:], board.sums[:], board.squares[:] = 0.0, 0.0, 0.0
    board.now[0]["t"] = board.now[0]["fed"] = 0.0
    for sample in range(board.warm_up * len(board.counts)):
        arm = sample % len(board.counts)
        record(board, arm, draw(world, arm, rng))
    _shuffle(board.standing.order, rng)
    lay(board)


@generic
def is_right(board: Board, world: World) -> bool:
    return holder(board, world.means) < 0


@generic
def conclude(board: Board, rule: Rule, rng: Generator) -> None:
    """Settle on an answer when the samples have run out. Ties are broken at random."""
    for arm in range(len(board.means)):
        dropped = has_dropped(rule, arm)
        board.spare[arm] = -board.shape.sign * math.inf if dropped else board.means[arm]
    _shuffle(board.standing.order, rng)
    lay_answer(board, layouts.arrange(board.shape, board.spare, board.standing))


@generic
def locate(board: Board, world: World, x: int) -> int:
    """Which of the world's keys a pitfall has, or -1."""
    wanted, low, high = key(board.terms, board.rows[x], len(board.means)), 0, len(world.keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if world.keys[middle] < wanted else (low, middle)
    return low if low < len(world.keys) and world.keys[low] == wanted else -1


@inlined
def key(terms: Records, row: Any, arms: int) -> int:
    """A number for a pitfall that doesn't depend on the order in which the arms were laid out."""
    challenger, defenders = terms[row["challenger"]], row["last"] - row["first"]
    first = terms[row["first"]]["arm"]
    leader = first if defenders and terms[row["last"] - 1]["arm"] == first else arms
    return (2 * challenger["arm"] + (challenger["sign"] > 0)) * (arms + 1) + leader


def run(
    rule: Rule,
    board: Board,
    watch: Watch,
    world: World,
    limit: int,
    marks: Ints,
    ledger: Ledger,
    halt: Any,
    rng: Generator,
) -> None:
    """Fill a ledger. `marks` are the times to record, and end in one that is never reached."""
    for number in range(len(ledger.times)):
        rule.memory[:] = 0.0
        begin(board, world, rng)
        mark, stopped = 0, False
        while not halt[0]:
            stopped = _advance(
                rule, board, watch, world, min(limit, marks[mark]), ledger, number, halt, rng
            )
            t = board.now[0]["t"]
            if t >= limit and not stopped:
                conclude(board, rule, rng)
            while marks[mark] <= t:
                if marks[mark] == t:
                    _note(board, world, ledger, number, mark)
                mark += 1
            if stopped or t >= limit:
                break
        ledger.times[number], ledger.stopped[number] = board.now[0]["t"], stopped
        ledger.correct[number] = is_right(board, world)
        for arm in range(len(board.counts)):
            ledger.counts[number, arm] = board.counts[arm]


compiled_run = bare_kernel(run)


@inlined
def _advance(
    rule: Rule,
    board: Board,
    watch: Watch,
    world: World,
    until: int,
    ledger: Ledger,
    number: int,
    halt: Any,
    rng: Generator,
) -> bool:
    """Sample up to a time, and return whether the run stopped."""
    seen, counting = view(rule, board), ledger.detections.shape[1] > 0
    while not (stops(board, watch) and consents(rule, board)):
        if board.now[0]["t"] >= until or halt[0]:
            return False
        seen.now[0]["pitfall"] = -1
        arm = choose(rule, board, rng)
        if counting and seen.now[0]["pitfall"] >= 0:
            place = locate(seen, world, seen.now[0]["pitfall"])
            ledger.detections[number, place] += place >= 0
        observe(board, arm, draw(world, arm, rng))
    return True


def plan(rule: Rule, board: Board, arms: Ints, rng: Generator) -> None:
    """Choose a batch of arms, counting each as sampled though no outcome comes."""
    lay(board)
    for place in range(len(arms)):
        arms[place] = choose(rule, board, rng)
        expect(board, arms[place])


compiled_plan = bare_kernel(plan)


@formula
def _note(board: Board, world: World, ledger: Ledger, number: int, mark: int) -> None:
    ledger.path_correct[number, mark] = is_right(board, world)
    for arm in range(len(board.counts)):
        entry = ledger.path[number, mark, arm]
        entry[0], entry[1], entry[2] = board.counts[arm], board.sums[arm], board.squares[arm]


@formula
def _shuffle(order: Ints, rng: Generator) -> None:
    for end in range(len(order)):
        other = int(rng.random() * (end + 1))
        order[end] = order[other]
        order[other] = end
