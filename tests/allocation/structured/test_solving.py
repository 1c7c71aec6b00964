"""What every structured model must do in `solve` and `check`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import allocation as al
from experiments.benchmarks.sweep import own_gap
from experiments.references.structured_examples import examples
from experiments.references.structured_instances import KINDS, instance
from tests.allocation.structured.references import CASES, model_of

EXAMPLES = examples()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["model"])
def test_reference_optima(case):
    model = model_of(case)
    s = al.solve(model)
    assert s.gamma == pytest.approx(case["gamma"], rel=1e-6)
    assert s.gap <= 1e-7
    assert_allclose(s.p, case.get("p", s.p), atol=1e-4)
    c = al.check(model, None, s.p)
    assert max(c.stationarity, c.slackness, c.dual_feasibility, 1 - c.efficiency) < 1e-6
    assert al.check(model, None, np.ones(model.actions)).efficiency < 0.9


@pytest.mark.parametrize("name", EXAMPLES)
def test_derivatives_match_differences(name):
    model, query = EXAMPLES[name]
    pitfalls, rng = al.pitfalls(model, query), np.random.default_rng(0)
    p, move = rng.uniform(0.5, 1.5, model.actions), 1e-5 * rng.normal(size=model.actions)
    at, ahead, behind = (pitfalls.evaluate(p + k * move) for k in (0, 1, -1))
    mu, size = rng.dirichlet(np.ones(len(pitfalls))), 1e-5 * at.values.max()
    assert_allclose(at.selection.sum(axis=1), 1, rtol=1e-9)
    assert_allclose((ahead.values - behind.values) / 2, at.along(move), atol=1e-6 * size)
    assert_allclose((ahead.mix(mu) - behind.mix(mu)) / 2, at.hessian(mu) @ move, atol=1e-4 * size)


def assert_certified(kind, seed):
    try:
        model, query, options = instance(kind, seed)
        s = al.solve(model, query, **options)
    except ValueError:  # a tie, or duels that show no winner
        return
    costs = options.get("costs", np.ones(model.actions) if model.costs is None else model.costs)
    assert own_gap(s, model, options) <= 1e-8
    assert s.pitfalls.rate(s.p) / (costs @ s.p) == pytest.approx(s.gamma, rel=1e-7)
    other = np.random.default_rng(seed).dirichlet(np.ones(model.actions))
    if "min_share" not in options:
        other = s.pitfalls.balance.settled(other) if s.pitfalls.balance else other
        assert s.pitfalls.rate(other) / (costs @ other) <= s.upper * (1 + 1e-9)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(seed=st.integers(0, 499))
def test_random_instances_are_certified(kind, seed):
    assert_certified(kind, seed)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("bounded", 58),  # full steps cycled across a bend
        ("polyhedra", 168),  # likewise
        ("polyhedra", 835),  # an arm with a tiny share is pushed to the end of its range
        ("contextual", 12),  # an orthogonal basis of the feasible moves lost the tiny shares
        ("contextual", 222),  # a count that is always 0
        ("chains", 186),  # a chain with a tiny share is pushed onto one cycle
        ("chains", 41),  # two local minima tie at the optimum
        ("chains", 30078),  # the pieces miss a local minimum
        ("own family", 0),
    ],
)
def test_instances_that_once_failed(kind, seed):
    model, query, options = instance(kind, seed)
    assert al.solve(model, query, **options).gap <= 1e-8


@pytest.mark.parametrize("second", np.linspace(0.1, 0.4, 7))
def test_a_level_that_rests_on_a_constant_arm_has_no_curvature(second):
    """The constant arm has the weight not to move, so C is linear: the other pays to reach it."""
    model = al.Bounded([0, 0.6, 1], [[0, 1, 0], [1 - second, 0, second]])
    pitfalls, p = al.pitfalls(model), np.array([0.95, 0.05])
    at = pitfalls.evaluate(p)
    assert_allclose(pitfalls.evaluate([0.95, 0.06]).gradients, at.gradients, atol=1e-10)
    assert_allclose(at.hessian(np.ones(1)), 0, atol=1e-10)
