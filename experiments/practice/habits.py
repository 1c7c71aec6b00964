"""Results files that grow day by day, collected in the ways that people really collect them.

A *habit* gives one day's new rows, from the day's number, the batch that the last plan asked for
and a random generator. `follow` looks at the file after each day.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

import allocation as al

Columns = dict[str, Any]
Habit = Callable[[int, np.ndarray, Generator], Columns]
Draw = Callable[[int, int, Generator], np.ndarray]
"""So many outcomes of an arm."""

NAMES = np.array(list("ABCDEFGH"))
SALE = range(3, 6)  # the days on which it doubles every rate


class Ending(NamedTuple):
    answer: str | None
    """None if there was no stop."""
    samples: int


def follow(
    habit: Habit,
    sizes: list[int],
    days: int,
    rng: Generator,
    *,
    planned: bool = False,
    saved: Callable[[Columns], Columns] = dict,
    **options: Any,
) -> Ending:
    """Look daily until a stop. Each arm has its size a day, or its part of the `planned` batch.

    `saved` turns the rows so far into the table that is given to `plan`.
    """
    counts, days_so_far = np.array(sizes), []
    for day in range(days):
        days_so_far.append(habit(day, counts, rng))
        rows = {
            name: np.concatenate([each[name] for each in days_so_far]) for name in days_so_far[0]
        }
        batch = sum(sizes) if planned else None
        plan = al.plan(saved(rows), batch=batch, forecast=False, **options)
        if plan.stop:
            break
        counts = np.array(list(plan.batch.values())) if planned else counts
    return Ending(plan.answer[0] if plan.stop else None, sum(arm.n for arm in plan.arms))


def conversions(rates: list[float], sale: bool = False, luck: float = 0.0, looks: int = 1) -> Habit:
    """Totals by date. `luck` is the sd of each arm's own log rate; a day has so many `looks`."""

    def habit(day: int, counts: np.ndarray, rng: Generator) -> Columns:
        chances = np.multiply(rates, 1 + (sale and day // looks in SALE))
        chances *= np.exp(rng.normal(0, luck, len(rates)))
        date = str(np.datetime64("2026-03-01") + day // looks)
        return {
            "date": [date] * len(rates),
            "variant": NAMES[: len(rates)],
            "visitors": counts,
            "conversions": rng.binomial(counts, chances),
        }

    return habit


def undated(rows: Columns) -> Columns:
    return {name: column for name, column in rows.items() if name != "date"}


def running(rows: Columns) -> Columns:
    """Each row with those of its arm before it added in."""
    arms = len(set(rows["variant"]))
    totals = ("visitors", "conversions")
    return rows | {name: rows[name].reshape(-1, arms).cumsum(axis=0).ravel() for name in totals}


def pooled(rows: Columns) -> Columns:
    """One row for each arm."""
    arms = len(set(rows["variant"]))
    return {name: column[-arms:] for name, column in undated(running(rows)).items()}


def measurements(name: str, draw: Draw, dated: bool = False) -> Habit:
    """A row for each outcome."""

    def habit(day: int, counts: np.ndarray, rng: Generator) -> Columns:
        values = np.concatenate([draw(arm, n, rng) for arm, n in enumerate(counts)])
        rows = {"variant": NAMES[: len(counts)].repeat(counts), name: values}
        return rows | ({"day": np.full(len(values), day)} if dated else {})

    return habit


def replayed(days: np.ndarray) -> Habit:
    """Outcomes that were drawn before, by arm and day."""

    def habit(day: int, counts: np.ndarray, rng: Generator) -> Columns:
        return {"variant": NAMES[: len(days)].repeat(counts), "y": days[:, day].ravel()}

    return habit


def orders(arm: int, n: int, rng: Generator) -> np.ndarray:
    """One visitor in 20 buys, for a lognormal amount. B has 30% more buyers."""
    return rng.lognormal(3, 1, n).round(2) * (rng.random(n) < 0.05 * (1 + 0.3 * arm))


def revenue(arm: int, n: int, rng: Generator) -> np.ndarray:
    """Both arms earn 1 a visitor. B has few buyers, and a few of them spend a great deal."""
    buyers, spread = (0.05, 0.01)[arm], (0.5, 1.5)[arm]
    spent = rng.lognormal(-(spread**2) / 2, spread, n) / buyers
    return (spent * (rng.random(n) < buyers)).round(2)


def rare_extremes(usual: float, extreme: float, sd: float) -> Draw:
    """Equal means. A is better but for one outcome in 100, which is extreme."""

    def draw(arm: int, n: int, rng: Generator) -> np.ndarray:
        if arm:
            return rng.normal(0.99 * usual + 0.01 * extreme, sd, n)
        return np.where(rng.random(n) < 0.01, extreme, rng.normal(usual, sd, n))

    return draw


def overdispersed(arm: int, n: int, rng: Generator) -> np.ndarray:
    """Counts of mean 5 and variance 30."""
    return rng.negative_binomial(1, 1 / 6, n).astype(float)


def censored(code: float) -> Draw:
    """Equal scores, but most of A's low ones fail, and are written as the code."""

    def draw(arm: int, n: int, rng: Generator) -> np.ndarray:
        scores = rng.binomial(10, 0.7, n).astype(float)
        return (
            scores if arm else np.where(rng.random(n) < np.where(scores < 7, 0.6, 0), code, scores)
        )

    return draw


def repeats(column: str, times: int, shared: bool, spread: float) -> Habit:
    """Each unit gives so many outcomes of 0 or 1, at its own rate. Arms may have `shared` units."""

    def habit(day: int, counts: np.ndarray, rng: Generator) -> Columns:
        arms, units = len(counts), counts[0] // times
        odds = rng.normal(0, spread, (arms, units)) + shared * rng.normal(0, 1, units)
        labels = [f"d{day}a{arm * (not shared)}u{unit}" for arm, unit in np.ndindex(arms, units)]
        return {
            "variant": NAMES[:arms].repeat(units * times),
            column: np.repeat(labels, times),
            "correct": 1 * (rng.random(odds.size * times) < expit(odds).repeat(times)),
        }

    return habit


def two_lists(day: int, counts: np.ndarray, rng: Generator) -> Columns:
    return {"A": rng.normal(size=counts[0]), "B": rng.normal(size=counts[1])}


def each_sorted(rows: Columns) -> Columns:
    return {name: np.sort(column) for name, column in rows.items()}
