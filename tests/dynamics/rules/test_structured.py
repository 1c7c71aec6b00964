"""Flows, simulations and live experiments on the structured models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import allocation as al
import dynamics
from allocation.solvers.problem import pose
from allocation.structured import CondorcetObservations
from experiments.references.structured_examples import examples
from tests.allocation.structured.references import CASES, model_of

EXAMPLES = examples()
ARRIVING = EXAMPLES["average of contexts that arrive"]


@pytest.mark.parametrize(
    ("model", "query"),
    [*EXAMPLES.values(), *((model_of(case), None) for case in CASES)],
    ids=[*EXAMPLES, *(f"reference {case['model']}" for case in CASES)],
)
def test_the_ids_flow_reaches_the_optimum(model, query):
    f = dynamics.flow(model, query, gap=1e-5)
    assert al.check(model, query, f.p[-1]).efficiency > 1 - 1e-4
    assert np.diff(f.lyapunov).max(initial=0) < 1e-7


def test_a_flow_keeps_the_frequencies_of_the_contexts():
    f = dynamics.flow(
        *ARRIVING, kind="smoothed", p0=[1, 2, 3, 1, 1, 1], costs=[1, 2, 1, 3, 1, 1], horizon=3
    )
    assert_allclose(f.p[:, :3].sum(axis=1), 0.7, rtol=1e-7)
    assert f.gap[-1] < f.gap[0] / 10
    with pytest.raises(ValueError, match="shares are not free"):
        dynamics.flow(*ARRIVING, kind="greedy")


@pytest.mark.parametrize("name", EXAMPLES)
def test_kkt_ids_stops_with_the_right_answer_and_sensible_shares(name):
    model, query = EXAMPLES[name]
    r = dynamics.simulate(model, query, delta=1e-6, runs=5, record=[20])
    assert r.correct.all()
    assert not r.capped.any()
    # A run that is lucky stops early, before its shares settle, so we judge the runs together.
    assert al.check(model, query, r.counts.sum(axis=0)).efficiency > 0.3


@pytest.mark.parametrize("name", ["hypotheses", "condorcet"])
def test_the_error_stays_under_delta(name):
    """These two have the least slack in their thresholds."""
    r = dynamics.simulate(*EXAMPLES[name], delta=0.3, runs=80)
    assert r.error.high < 0.3


@pytest.mark.parametrize("name", ["linear", "feedback graph", "cost-aware", "guardrail"])
def test_counts_approach_an_optimum(name):
    r = dynamics.simulate(*EXAMPLES[name], budget=10_000, runs=2)
    assert al.check(*EXAMPLES[name], r.counts.sum(axis=0)).efficiency > 0.88


@pytest.mark.parametrize("rule", ["kkt-ids", "oracle", "track-and-stop"])
def test_contexts_arrive_by_themselves(rule):
    model = al.Contextual(
        al.Gaussian([[1, 0.5, -1], [1, 0.5, -1]], [[1, 4, 1], [4, 1, 1]]), [0.8, 0.2]
    )
    counts = dynamics.simulate(model, al.BestOnAverage(), rule, budget=8000, runs=1).counts[0]
    assert counts[:3].sum() / 8000 == pytest.approx(0.8, abs=0.02)
    assert al.check(model, al.BestOnAverage(), counts).efficiency > 0.85


def test_ids_returns_to_a_duel_that_it_had_dropped():
    """Item 2 is beaten far more clearly by item 1, but nearly all its duels were with item 0."""
    seen = CondorcetObservations(3)
    seen.add_totals([0, 0, 1], [1, 2, 2], [9000, 5200, 90], [1000, 4800, 10])
    batch = dynamics.Experiment(seen, seed=0).ask(200)
    assert batch.count(2) > 100  # h^x alone would give it less than a third


@pytest.mark.parametrize("name", ["rao-kupper", "guardrail", "polyhedra", "contexts that arrive"])
def test_a_live_experiment_survives_saving(name, tmp_path):
    (model, query), rng = EXAMPLES[name], np.random.default_rng(0)
    world, e = pose(model, query).model, dynamics.Experiment(model, query=query, seed=0)
    while not e.done:
        context = None if world.arrivals is None else int(rng.choice(2, p=world.arrivals))
        e.save(tmp_path / "e.json")
        actions = e.ask(60, context=context)
        assert dynamics.Experiment.load(tmp_path / "e.json").ask(60, context=context) == actions
        assert context is None or {action // 3 for action in actions} == {context}
        e.tell(actions, [world.draw(action, rng) for action in actions])
    assert e.answer == al.solve(model, query).answer


def test_names_and_contexts_are_checked():
    ratings = dynamics.Experiment(EXAMPLES["bounded"][0], ["a", "b", "c"])
    ratings.tell(["a", "b", "c"], [3, 1, 2])
    assert (ratings.answer, ratings.evidence.rivals[0]) == ("a", "c overtakes a")
    with pytest.raises(ValueError, match="takes no names"):
        dynamics.Experiment(al.BradleyTerry([0, 0, 0]), ["a", "b", "c"])
    with pytest.raises(ValueError, match="context must be"):
        dynamics.Experiment(ARRIVING[0], query=ARRIVING[1]).ask()
    with pytest.raises(ValueError, match="frank-wolfe needs a free choice"):
        dynamics.simulate(*ARRIVING, "frank-wolfe")


def test_any_right_answer_counts():
    model = al.Linear(np.eye(3), [1, 1, 0.99], 0.3)
    r = dynamics.simulate(model, al.BestK(2, 0.5), runs=10)
    assert r.correct.all()


def test_the_default_cap_allows_for_a_rare_context():
    model = al.Contextual(al.Gaussian([[2, 0], [0, 2]]), [0.997, 0.003])
    assert not dynamics.simulate(model, runs=3).capped.any()


def test_a_counterexample_keeps_to_the_contexts_frequencies():
    model = al.Contextual(al.Gaussian([[1, 0, 0.3], [0, 0.5, 0.1]]), [0.8, 0.2])
    found = dynamics.counterexample(model, function=lambda p, mu, at: p[4], samples=10)
    assert found.p[:3].sum() == pytest.approx(0.8)
    with pytest.raises(ValueError, match="the shares are not free"):
        dynamics.counterexample(model, kind="greedy")
