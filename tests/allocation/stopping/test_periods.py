"""Comparing arms within periods: the e-values by brute force, and the verdicts that follow."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

import allocation as al
from allocation.arms.contrasts import Contrasts
from allocation.arms.strata import Sides
from allocation.arms.streams import CAPITAL, LOG_ODDS
from allocation.stopping.cells import Cells
from experiments.practice import habits
from tests.allocation.planning.test_plan import QUERIES


def log_e(family, counts, means, squares=0.0, offset=0.0, sd=(1.0, 2.0)):
    """The e-value for "arm 0 + offset is at most arm 1". Arrays are (periods, cases, 2)."""
    counts, means, squares = np.broadcast_arrays(counts, means, squares)
    periods, cases, _ = means.shape
    cells = Cells(*(1.0 * x.reshape(periods, -1) for x in (counts, means, squares, 0 * means)))
    arms = np.arange(2 * cases).reshape(-1, 2).T
    contrasts = Contrasts(arms, np.outer([1.0, -1.0], np.ones(cases)), np.full(cases, offset))
    return family.within_periods(Sides.of(cells, contrasts), np.tile(sd, cases))


@pytest.mark.parametrize("offset", [0.0, 0.1, -0.05])
@pytest.mark.parametrize("levels", [(0.06, 0.5), (0.85, 0.3)])
def test_the_bet_on_rates_is_fair_at_any_levels(levels, offset):
    counts = np.array([[[7, 3]], [[4, 9]]])
    wins = np.array(list(itertools.product(*(range(n + 1) for n in counts.ravel()))))
    wins = wins.reshape(-1, 2, 2).swapaxes(0, 1)
    rates = np.add.outer(levels, [0, offset])[:, None]
    chances = stats.binom.pmf(wins, counts, rates).prod(axis=(0, 2))
    found = log_e(al.Bernoulli, counts, wins / counts, wins * (1 - wins / counts), offset)
    gaps = (counts.min(axis=2) * (np.subtract(*(wins / counts).T).T + offset)).sum(axis=0)
    assert chances.sum() == pytest.approx(1)
    assert 0.3 < chances @ np.where(gaps > 0, np.exp(found), 0) <= 1


@given(st.lists(st.floats(0, 1), min_size=3, max_size=7))
def test_the_bet_is_at_most_the_mean_over_every_matching(values):
    few, many = np.array(values[:2][: len(values) // 2]), np.array(values[2:] or values)
    many = np.resize(many, max(len(many), len(few)))
    growths = [
        np.log1p(
            np.outer(expit(LOG_ODDS), few - [p.mean() for p in np.array_split(order, len(few))])
        ).sum(axis=1)
        for order in map(np.array, itertools.permutations(many))
    ]
    true = logsumexp(np.mean(growths, axis=0), b=CAPITAL)
    cell = np.array([[len(x), x.mean(), len(x) * x.var()] for x in (few, many)]).T
    assert log_e(al.Bernoulli, *cell[:, None, None])[0] <= max(true, 0) + 1e-9


def test_the_bet_on_counts_is_exactly_fair():
    totals = np.array(list(itertools.product(range(70), range(70))))[None]
    counts, means = np.array([[[5, 2]]]), np.array([1.5, 1.8])
    chances = stats.poisson.pmf(totals, counts * means).prod(axis=(0, 2))
    found = log_e(al.Poisson, counts, totals / counts, offset=0.3)
    assert chances @ np.exp(found) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("family", [al.Gaussian, al.GaussianUnknownSd, al.Exponential])
def test_scores_pass_no_more_often_than_their_level_and_do_find_a_gap(family):
    rng, counts = np.random.default_rng(0), np.array([[[3, 12]], [[9, 4]], [[30, 30]]])
    levels, sd, shape = np.array([1.0, 50.0, 7.0])[:, None, None], np.array([1, 2]), (3, 20_000, 2)

    def passes(gap):
        if family is al.Exponential:
            means = levels * [1 + gap, 1] * rng.gamma(counts, 1 / counts, shape)
        else:
            means = levels + [gap, 0] + sd / np.sqrt(counts) * rng.normal(size=shape)
        squares = sd**2 * rng.chisquare(counts - 1, shape)
        return np.exp(log_e(family, counts, means, squares))

    assert passes(0).clip(max=1e3).mean() <= 1.02
    assert (passes(2.0) > 20).mean() > 0.9


@given(st.integers(0, 10**6))
def test_adjusted_means_are_the_least_squares_fit(seed):
    rng = np.random.default_rng(seed)
    counts, means = rng.integers(0, 50, (5, 3)).astype(float), rng.normal(size=(5, 3))
    counts[:, 0] += 1
    counts[0] += 1
    design = np.hstack([np.tile(np.eye(3), (5, 1)), np.eye(5).repeat(3, axis=0)])
    roots = np.sqrt(counts.ravel())
    fit = np.linalg.lstsq(design * roots[:, None], means.ravel() * roots)[0]
    found = Cells(counts, means * (counts > 0), 0 * counts, 0 * counts).adjusted_means()
    assert found == pytest.approx(fit[:3] + np.average(fit[3:], weights=counts.sum(axis=1)))


def daily(habit, sizes, days, seed=0):
    rng = np.random.default_rng(seed)
    each = [habit(day, np.array(sizes), rng) for day in range(days)]
    return {name: np.concatenate([rows[name] for rows in each]) for name in each[0]}


RAMP = {
    "date": ["1/3/26", "1/3/26", "2/3/26", "2/3/26"],
    "variant": ["old", "new", "old", "new"],
    "visitors": [36_000, 4000, 20_000, 20_000],
    "conversions": [2140, 262, 595, 657],
}


def test_an_arm_that_leads_on_every_day_is_the_answer():
    plan = al.plan(RAMP)
    old, new = plan.arms
    assert (plan.answer, plan.stop) == (["new"], False)
    assert old.mean > new.mean
    assert old.adjusted < new.adjusted


@pytest.mark.parametrize("period", ["none", False])
def test_pooling_on_request_is_withheld_where_the_rows_contradict_it(period):
    plan = al.plan(RAMP, period=period)
    assert (plan.answer, plan.stop) == (["old"], False)
    assert "isn't constant" in plan.withheld[-1]


def test_a_sale_neither_fools_the_test_nor_blinds_it():
    def answers(rates):
        habit, rngs = habits.conversions(rates, sale=True), np.random.default_rng(0).spawn(8)
        return {habits.follow(habit, [5000] * 4, 20, rng, planned=True).answer for rng in rngs}

    assert answers([0.05] * 4) == {None}
    assert answers([0.05, 0.05, 0.058, 0.05]) == {"C"}


def test_one_lucky_day_settles_nothing_until_the_user_says_that_means_are_constant():
    table = daily(habits.conversions([0.1, 0.05]), [5000, 5000], 1)
    plan = al.plan(table)
    assert (plan.answer, plan.stop) == (["A"], False)
    assert "--period none" in plan.withheld[0]
    assert plan.samples_needed.median >= 10_000
    assert al.plan(table, period="none").stop


def test_erratic_days_are_the_unit():
    even, apart = (
        daily(habits.conversions([rate, 0.1], luck=0.2), [5000] * 2, 20, 2) for rate in (0.1, 0.17)
    )
    assert al.plan(habits.pooled(even), forecast=False).stop
    assert "each counts as one sample" in al.plan(even, forecast=False).withheld[0]
    assert al.plan(apart, forecast=False).stop


def test_every_open_rival_is_in_every_batch():
    table = daily(habits.conversions([0.05] * 4), [20_000] * 4, 3)
    table["visitors"][3::4] //= 20
    table["conversions"][3::4] //= 20
    plan = al.plan(table, batch=20_000, forecast=False)
    assert len(plan.rivals) == 3
    assert min(plan.batch.values()) >= 20_000 / 16


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("law", [{"bounds": "-1,2"}, {"family": "gaussian"}, {"sd": 0.2}])
def test_every_query_within_periods(query, law):
    means = np.array([0.9, 0.6, 0.3, 0.1])
    habit = habits.measurements("y", lambda arm, n, rng: rng.normal(means[arm], 0.2, n), dated=True)
    plan = al.plan(daily(habit, [300, 200, 400, 100], 10), query, batch=50, **law)
    truth = query.answers(means)[0]
    assert (plan.stop, sum(plan.batch.values())) == (True, 50)
    assert plan.answer == (truth if truth is True else ["ABCD"[i] for i in np.ravel(truth)])
    assert "10 periods" in plan.assumed["Periods"]


@pytest.mark.parametrize("family", ["poisson", "exponential"])
def test_counts_and_waits_whose_level_swings(family):
    rng, days = np.random.default_rng(0), np.arange(12).repeat(80)
    means = (1 + 5 * (days % 3)) * np.tile([2.0, 1.0], 480)
    table = {"arm": ["A", "B"] * 480, "day": days, "y": getattr(rng, family)(means)}
    plan = al.plan(table, family=family, forecast=False)
    assert (plan.answer, plan.stop) == (["A"], True)


def test_one_gaussian_value_a_day_is_a_paired_test():
    rng = np.random.default_rng(0)
    values = 100 * rng.normal(size=(20, 1)) + rng.normal([2, 0], 1, (20, 2))
    table = {"day": np.arange(20).repeat(2), "arm": ["A", "B"] * 20, "y": values.ravel()}
    assert al.plan(table, family="gaussian").stop
    assert not al.plan(table, family="gaussian", period="none").stop


def test_the_order_of_rows_and_the_spelling_of_moments_do_not_matter():
    habit = habits.measurements("won", lambda arm, n, rng: rng.random(n) < 0.3 + arm / 10, True)
    table = daily(habit, [60, 90], 6)
    seconds = 1_772_323_200 + 86_400 * table.pop("day") + np.arange(900)
    order = np.random.default_rng(0).permutation(900)
    spellings = [
        {"date": (seconds // 86_400).astype("datetime64[D]").astype(str)},
        {"created_at": seconds.astype("datetime64[s]").astype(str)},
        {"timestamp": seconds},
        {"Event Timestamp": 1000 * seconds},
    ]
    found = set()
    for when, rows in itertools.product(spellings, [slice(None), order]):
        plan = al.plan({name: each[rows] for name, each in (table | when).items()}, forecast=False)
        found.add((plan.assumed["Periods"][:9], *sorted(round(a.adjusted, 9) for a in plan.arms)))
    assert len(found) == 1


@pytest.mark.parametrize(
    ("dates", "reason"),
    [
        ({"date": ["2026-01-05"] * 400 + ["2026-02-09"] * 400}, "No period has both"),
        ({"paid_at": ["2026-01-05", None] * 400}, "isn't plain from 'paid_at'"),
        ({"day": np.arange(400).tolist() * 2}, None),
    ],
)
def test_dates_that_cannot_serve_say_so(dates, reason):
    outcomes = np.random.default_rng(0).random(800) < np.repeat([0.7, 0.3], 400)
    table = {"arm": np.repeat(["A", "B"], 400), "won": outcomes} | dates
    plan = al.plan(table, forecast=False)
    assert (plan.answer, plan.stop) == (["A"], reason is None)
    assert reason is None or reason in plan.withheld[0]
    assert al.plan(table, period="none", forecast=False).stop


def test_a_new_arm_and_a_tie_within_periods():
    table = {"day": [1, 1, 2, 2, 2], "arm": list("ABABC"), "trials": [90, 90, 70, 70, 0]}
    plan = al.plan(table | {"successes": [9, 9, 30, 30, 0]}, batch=300)
    assert (plan.answer, plan.stop) == (None, False)
    assert plan.batch["A"] == pytest.approx(plan.batch["B"], abs=1)
    assert plan.batch["C"] > 0
