import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import allocation as al
import learned
from learned.agent.calibration import LEVELS
from learned.comparison.histories import Histories, by_heuristic, by_posterior, taped
from learned.comparison.instances import choose_trials
from learned.comparison.tuning import tune
from learned.networks.episodes import first_passage
from tests.learned.helpers import random_agent

MEANS = [1.0, 0.7, 0.5, 0.0, -1.0]
GRAPH = [[0.5, 1], [1, 0]]


@pytest.fixture(scope="module")
def agent():
    return learned.pretrained("gaussian-5")


@pytest.fixture(scope="module")
def fixed(agent):
    rules = ["kkt-ids", "kkt-0.5", "kkt-ids+bayes"]
    return learned.compare(agent, al.Gaussian(MEANS, 0.5), al.BestArm(), rules=rules, runs=800)


def test_the_figures_are_those_of_the_solver_at_the_pooled_shares(fixed):
    model = al.Gaussian(MEANS, 0.5)
    solution = al.solve(model)
    assert list(fixed.rules) == ["icpe", "kkt-ids", "kkt-ids+bayes", "kkt-0.5"]
    assert fixed.p[0] == pytest.approx(solution.p)
    assert fixed.bound[0] == pytest.approx(0.8 * math.log(9) / solution.gamma)
    for rule in fixed.rules.values():
        p = rule.p[0]
        rates = (1 - np.array(MEANS[1:])) ** 2 / (0.5 * (1 / p[0] + 1 / p[1:]))
        assert rule.efficiency.mean == pytest.approx(rates.min() / solution.gamma)
        assert rule.efficiency.low <= rule.efficiency.mean <= rule.efficiency.high
        assert rule.distance.mean == pytest.approx(abs(p - solution.p).sum() / 2)
        assert rule.stationarity.mean == pytest.approx(al.check(model, None, p).stationarity)
    assert fixed.table().loc["kkt-ids", "ratio_high"] == fixed.rules["kkt-ids"].ratio.high


def test_each_rival_is_as_accurate_as_the_agent_and_little_more(fixed):
    for rule in list(fixed.rules.values())[1:]:
        assert 0 <= fixed.agent.error.mean - rule.error.mean < 0.02
        assert rule.ratio.mean == pytest.approx(fixed.agent.samples.mean / rule.samples.mean)
        assert rule.ratio.low < rule.ratio.mean < rule.ratio.high


def test_a_level_stops_where_the_heuristic_threshold_does(agent):
    trials = choose_trials(agent.task, None, None, 1, 20, 0)
    for run in range(20):
        one = trials._replace(means=trials.means[run : run + 1])
        stopped, longer = (taped("kkt-ids", one, 100, delta, run) for delta in (0.3, 0.001))
        assert first_passage(by_heuristic(longer).margins, -math.log(0.3)) == stopped.times[0]


def test_a_rule_that_knows_the_prior_gains_nothing_from_the_order_of_the_arms():
    agent, means = learned.pretrained("bernoulli-4"), [0.95, 0.9, 0.9, 0.9]
    both = al.Bernoulli([means, means[::-1]])
    result = learned.compare(agent, both, rules="kkt-ids+bayes", runs=1000, budget=4)
    assert result.rules["kkt-ids+bayes"].errors == pytest.approx([0.737, 0.737], abs=0.045)


def test_on_the_prior_it_agrees_with_evaluate_and_with_the_known_error_of_equal_shares():
    agent = learned.pretrained("bernoulli-4")
    result = learned.compare(agent, rules=["uniform"], instances=4000, runs=2)
    for rule, accuracy in ("icpe", agent.evaluate().accuracy.mean), ("uniform", 0.642):
        assert result.rules[rule].error.low - 0.005 < 1 - accuracy
        assert result.rules[rule].error.high + 0.005 > 1 - accuracy
    assert (result.agent.errors.shape, result.p.shape) == ((4000,), (500, 4))
    assert result.bound is result.rules["uniform"].ratio is None


def test_intervals_on_a_prior_allow_for_runs_that_share_an_instance():
    agent = learned.pretrained("bernoulli-4")
    truth = 1 - agent.evaluate().accuracy.mean
    options = {"rules": [], "instances": 20, "runs": 50}
    found = [learned.compare(agent, seed=seed, **options).agent.error for seed in range(20)]
    assert sum(each.low < truth < each.high for each in found) >= 17


def test_a_batch_has_an_error_for_each_instance_and_a_seed_repeats_it(agent):
    batch = al.Gaussian([[3, 0, 0, 0, 0], [0, 0, 0, 0.01, 0]], 0.5)
    first, second = (learned.compare(agent, batch, rules=[], runs=50, budget=20) for _ in range(2))
    assert first.agent.errors[0] < 0.1 < 0.5 < first.agent.errors[1]
    assert first.agent.times.tolist() == [20, 20]
    assert repr(first) == repr(second)


@pytest.mark.parametrize(
    "task",
    [
        learned.GraphBandit(2, graph=GRAPH, horizon=4),
        learned.MagicArm(2, magic_sd=0.3, horizon=4),
        learned.GaussianBandit(3, al.Subset(2), horizon=2),
    ],
    ids=lambda task: type(task).__name__,
)
def test_rivals_beat_an_untrained_agent_on_other_tasks(task):
    rules = ["kkt-ids", "kkt-ids+bayes"]
    result = learned.compare(random_agent(task), rules=rules, instances=30, runs=1)
    assert all(result.rules[rule].error.mean <= result.agent.error.mean for rule in rules)


def test_a_low_level_waits_until_there_is_an_answer():
    task = learned.GraphBandit(2, graph=np.eye(2), sd=0.01, horizon=4)
    trials = choose_trials(task, task.model([0, 1]), None, 3, None, 0)
    rival = by_heuristic(taped("kkt-ids", trials, 16, 0.1, 0))
    assert first_passage(rival.margins, LEVELS[0]).tolist() == [2] * 3


def test_a_run_that_ends_within_the_first_round_is_judged_there():
    task = learned.GraphBandit(3, graph=np.ones((3, 3)), sd=0.01, horizon=4)
    trials = choose_trials(task, task.model([0, 1, 2]), None, 5, None, 0)
    tapes = taped("kkt-ids", trials, 16, 0.1, 0)
    bayes = by_posterior(tapes, trials, 0.1)
    assert tapes.times.tolist() == first_passage(bayes.margins, 3).tolist() == [1] * 5
    assert bayes.verdicts[:, 1].all()


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(0, 30))
def test_tuning_finds_the_setting_that_brute_force_does(seed, right):
    rng = np.random.default_rng(seed)
    margins, verdicts = rng.normal(0, 1, (30, 5)).round(1) + 0.005, rng.random((30, 5)) < 0.7
    ours = np.array([np.full(30, 3.0), np.arange(30) < right])
    rival = Histories(None, torch.tensor(margins), torch.tensor(verdicts))
    tuning = tune(rival, ours, np.array_split(np.arange(30), 4), horizon=1, first=1)

    def outcome(level, cap):
        stops = [next((t for t in range(cap) if row[t] >= level), cap) for row in margins]
        return verdicts[range(30), stops].sum(), sum(stops)

    tried = [outcome(level, cap) for level in LEVELS[400:1200:10] for cap in (1, 2, 3, 4)]
    enough = [samples for correct, samples in tried if correct >= right]
    if not enough:
        assert tuning.ratio is None
        return
    correct, samples = outcome(tuning.level, tuning.cap)
    assert (correct >= right, samples) == (True, min(enough))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": al.Gaussian([1, 0, 0])}, "number of arms is 5, but the model's is 3"),
        ({"model": al.Poisson([1, 2, 3, 4, 5])}, "family is Gaussian, but the model's is Poisson"),
        ({"model": al.Condorcet([[0.5, 0.6], [0.4, 0.5]])}, "model's is Condorcet"),
        ({"model": al.Gaussian(MEANS, 2)}, "agent's sd is"),
        ({"model": al.Gaussian([1, 1, 0, 0, 0], 0.5)}, "tied for best"),
        ({"model": MEANS}, "must be a model"),
        ({"model": []}, "must be a model"),
        ({"query": al.BestK(2)}, r"query is BestArm\(\), not BestK\(k=2\)"),
        ({"model": al.Gaussian(MEANS, 0.5), "instances": 5}, "give it no model"),
        ({"rules": ["best"]}, "rule must be"),
        ({"rules": [len]}, "rule must be"),
        ({"rules": ["lucb"]}, "own way to end"),
        ({"budget": 1000}, "budget"),
        ({"runs": 0}, "runs"),
        ({"runs": 10**6}, "the limit is"),
    ],
)
def test_what_does_not_match_the_agent_is_refused_by_name(agent, options, message):
    with pytest.raises(ValueError, match=message):
        learned.compare(agent, **options)


@pytest.mark.parametrize(
    ("task", "model", "message"),
    [
        (learned.BinarySearch(4), None, "no allocation problem"),
        (learned.BernoulliBandit(2), learned.Normal(), "means"),
        (learned.MagicArm(2, magic_sd=0.3), al.MagicArm([2, 1], [0.5, 1], 0.4), "magic_sd is 0.3"),
        (learned.MagicArm(2, magic_sd=0.3), al.MagicArm([2, 1], [1, 2], 0.3), "codes"),
        (learned.MagicArm(3, al.BestK(2), magic_sd=0.3), None, "asks BestArm"),
        (
            learned.GraphBandit(2, graph=GRAPH),
            al.FeedbackGraph(al.Gaussian([1, 0]), [[1, 1]]),
            "agent's graph is",
        ),
    ],
)
def test_other_tasks_refuse_other_designs(task, model, message):
    with pytest.raises(ValueError, match=message):
        learned.compare(random_agent(task), model)
