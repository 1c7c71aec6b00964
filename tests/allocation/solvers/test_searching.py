"""Γ* is the best over right answers. The search is tested against trying them all."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

import allocation as al
import dynamics
from allocation.solvers.problem import pose
from allocation.solvers.searching import OptimalSearch
from experiments.references.structured_examples import geometric_divergence, two_states

NOISY_LAST = al.Gaussian([0.91, 0.13, 0.12, 0.1], [0.2, 0.2, 0.2, 5])


def each_answer(model, query, arms, **options):
    solutions = []
    for answer in itertools.combinations(range(arms), query.k):
        with suppress(ValueError):  # it is wrong
            solutions.append(al.solve(model, query, answer=answer, **options))
    return solutions


def draw_options(rng, actions):
    options = {"costs": np.exp(rng.normal(size=actions))} if rng.random() < 0.6 else {}
    return options | ({"min_share": rng.random() / actions} if rng.random() < 0.3 else {})


def assert_searched(model, query, arms, rng):
    options = draw_options(rng, model.actions)
    s, every = al.solve(model, query, **options), each_answer(model, query, arms, **options)
    best = max(each.gamma for each in every)
    assert s.gamma == pytest.approx(best, rel=2e-8)
    assert best * (1 - 1e-10) <= s.upper <= s.gamma * (1 + 1e-8)

    p = rng.dirichlet(np.ones(model.actions))
    judged = al.check(model, query, p, costs=np.ones(model.actions))
    assert judged.gamma == pytest.approx(max(each.pitfalls.rate(p) for each in every), rel=1e-7)


def test_a_noisy_arm_is_easier_to_include_than_to_rule_out():
    s = al.solve(NOISY_LAST, al.Subset(2))
    assert s.answer == [0, 3]
    assert s.gamma == pytest.approx(al.solve(al.Gaussian([0.91, 0.13, 0.12], 0.2)).gamma, rel=1e-8)
    assert s.gap <= 1e-8
    assert al.check(NOISY_LAST, al.Subset(2), s.p).efficiency == pytest.approx(1)
    usual = al.solve(NOISY_LAST, al.Subset(2), answer=[0, 1])
    assert al.check(NOISY_LAST, al.Subset(2), usual.p).efficiency < 0.1


def test_each_row_of_a_batch_is_searched():
    sd = [[0.2, 0.2, 0.2, 5], [0.2, 0.2, 5, 0.2], [0.2, 0.2, 0.2, 0.2]]
    batch = al.solve(al.Gaussian(np.tile(NOISY_LAST.means, (3, 1)), sd), al.Subset(2))
    assert batch.answer.tolist() == [[0, 3], [0, 2], [0, 1]]


@pytest.mark.parametrize("seed", range(30))
def test_independent_arms_agree_with_trying_every_answer(seed):
    rng = np.random.default_rng(seed)
    arms = int(rng.integers(4, 8))
    means, sd = rng.random(arms), rng.choice([0.3, 1, 3], arms)  # so that some are twins
    model = [al.Gaussian(means, sd), al.Bernoulli(means), al.GaussianUnknownSd(means, sd)][seed % 3]
    k, order = int(rng.integers(2, arms)), {"lower_is_better": bool(rng.integers(2))}
    query = al.Subset(k, **order) if seed % 2 else al.BestK(k, rng.uniform(0.2, 0.8), **order)
    assert_searched(model, query, arms, rng)


def structured_models(rng):
    means = rng.uniform(0.2, 0.8, 5)
    return {
        "linear": al.Linear(rng.normal(size=(5, 3)), rng.normal(size=3) / 5),
        "duels": al.BradleyTerry(means),
        "chains": al.MarkovChains([two_states(*rng.uniform(0.1, 0.9, 2)) for _ in means], [0, 1]),
        "feedback": al.FeedbackGraph(al.Gaussian(means), rng.random((4, 5)) ** 4),
        "queues": al.Queues(means * (service := 10 ** rng.uniform(-1, 1, 5)), service),
        "bounded": al.Bounded([0, 0.5, 1], rng.dirichlet(np.ones(3), 5)),
        "cost-aware": al.CostAware(al.Gaussian(means, rng.uniform(0.2, 3, 5)), 0.1),
        "own family": al.CustomFamily(means, geometric_divergence, (0, np.inf)),
    }


@pytest.mark.parametrize("name", structured_models(np.random.default_rng(0)))
def test_structured_models_agree_with_trying_every_answer(name):
    rng = np.random.default_rng(1)
    model = structured_models(rng)[name]
    assert_searched(model, al.BestK(2, 0.35), 5, rng)
    if name not in ("linear", "duels", "chains"):
        assert_searched(model, al.Subset(3), 5, rng)


@pytest.mark.parametrize("query", [al.Subset(2), al.BestArm(0.5)])
@pytest.mark.parametrize("chosen", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_contexts_agree_with_trying_every_combination(seed, chosen, query):
    rng = np.random.default_rng(seed)
    arms = al.Gaussian(rng.random((2, 4)), np.exp(rng.normal(size=(2, 4))))
    model, options = al.Contextual(arms, [0.7, 0.3], chosen=chosen), draw_options(rng, 8)
    if not chosen:
        options.pop("min_share", None)
    asked = query if isinstance(query, al.Subset) else al.BestK(1, query.epsilon)
    rows = [[each.pitfalls for each in each_answer(arms.row(c), asked, 4)] for c in range(2)]
    every = [model.in_each(list(parts)) for parts in itertools.product(*rows)]
    problem = pose(model, query, **options)
    s = al.solve(model, query, **options)
    assert s.gamma == pytest.approx(max(problem.certify_answer(e).gamma for e in every), rel=2e-8)
    assert s.gap <= 1e-8
    p = every[0].balance.settled(np.ones(8)) if not chosen else np.ones(8) / 8
    assert al.check(model, query, p).gamma == pytest.approx(max(e.rate(p) for e in every))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["arms", "linear", "feedback"])
def test_an_unfinished_search_still_bounds_every_answer(name, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    arms = al.Gaussian(rng.random(6), np.exp(rng.normal(size=6) / 4))
    model = {
        "arms": arms,
        "linear": al.Linear(np.eye(6), arms.means, arms.sd),
        "feedback": al.FeedbackGraph(arms, np.eye(6) + rng.random((6, 6)) / 9 * (1 - np.eye(6))),
    }[name]
    query = al.Subset(3) if seed % 2 and name != "linear" else al.BestK(3, 1.5)
    best = max(each.gamma for each in each_answer(model, query, 6))
    monkeypatch.setattr("allocation.solvers.searching.FEWEST_SOLVES", 1)
    monkeypatch.setattr(type(model), "most_solves", lambda self, arms: 1)
    s = al.solve(model, query)
    assert s.gamma <= best * (1 + 1e-8) <= s.upper * (1 + 2e-8) < 100 * best
    assert s.gap == pytest.approx(s.upper / s.gamma - 1)
    assert (s.gap > 1e-8) == ("too many right answers" in s.note)
    assert al.check(model, query, s.p).efficiency <= s.gamma / best * (1 + 1e-6)


def test_among_many_arms_the_noisy_ones_are_found():
    sd = np.append(np.ones(295), np.full(5, 100))
    model = al.Gaussian(np.linspace(1, 0, 300) + (np.arange(300) == 0), sd)
    s = al.solve(model, al.Subset(6))
    assert s.answer == [0, 295, 296, 297, 298, 299]
    assert s.gap <= 1e-8


@pytest.mark.parametrize("query", [al.Subset(40), al.BestK(40, 0.05)])
def test_equal_arms_need_one_solve(query, monkeypatch):
    offers, offer = [], OptimalSearch.offer
    monkeypatch.setattr(OptimalSearch, "offer", lambda *given: offers.append(offer(*given)))
    s = al.solve(al.Gaussian(np.linspace(1, 0, 400)), query)
    assert (s.answer, len(offers), s.note) == (list(range(40)), 1, "")
    assert s.gap <= 1e-8


def test_every_answer_that_a_users_query_lists_is_tried():
    class EitherPair(al.Subset):
        def answers(self, means):
            return [[0, 1], [0, 3]]

    assert al.solve(NOISY_LAST, EitherPair(2)).answer == [0, 3]


def test_the_oracle_samples_for_the_answer_that_is_tested():
    counts = dynamics.simulate(NOISY_LAST, al.Subset(2), rule="oracle", budget=4000, runs=1).counts
    usual = al.solve(NOISY_LAST, al.Subset(2), answer=[0, 1])
    assert counts[0] / 4000 == pytest.approx(usual.p, abs=0.03)
