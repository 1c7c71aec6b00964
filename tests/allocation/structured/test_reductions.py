"""Each model is the plain problem where it should be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import allocation as al
from experiments.references.structured_examples import two_states

MEANS, SD = np.array([0.9, 0.7, 0.45, 0.2]), np.array([1, 2, 0.5, 1])
PAIRWISE = [al.BestArm(), al.BestArm(0.3), al.BestK(2), al.Ranking(lower_is_better=True)]
PAIRWISE += [al.BeatsControl(2), al.Threshold(0.5)]
QUERIES = [*PAIRWISE, al.Subset(2), al.AllGood(0.3), al.Closest(0.5), al.AnyBelow(0.3)]


def poisson(mean, other):
    return mean * np.log(mean / other) - mean + other


def assert_same(structured, plain, shares=True):
    assert structured.gamma == pytest.approx(plain.gamma, rel=1e-7)
    if shares:
        assert_allclose(structured.p, plain.p, atol=1e-5)


@pytest.mark.parametrize("query", PAIRWISE, ids=str)
def test_identity_features(query):
    options = {"costs": [1, 2, 3, 1], "min_share": 0.05}
    linear = al.solve(al.Linear(np.eye(4), MEANS, SD), query, **options)
    plain = al.solve(al.Gaussian(MEANS, SD), query, **options)
    assert_same(linear, plain)
    assert (linear.answer, list(linear.pitfalls)) == (plain.answer, list(plain.pitfalls))


@pytest.mark.parametrize("query", QUERIES, ids=str)
def test_an_identity_graph_and_ratings_of_two_levels(query):
    plain = al.solve(al.Bernoulli(MEANS), query)
    assert_same(al.solve(al.FeedbackGraph(al.Bernoulli(MEANS), np.eye(4)), query), plain)
    assert_same(al.solve(al.Bounded([0, 1], np.column_stack([1 - MEANS, MEANS])), query), plain)


def test_a_graph_keeps_the_search_among_many_pairs():
    arms, query = al.Gaussian(np.random.default_rng(0).normal(size=30)), al.BestK(10)
    halved = al.solve(al.FeedbackGraph(arms, np.eye(30) / 2), query)
    assert 2 * halved.gamma == pytest.approx(al.solve(arms, query).gamma, rel=1e-8)


@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(2), al.BestOnAverage()], ids=str)
def test_one_context(query):
    plain = al.solve(al.Bernoulli(MEANS), None if query == al.BestOnAverage() else query)
    assert_same(al.solve(al.Contextual(al.Bernoulli([MEANS]), [1]), query), plain)


def test_contexts_share_out_their_own_times():
    arms, frequencies = al.Bernoulli([MEANS, MEANS[::-1] / 2, MEANS**2]), np.array([0.2, 0.3, 0.5])
    rates = al.solve(arms).gamma
    arriving = al.solve(al.Contextual(arms, frequencies))
    assert arriving.gamma == pytest.approx((frequencies * rates).min(), rel=1e-8)
    assert arriving.answer == [0, 3, 0]
    assert_allclose(arriving.p.reshape(3, 4).sum(axis=1), frequencies, rtol=1e-12)
    assert al.solve(al.Contextual(arms)).characteristic_time == pytest.approx((1 / rates).sum())


def test_a_limit_that_never_binds():
    safe = al.Guardrail(al.Bernoulli(MEANS), al.Gaussian(np.zeros(4)), 100)
    assert_same(al.solve(safe), al.solve(al.Bernoulli(MEANS)))


def test_no_feasible_arm_is_a_threshold():
    s = al.solve(al.Guardrail(al.Gaussian(np.zeros(4)), al.Bernoulli(MEANS), 0.1))
    assert_same(s, al.solve(al.Bernoulli(MEANS), al.Threshold(0.1)))
    assert s.answer == al.NONE_FEASIBLE
    assert "no arm is feasible" in s.note


def test_tasks_add_their_times():
    rewards, risks = al.Gaussian([MEANS, MEANS**2]), al.Bernoulli([MEANS, MEANS[::-1]])
    each = [al.solve(al.Guardrail(rewards.row(k), risks.row(k), (0.8, 0.3)[k])) for k in (0, 1)]
    both = al.solve(al.Guardrail(rewards, risks, [0.8, 0.3]))
    assert both.characteristic_time == pytest.approx(sum(s.characteristic_time for s in each))
    assert both.answer == [1, 0]


def test_a_magic_arm_with_one_code():
    assert_same(
        al.solve(al.MagicArm(MEANS, np.ones(4), 0.4)), al.solve(al.Gaussian(MEANS, 0.6)), False
    )


def test_two_duellists_are_one_coin():
    coin = al.solve(al.Bernoulli([0.7]), al.Threshold(0.5))
    assert_same(al.solve(al.Condorcet([[0.5, 0.7], [0.3, 0.5]])), coin)
    assert_same(al.solve(al.BradleyTerry([np.log(0.7 / 0.3), 0])), coin)


def test_a_slow_chain_gives_evidence_slowly():
    def rate(speed):
        chains = [two_states(0.6 * speed, 0.4 * speed), two_states(0.4 * speed, 0.6 * speed)]
        return al.solve(al.MarkovChains(chains, [0, 1])).gamma

    # Then the chains are queues with room for one: two Poisson counts, each with the mean 0.24.
    queues = al.solve(al.Queues([0.24, 0.24], [0.24 * 2, 0.24 * 2 * 2.25]))
    assert rate(1e-6) / 1e-6 == pytest.approx(queues.gamma, rel=1e-5)


@pytest.mark.parametrize("query", [al.BestArm(), al.AllGood(0.3), al.Threshold(0.5)], ids=str)
def test_a_family_given_by_its_divergence(query):
    own = al.CustomFamily(MEANS, poisson, (0, np.inf))
    assert_same(al.solve(own, query), al.solve(al.Poisson(MEANS), query))


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-8])
def test_a_divergence_that_loses_its_digits_at_a_near_tie(gap):
    for means, query in ([3, 3 - gap, 1], al.Ranking()), ([3, 1], al.Threshold(3 - gap)):
        own, plain = al.CustomFamily(means, poisson, (0, np.inf)), al.Poisson(means)
        assert al.solve(own, query).gamma / al.solve(plain, query).gamma == pytest.approx(1, 1e-8)


def test_a_divergence_that_is_not_a_polynomial_near_its_mean():
    def laplace(mean, other):
        return abs(other - mean) + np.expm1(-abs(other - mean))

    for gap in 1, 1e-2:  # by symmetry the two meet halfway
        found = al.solve(al.CustomFamily([gap, 0], laplace))
        assert found.gamma / laplace(0, gap / 2) == pytest.approx(1, 1e-8)


def test_a_divergence_with_too_few_digits_is_refused():
    own = al.CustomFamily([3, 2.99], lambda *pair: round(poisson(*pair), 6), (0, np.inf))
    with pytest.raises(ValueError, match="only good to"):
        al.solve(own)


@pytest.mark.parametrize("arms", [al.Gaussian(MEANS, SD), al.Bernoulli([1, 0.7, 0.5, 0])], ids=str)
def test_polyhedra_that_spell_out_a_subset(arms):
    unit = np.eye(4)
    cells = [(unit[:2] - unit[rival], [0, 0]) for rival in (2, 3)]
    assert_same(al.solve(arms, al.Polyhedra(cells)), al.solve(arms, al.Subset(2)), False)


def test_pitfalls_given_by_a_function():
    def rates(p):
        gaps = MEANS[0] - MEANS[1:]
        own, other = gaps * p[1:] / (p[0] + p[1:]), gaps * p[0] / (p[0] + p[1:])
        gradients = np.column_stack([own**2, np.diag(other**2)]) / 2
        return gradients @ p, gradients

    assert_same(al.solve(al.CustomPitfalls(rates, 4)), al.solve(al.Gaussian(MEANS)))


def test_a_constant_cost():
    priced = al.solve(al.CostAware(al.Bernoulli(MEANS), lambda means: np.ones(4)))
    assert_same(priced, al.solve(al.Bernoulli(MEANS)))
