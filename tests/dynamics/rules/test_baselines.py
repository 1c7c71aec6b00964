"""The rules that complete Garivier and Kaufmann's table."""

import pytest

import allocation as al
import dynamics

SECOND = al.Bernoulli([0.3, 0.21, 0.2, 0.19, 0.18])


@pytest.mark.parametrize(("rule", "published"), [("best-challenger", 1370), ("kl-racing", 3334)])
def test_the_published_stopping_times(rule, published):
    result = dynamics.simulate(SECOND, rule=rule, delta=0.1, threshold="heuristic", runs=600)
    assert result.samples.low < 1.04 * published
    assert result.samples.high > 0.96 * published


def test_the_best_challenger_approaches_the_optimum():
    counts = dynamics.simulate(SECOND, rule="best-challenger", budget=100_000, runs=4).counts
    assert counts.mean(0) / 100_000 == pytest.approx(al.solve(SECOND).p, abs=0.02)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_a_race_drops_a_far_arm_and_keeps_the_others_level(lower_is_better):
    means = [0.5, 0.501, 0.9 if lower_is_better else 0.1]
    query = al.BestArm(lower_is_better=lower_is_better)
    counts = dynamics.simulate(al.Bernoulli(means), query, "kl-racing", budget=2000, runs=5).counts
    assert abs(counts[:, 0] - counts[:, 1]).max() <= 1
    assert counts[:, 2].max() < 300


def test_a_race_goes_on_until_the_proven_test_is_passed():
    query = al.BestArm(0.02)
    result = dynamics.simulate(SECOND, query, "kl-racing", delta=0.1, runs=50)
    assert result.correct.all()
    assert not result.capped.any()
