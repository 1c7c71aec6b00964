"""Flows and the tracking rule stay within constraints on the shares, and reach their optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import allocation as al
import dynamics

MODEL = al.Gaussian([1, 0.6, 0.5, 0.0])
A, B = np.array([[1, 1, 0, 0], [0, 0, 0, -1]]), np.array([0.6, -0.1])
LINEAR = al.Linear([[1, 0], [0, 1], [0.8, 0.4], [0.5, -0.5]], [1, 0.1], 0.5)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (MODEL, {"constraints": (A, B)}),
        (MODEL, {"constraints": (A, B), "beta": 0.4, "costs": [1, 2, 1, 3]}),
        (MODEL, {"min_share": 0.1}),
        (LINEAR, {"constraints": ([[0, 0, 0, 1], [0, 1, 0, 0]], [0, 0.3])}),
    ],
)
def test_the_ids_flow_reaches_the_constrained_optimum(model, options):
    f = dynamics.flow(model, gap=1e-7, **options)
    matrix, limits = options.get("constraints", (-np.eye(4), -0.1))
    assert (f.p @ np.transpose(matrix) - limits).max() < 1e-7
    assert_allclose(f.p[:, 0], options.get("beta", f.p[:, 0]), atol=1e-7)
    assert f.gamma == pytest.approx(al.solve(model, **options).gamma)
    assert f.gamma < 0.99 * al.solve(model, costs=options.get("costs")).gamma
    assert f.rest.optimal
    assert np.diff(f.lyapunov).max() < 1e-7


def test_beta_is_where_the_top_two_flow_rests():
    model = al.Gaussian([1] + [0] * 9)
    top_two = dynamics.flow(model, kind="top-two", beta=0.5)
    assert_allclose(top_two.p[-1], al.solve(model, beta=0.5).p, atol=1e-4)


@pytest.mark.parametrize("kind", ["smoothed", "replicator"])
def test_other_flows_stay_inside_from_a_start_outside(kind):
    f = dynamics.flow(MODEL, kind=kind, constraints=(A, B), p0=[0.7, 0.1, 0.2, 0], horizon=5)
    assert (f.p @ A.T - B).max() < 1e-7
    assert f.gap[-1] < f.gap[0]


@pytest.mark.parametrize("kind", ["greedy", lambda p, at: 0 * p])
def test_a_flow_that_would_leave_is_refused(kind):
    with pytest.raises(ValueError, match="the shares are not free"):
        dynamics.flow(MODEL, kind=kind, constraints=(A, B))


@pytest.mark.parametrize("model", [MODEL, LINEAR])
def test_tracking_meets_the_constraints_at_every_time(model):
    rule, times = dynamics.tracking(constraints=(A, B)), np.array([10, 100, 1000, 10_000])
    r = dynamics.simulate(model, rule=rule, budget=10_000, runs=2, record=times)
    assert ((r.path.p @ A.T - B) * times[:, None]).max() <= 4
    best = al.solve(model, constraints=(A, B))
    assert min(best.pitfalls.rate(n / 10_000) for n in r.counts) > 0.85 * best.gamma


def test_a_saved_experiment_keeps_its_constraints(tmp_path):
    rng, rule = np.random.default_rng(0), dynamics.tracking(beta=0.7, min_share=0.08)
    e, counts = dynamics.Experiment(al.Gaussian, 4, sd=1, rule=rule, seed=0), np.zeros(4)
    while not e.done:
        arms = e.ask(100)
        e.tell(arms, rng.normal(MODEL.means[arms]))
        counts += np.bincount(arms, minlength=4)
        e.save(tmp_path / "e.json")
        e = dynamics.Experiment.load(tmp_path / "e.json")
    assert e.answer == 0
    assert counts.min() >= 0.08 * counts.sum() - 4
    assert 0.55 < counts[0] / counts.sum() < 0.71


def test_tracking_refuses_an_arm_that_it_may_not_try():
    with pytest.raises(ValueError, match="no share for arm 3"):
        dynamics.simulate(LINEAR, rule=dynamics.tracking(constraints=([0, 0, 0, 1], 0)))


def test_simulations_and_experiments_take_the_constraints_themselves():
    counts = dynamics.simulate(MODEL, constraints=(A, B), budget=1000, runs=2).counts
    assert (counts @ A.T - 1000 * B).max() <= 4
    e, rng = dynamics.Experiment(MODEL, min_share=0.2, seed=0), np.random.default_rng(0)
    for _ in range(5):
        e.tell(arms := e.ask(40), rng.normal(MODEL.means[arms]))
    assert e.counts.min() >= 0.2 * 200 - 4
    with pytest.raises(ValueError, match="rule lucb doesn't keep to constraints"):
        dynamics.simulate(MODEL, rule="lucb", constraints=(A, B))


def test_a_change_of_arms_that_the_constraints_dont_fit_changes_nothing():
    e = dynamics.Experiment(al.Gaussian, 4, sd=1, constraints=(A, B), seed=0)
    for change in e.add_arm, lambda: e.drop_arms(2):
        with pytest.raises(ValueError, match="constraints"):
            change()
        assert len(e.counts) == 4
        assert set(e.ask(40)) == {0, 1, 2, 3}
