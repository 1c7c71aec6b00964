"""`plan`: the verdict against `evidence`, the batch against SLSQP, the forecast in replays."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import allocation as al
from allocation.planning.budgets import Separate
from experiments.practice.campaigns import Tallies, campaign
from tests.paths import ROOT

QUERIES = [
    al.BestArm(),
    al.BestArm(0.05, lower_is_better=True),
    al.BestK(2),
    al.Subset(2),
    al.AllGood(0.1),
    al.Threshold(0.35),
    al.Closest(0.35),
    al.AnyBelow(0.35),
    al.Ranking(),
    al.BeatsControl(1),
]
TALLIES = st.lists(
    st.tuples(st.sampled_from([0, 1, 3, 40, 1000, 10**7]), st.sampled_from([0, 0.3, 0.35, 0.4, 1])),
    min_size=3,
    max_size=6,
)


def table(trials, successes):
    names = list("ABCDEFGH"[: len(trials)])
    return {"arm": names, "trials": trials, "successes": np.round(successes)}


def batch_of(trials, rates, size, query=None, **options):
    results = table(trials, np.multiply(trials, rates))
    return np.array(
        [*al.plan(results, query, batch=size, forecast=False, **options).batch.values()]
    )


@settings(max_examples=80)
@given(TALLIES, st.sampled_from(QUERIES), st.sampled_from([1, 7, 1000, 10**9]))
def test_any_counts_get_a_whole_batch_and_the_proven_verdict(tallies, query, size):
    trials, rates = np.array(tallies).T
    results = table(trials, trials * rates)
    plan = al.plan(results, query, batch=size, forecast=size == 7)
    counts = np.array(list(plan.batch.values()))
    assert (counts.sum(), counts.min() >= 0) == (size, True)
    assert size < len(trials) or counts[trials == 0].all()
    if trials.all():
        found = al.evidence(al.Bernoulli(results["successes"] / trials), query, trials)
        assert plan.stop == (found.stop and plan.answer is not None)
    if needed := plan.samples_needed:
        ends = [np.inf if end is None else end for end in (needed.low, needed.median, needed.high)]
        assert ends == sorted(ends)
        assert (needed.median == 0) == plan.stop


@pytest.mark.parametrize("query", QUERIES[:3] + QUERIES[4:])
def test_the_batch_is_near_the_best_use_of_the_samples(query):
    trials, rates = np.array([9000, 3000, 1000, 2000]), np.array([0.45, 0.42, 0.39, 0.3])
    pitfalls, size = al.pitfalls(al.Bernoulli(rates), query), 10_000
    best = minimize(
        lambda x: -x[-1],
        [0.25] * 4 + [0],
        bounds=[(0, 1)] * 4 + [(0, None)],
        constraints=[
            {"type": "eq", "fun": lambda x: x[:4].sum() - 1},
            {
                "type": "ineq",
                "fun": lambda x: pitfalls.evaluate(trials + size * abs(x[:4])).values - x[-1],
            },
        ],
    )
    assert pitfalls.rate(trials + batch_of(trials, rates, size, query)) >= 0.93 * -best.fun


@given(st.integers(0, 10**6))
def test_a_star_of_contrasts_is_priced_exactly(seed):
    rng = np.random.default_rng(seed)
    arms, counts, costs = np.array([[1, 2, 3], [0, 0, 0]]), *rng.uniform(1, 9, (2, 4))
    budget = Separate(arms, rng.uniform(1, 3, (2, 3)), counts, costs)
    targets = budget.variances * rng.uniform(0.3, 1.1, 3)
    met = {"type": "ineq", "fun": lambda extra: 1 - budget.after(extra).variances / targets}
    best = minimize(costs.dot, np.full(4, 30), bounds=[(0, None)] * 4, constraints=met, tol=1e-10)
    extra = budget.cheapest(targets)
    assert met["fun"](extra).min() >= -1e-8
    assert costs @ extra <= best.fun * (1 + 1e-5) + 1e-6
    if (each := budget.equal(targets) / 4) > 0:
        assert met["fun"](np.full(4, each)).min() == pytest.approx(0, abs=1e-9)


def test_an_arm_that_has_had_enough_gets_none():
    assert batch_of([20_000, 1000], [0.5, 0.48], 1000).tolist() == [0, 1000]


def test_an_unlucky_start_is_not_starved_by_a_tie():
    assert batch_of([10_000, 10_000, 8], [0.5, 0.5, 0], 200)[2] >= 50


def test_costs_and_minimum_shares_apply():
    plain = [1000, 1000, 1000], [0.5, 0.48, 0.1], 10_000
    assert batch_of(*plain)[2] == 0
    assert batch_of(*plain, min_share=0.1)[2] == 1000
    dear = batch_of(*plain, costs={"A": 9, "B": 1, "C": 1}) + 1000
    assert dear[1] / dear[0] == pytest.approx(3, rel=0.02)


def test_a_tie_gets_a_plan_and_a_tolerance_that_saves():
    plan = al.plan(table([900, 900, 900], [90, 90, 20]), batch=100)
    assert (plan.answer, plan.stop, plan.batch) == (None, False, {"A": 50, "B": 50, "C": 0})
    narrow, wide = plan.tolerances
    assert plan.samples_needed.median > narrow.samples_needed.median > wide.samples_needed.median
    tolerant = al.plan(table([900, 900, 900], [90, 90, 20]), al.BestArm(narrow.epsilon))
    assert tolerant.samples_needed.median == pytest.approx(narrow.samples_needed.median, rel=0.3)


def test_replays_stop_on_the_truth_within_the_forecast():
    rates = np.array([0.4, 0.3, 0.25, 0.1])
    worlds = (Tallies([0, 1], np.column_stack([1 - rates, rates])) for _ in range(30))
    runs = [campaign(world, 300, seed, look=2) for seed, world in enumerate(worlds)]
    assert all(run.correct and not run.capped for run in runs)
    assert 0.6 <= np.mean([run.covered for run in runs if run.covered is not None]) <= 0.95


def test_bounded_outcomes_keep_their_own_units():
    unit = {"arm": ["A", "B"], "n": [900, 900], "mean": [0.75, 0.7]}
    stars = unit | {"mean": [4.0, 3.8]}
    small = al.plan(unit, al.BestArm(0.01), bounds=(0, 1))
    large = al.plan(stars, al.BestArm(0.04), bounds=(1, 5))
    assert large.gamma == pytest.approx(small.gamma)
    assert large.arms[0].low == pytest.approx(1 + 4 * small.arms[0].low)
    assert large.samples_needed.median == pytest.approx(small.samples_needed.median, rel=0.1)
    assert large.optimum.hardest == "B overtakes A by 0.04"


def test_a_few_equal_ratings_settle_nothing():
    ratings = {"arm": list("AAAAABBBBB"), "rating": [5, 5, 5, 5, 5, 4, 4, 4, 4, 3]}
    plan = al.plan(ratings, bounds="1,5")
    assert plan.assumed["Family"].startswith("bounded, from 1 to 5")
    assert not plan.stop


def test_ratings_that_agree_stop_sooner_than_their_means_alone():
    counts = {"arm": ["A", "B"], "3 stars": [160, 240], "4 stars": [2400, 2640]}
    counts |= {"5 stars": [5440, 5120], "2 stars": [0, 0], "1 star": [0, 0]}
    plan = al.plan(counts, forecast=False)
    means = {"arm": ["A", "B"], "n": [8000, 8000], "mean": [arm.mean for arm in plan.arms]}
    assert plan.stop
    assert not al.plan(means, bounds=(1, 5), forecast=False).stop


@pytest.mark.parametrize("sizes", [(30, 90_000), (90_000, 30)])
def test_a_stop_is_for_the_arm_that_is_named(sizes):
    """Of two arms that tie, only the well sampled one can be shown to be near the other."""
    tallies = {"arm": ["A", "B"], "low": [0, 0], "mid": list(sizes), "top": [0, 0]}
    levels = {"low": 0, "mid": 0.9, "top": 1}
    plan = al.plan(tallies, al.BestArm(0.11), levels=levels, forecast=False)
    assert (plan.answer, plan.stop) == (["A"], sizes[0] > sizes[1])


def test_a_path_and_a_frame_give_one_plan(tmp_path):
    frame = pd.DataFrame(table([500, 400], [60, 30]))
    frame.to_csv(tmp_path / "results.csv")
    first, second = (al.plan(each, batch=10) for each in (frame, tmp_path / "results.csv"))
    assert first.arms == second.arms
    assert first.samples_needed == second.samples_needed
    assert "answer: A\n    stop: False" in repr(first)


def test_groups_are_planned_apart_and_read_alike():
    rows = {"test": list("xxyyz"), "arm": list("ABABA"), "n": [900] * 5, "wins": [9, 90, 50, 49, 1]}
    plans = al.plan(rows, by="test", batch=4, forecast=False)
    verdicts = {group: (plan.answer, plan.stop) for group, plan in plans.items()}
    assert verdicts == {"x": (["B"], True), "y": (["A"], False), "z": (None, False)}
    assert al.plan(rows, where={"test": "y"}, batch=4, forecast=False).arms == plans["y"].arms


def test_importing_the_package_loads_no_reader():
    code = "import sys, allocation; sys.exit(len({'pandas', 'pyarrow', 'jinja2'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
