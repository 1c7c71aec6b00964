"""The samplers, the records and the martingales behind the stopping rules."""

import itertools
import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import allocation as al
from allocation.solvers.problem import pose
from allocation.structured import (
    BoundedObservations,
    BradleyTerryObservations,
    CondorcetObservations,
    LinearObservations,
    mixtures,
)
from allocation.structured.markov import transitions as markov
from experiments.references.structured_examples import examples

EXAMPLES = examples()


def sampled(name, rounds):
    model, query = EXAMPLES[name]
    model, rng = pose(model, query).model, np.random.default_rng(0)
    seen = model.observations(query)
    for _, action in itertools.product(range(rounds), range(model.actions)):
        seen.add(action, model.draw(action, rng))
    return seen


@pytest.mark.parametrize("name", EXAMPLES)
def test_estimates_and_evidence_approach_the_truth(name):
    seen, truth = sampled(name, 3000), al.pitfalls(*EXAMPLES[name])
    rate, found = truth.rate(seen.counts), seen.evidence(0.1)
    assert seen.estimate().answer == found.answer == truth.answer
    assert 0.6 * rate < seen.estimate().rate(seen.counts) < 1.5 * rate
    assert 0 < found.margin < 1.5 * rate
    assert found.rivals == ()


@pytest.mark.parametrize("name", EXAMPLES)
def test_few_samples_settle_nothing_and_a_bad_one_changes_nothing(name):
    assert not sampled(name, 0).evidence(0.1).stop
    seen = sampled(name, 2)
    before = seen.evidence(1e-3)
    assert not before.stop
    for outcome in ["high", math.inf, (0.5, math.nan), (1, 2, 3, 4, 5)]:
        with pytest.raises(ValueError, match="must"):
            seen.add(0, outcome)
    assert seen.evidence(1e-3) == before
    if name.startswith("own"):
        with pytest.raises(ValueError, match="can't be saved"):
            seen.state()
    else:
        restored = type(seen).restore(json.loads(json.dumps(seen.state(), allow_nan=False)))
        assert restored.evidence(1e-3) == before


def test_totals_are_the_same_as_single_outcomes():
    for kind in BradleyTerryObservations, CondorcetObservations:
        single, totals = kind(3), kind(3)
        for action, outcome in [(0, 1), (0, 1), (0, 0.5), (1, 0), (2, 1), (2, 0), (2, 0)]:
            single.add(action, outcome)
        totals.add_totals([0, 2, 2, 1], [1, 0, 1, 2], [2, 1, 2, 1], 0, [1, 0, 0, 0])
        assert totals.state() == single.state()
    single, totals = (
        BoundedObservations(1, (1, 5), al.Threshold(3)),
        BoundedObservations(1, (1, 5), al.Threshold(3)),
    )
    for rating in 2, 5, 5:
        single.add(0, rating)
    totals.add_totals(0, [1, 2, 5], [0, 1, 2])
    assert totals.state() == single.state()


@pytest.mark.parametrize("kind", [BradleyTerryObservations, CondorcetObservations])
def test_lopsided_duels(kind):
    """An item that never loses has no finite score, and one that never plays has none at all."""
    seen = kind(3)
    seen.add_totals(0, 1, 60, 0)
    assert not seen.evidence(0.05).stop
    (rival,) = seen.evidence(0.05, "ABC").rivals
    assert {"A", "B", "C"} & set(rival.split())
    seen.add_totals(2, 1, 0, 60, 5)
    assert (seen.evidence(0.05).answer, seen.evidence(0.05).stop) == (0, True)


def test_a_proven_cycle_has_no_answer():
    seen = CondorcetObservations(3)
    seen.add_totals([0, 1, 2], [1, 2, 0], 80, 20)
    assert (seen.evidence(0.05).answer, seen.evidence(0.05).stop) == (None, False)


@pytest.mark.parametrize("chance", [0.5, 0.4])
def test_head_to_head_evidence_has_a_mean_of_at_most_one(chance):
    def value(upsets):
        seen = CondorcetObservations(2)
        seen.add_totals(1, 0, upsets, 30 - upsets)
        return math.exp(seen.upsets()[0, 1])

    mean = sum(stats.binom.pmf(k, 30, chance) * value(k) for k in range(31))
    assert mean == pytest.approx(1) if chance == 0.5 else mean < 1


@pytest.mark.parametrize("ties", [0, 6])
def test_the_bradley_terry_mixture_is_bounded_from_below_and_closely(ties):
    from allocation.structured.duels.bradley_terry import _log_mixture

    def likelihood(lead, tie):
        won, lost = special.expit(lead - tie), special.expit(-lead - tie)
        return won**20 * lost**9 * (1 - won - lost) ** ties * stats.norm.pdf(lead, 0, 2**0.5)

    leads, taus = np.linspace(-8, 8, 401), np.linspace(0, 6, 601)
    mixed = integrate.trapezoid(likelihood(leads[:, None], taus) * np.exp(-taus), taus)
    exact = math.log(integrate.trapezoid(mixed + likelihood(leads, 0), leads) / 2)
    seen = BradleyTerryObservations(2)
    seen.add_totals(0, 1, 20, 9, ties)
    assert exact - 1 < _log_mixture(*seen._mode(prior=True)[::-1]) < exact


@pytest.mark.parametrize(
    ("family", "law"),
    [(al.Bernoulli, stats.binom(12, 0.3)), (al.Poisson, stats.poisson(12 * 0.3))],
)
def test_a_mixture_has_a_mean_of_at_most_one(family, law):
    totals = np.arange(13 if family is al.Bernoulli else 60)
    seen = family(np.full(len(totals), 0.3)).observations(None)
    seen.start_from(12, totals, 0)
    weights, regrets = mixtures.mixed(seen)
    values = al.pitfalls(family(seen.means), al.Threshold(0.3)).evaluate(weights).gradients.sum(0)
    mean = law.pmf(totals) @ np.exp(weights * values - regrets)
    assert mean == pytest.approx(1) if family is al.Bernoulli else 0.4 < mean < 1


def test_the_linear_mixture_has_a_mean_of_at_most_one():
    def value(z):
        seen = LinearObservations([[1.0]], al.Threshold(0))
        seen.counts[:], seen.sums[:] = 20, z * 20**0.5
        return math.exp(seen.evidence(0.5).margin + math.log(2)) * stats.norm.pdf(z)

    z = np.linspace(-30, 30, 300)
    assert 0.9 < integrate.trapezoid([value(each) for each in z], z) < 1


def test_the_highest_mean_of_nearby_chains():
    steps, rewards = np.array([[30.0, 10, 0], [8, 12, 20], [0, 15, 25]]), np.array([0, 1, 3.0])
    possible, rng = np.array([[1, 1, 1], [1, 1, 1], [0, 1, 1]], bool), np.random.default_rng(0)
    bound = markov.highest_mean(steps, possible, np.full(3, 2.0), rewards)
    rows = rng.dirichlet(np.ones(3), (3, 20_000)) * possible[:, None]
    rows /= rows.sum(axis=2, keepdims=True)
    near = 40 * special.rel_entr(steps[:, None] / 40, rows).sum(axis=2) <= 2
    chain = steps / 40
    for _, state in itertools.product(range(3), range(3)):  # improve one row at a time
        options = np.repeat(chain[None], near[state].sum(), axis=0)
        options[:, state] = rows[state, near[state]]
        means = np.linalg.matrix_power(options, 256)[:, 0] @ rewards
        chain = options[means.argmax()]
    assert means.max() <= bound <= 1.01 * means.max()


def test_a_queue_is_drawn_in_its_steady_state():
    model, rng = al.Queues([2], [5]), np.random.default_rng(0)
    assert_allclose(
        np.mean([model.draw(0, rng) for _ in range(5000)], axis=0), [2, 2, 0.4], rtol=0.04
    )
