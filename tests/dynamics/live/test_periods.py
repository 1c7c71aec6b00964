"""A live experiment compares arms within periods, and checks its declared law."""

import datetime

import numpy as np
import pytest
from scipy import stats

import allocation as al
from dynamics import Experiment
from experiments.practice import live_habits as live

quietly = pytest.mark.filterwarnings("ignore:The experiment can't stop")


def test_a_sale_neither_fools_it_nor_blinds_it():
    assert not any(live.sale(seed, [0.2] * 3, size=600, days=8).done for seed in range(4))
    assert {live.sale(seed, [0.2, 0.3, 0.2], size=600).answer for seed in range(4)} == {1}


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "exponential", "gaussian-unknown-sd"])
def test_it_stops_with_the_plan_for_the_same_rows(family):
    kind = al.tables.Family(family).kind
    rng, e, rows = np.random.default_rng(0), Experiment(kind, list("AB"), seed=0), []
    for day in range(20):
        means = np.array([0.4, 0.25]) * (1 + day % 2)
        model = kind(means, 0.4) if family.startswith("gauss") else kind(means)
        arms = e.ask(200, period=day)
        outcomes = [model.draw("AB".index(arm), rng) for arm in arms]
        e.tell(arms, outcomes, period=day)
        rows += zip([day] * 200, arms, outcomes, strict=True)
        table = dict(zip(["day", "arm", "y"], zip(*rows, strict=True), strict=True))
        assert al.plan(table, family=family, delta=0.94 * 0.05, forecast=False).stop == e.done
        if e.done:
            break
    assert (e.done, e.answer) == (True, "A")


def test_a_periods_shares_ignore_its_own_outcomes():
    def asks(outcome):
        e = Experiment(al.Bernoulli, 3, seed=0)
        e.tell([0, 1, 2] * 50, [1, 1, 0] * 25 + [0, 1, 0] * 25, period=0)
        e.tell([0, 1, 2] * 50, [outcome, 0, 1 - outcome] * 50, period=1)
        return e.ask(100, period=1), e.ask(100), e.ask(100, period=2)

    (same, unnamed, later), other = asks(0), asks(1)
    assert (same, unnamed) == other[:2]
    assert later != other[2]


def test_only_whole_periods_count():
    rng, e = np.random.default_rng(0), Experiment(al.Bernoulli, 2, seed=0)
    late = e.ask(10, period=0)
    for day in range(8):
        arms = np.array(e.ask(400, period=day))
        e.tell(arms, rng.random(400) < 0.3 + 0.4 * arms, period=day)
    assert (e.evidence.stop, e.done) == (True, False)
    assert "must still come" in e.withheld[0]
    e.tell(late, [0] * 10, period=0)
    assert e.done


def test_single_outcomes_count_once_the_next_period_begins():
    rng, e, samples = np.random.default_rng(0), Experiment(al.Bernoulli, 2, seed=0), 0
    while not e.done:
        day = datetime.datetime(2026, 3, 1) + datetime.timedelta(days=samples / 100)
        arm, samples = e.ask(period=day), samples + 1
        e.tell(arm, rng.random() < 0.3 + 0.4 * arm, period=day)
    assert (e.answer, samples % 100) == (1, 1)


def test_a_saved_one_goes_on_alike(tmp_path):
    e = live.sale(0, [0.2, 0.21, 0.2], size=300, days=3)
    e.cancel(e.ask(30, period="late")[:5], period="late")
    e.save(tmp_path / "e.json")
    again = Experiment.load(tmp_path / "e.json")
    assert (again.evidence, again.withheld) == (e.evidence, e.withheld)
    assert again.ask(50, period=9) == e.ask(50, period=9)


@quietly
def test_lost_samples_go_back_to_their_own_periods():
    told, cancelled = (Experiment(al.Bernoulli, 2) for _ in range(2))
    for day, lost in enumerate([3, 0, 9]):
        arms = [0, 1] * 40
        cancelled.ask(200, period=day)
        for e in told, cancelled:
            e.tell(arms, [1, 0, 1, 1] * 20, period=day)
        told.tell([1] * lost, [0] * lost, period=day)
        cancelled.cancel([1] * lost, period=day)
        cancelled.cancel(np.repeat([0, 1], cancelled.pending), lost=False, period=day)
    cancelled.set_missing(0)
    assert cancelled.evidence.margin == pytest.approx(told.evidence.margin)


def test_arms_come_and_go_within_periods():
    e = live.sale(0, [0.2, 0.2, 0.2], size=300, days=2)
    e.drop_arms([0])
    assert e.add_arm() == 3
    assert set(e.ask(300, period=2)) == {1, 2, 3}


@pytest.mark.parametrize(
    ("e", "period", "message"),
    [
        (lambda: Experiment(al.Bernoulli, 2, counts=[5, 5], sums=[1, 2]), 1, "with no period"),
        (lambda: Experiment(al.Bernoulli, 2, rule="ttts"), 1, "their own rule"),
        (lambda: Experiment(al.Linear(np.eye(2), [1, 0])), 1, "independent arms"),
        (lambda: Experiment(al.Bernoulli, 2), [1], "one date"),
        (lambda: live.sale(0, [0.2, 0.2], size=10, days=1), None, "give the period"),
    ],
)
def test_refusals(e, period, message):
    with pytest.raises(ValueError, match=message):
        e().tell(0, 1, period=period)


def test_the_running_third_moment_is_the_samples():
    values = np.random.default_rng(0).lognormal(size=200) + 1e6
    seen = al.GaussianUnknownSd([0, 1], 1).observations(None)
    for value in values:
        seen.add(0, value)
    assert seen.cubes[0] == pytest.approx(200 * stats.moment(values, 3), rel=1e-6)


def test_overdispersed_counts_are_not_poisson():
    e, rng = Experiment(al.Poisson, 2), np.random.default_rng(0)
    with pytest.warns(UserWarning, match="GaussianUnknownSd"):
        e.tell([0, 1] * 200, rng.negative_binomial(1, [1 / 6, 1 / 12] * 200))
    assert (e.evidence.stop, e.done) == (True, False)
    assert "times as much as the declared law" in e.withheld[0]


@quietly
def test_so_are_those_of_a_structured_model():
    e = Experiment(al.FeedbackGraph(al.Poisson([1, 1]), [[1, 1]]))
    e.tell([0] * 300, np.random.default_rng(0).negative_binomial(1, [1 / 6, 1 / 12], (300, 2)))
    assert (e.evidence.stop, e.done) == (True, False)


@quietly
def test_nor_do_they_stop_before_they_can_show_it():
    assert sum(live.overdispersed(seed, samples=60).done for seed in range(60)) <= 3


def test_a_skewed_arm_is_sampled_until_it_can_stop():
    e, rng, held = Experiment(al.Gaussian, 2, seed=0), np.random.default_rng(0), set()
    while not e.done:
        arms = np.array(e.ask(100))
        e.tell(arms, np.where(arms, 40.0 * (rng.random(100) < 0.01), rng.normal(3, 5, 100)))
        held.update(reason[:20] for reason in e.withheld if e.evidence.stop)
    assert (e.answer, held) == (0, {"Outcomes with a skew"})
