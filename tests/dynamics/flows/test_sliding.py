import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import rel_entr

import allocation as al
import dynamics
from experiments.references.euler import compiled_euler, euler
from experiments.references.instances import instance
from tests import optima
from tests.strategies import MODELS, QUERIES, problems


def assert_descends(f):
    """KL never rises, and falls at least as fast as 1 − Γ*/Γ(p)."""
    kl = f.diagnose("kl")
    assert f.gap[-1] <= 1e-6
    assert np.diff(f.lyapunov).max() <= 1e-10
    assert not kl.rises
    bound = 1 - 1 / (1 - f.gap)
    assert (kl.derivative <= bound + 1e-8 * (1 - bound)).all()


@optima.each(optima.CASES)
def test_every_reference_case_from_the_centre_and_20_starts(case):
    model, query, options = optima.posed(case)
    for p0 in [None, *np.random.default_rng(0).dirichlet(np.ones(model.actions), 20)]:
        f = dynamics.flow(model, query, p0=p0, **options)
        assert_descends(f)
        assert al.check(model, query, f.p[-1], **options).gamma == pytest.approx(
            case["gamma"], rel=1e-6
        )


@pytest.mark.parametrize(("family", "kind"), [*itertools.product(MODELS, QUERIES)])
@settings(max_examples=3)
@given(data=st.data())
def test_the_path_solves_the_inclusion(family, kind, data):
    model, query, p0 = data.draw(problems(family, kind))
    f = dynamics.flow(model, query, p0=p0)
    assert_descends(f)
    assert_allclose(f.p.sum(axis=1), 1)
    assert_allclose(f.mu.sum(axis=1), 1)
    assert_allclose(f.lyapunov, rel_entr(f.optimum, f.p).sum(axis=1), atol=1e-12)
    for p, mu in zip(f.p, f.mu, strict=True):  # only the lowest pitfalls have weight
        values = f.pitfalls.evaluate(p).values
        assert values[mu > 0].max() <= values.min() * (1 + 1e-7)


def test_near_ties_and_extreme_scales():
    for seed in range(90):
        model, query, _ = instance(seed, most_arms=12)
        if al.solve(model, query).gamma < np.inf:
            assert dynamics.flow(model, query).rest.optimal, seed


@pytest.mark.parametrize("kind", ["ids", "smoothed", "replicator"])
def test_two_gaussian_arms_in_closed_form(kind):
    f = dynamics.flow(al.Gaussian([1, 0]), kind=kind, p0=[0.9, 0.1], horizon=8)
    assert f.t[-1] == 8
    assert_allclose(f.p[:, 0], 0.5 + 0.4 * np.exp(-2 * f.t), rtol=0, atol=1e-8)


def test_a_threshold_fills_up_like_water():
    means, p0 = np.array([1, -0.5, 0.3, 2]), np.array([0.1, 0.2, 0.3, 0.4])
    d = means**2 / 2
    f = dynamics.flow(al.Gaussian(means), al.Threshold(0), p0=p0, horizon=5)
    for t, p in zip(f.t[1:], f.p[1:], strict=True):
        level = brentq(
            lambda level, t=t: np.maximum(p0, level / d).sum() - np.exp(t), 0, 1e3, xtol=1e-15
        )
        assert_allclose(p, np.maximum(p0, level / d) / np.exp(t), rtol=0, atol=1e-8)
    joins = [np.log(np.maximum(p0, level / d).sum()) for level in np.sort(p0 * d)]
    assert_allclose([switch.t for switch in f.switches], joins, atol=1e-8)
    assert [switch.active for switch in f.switches] == [(2,), (1, 2), (0, 1, 2), (0, 1, 2, 3)]


LEAVING = al.Gaussian([0.75, 0.7, 0.5, 0.45, 0.05], [3, 1, 2, 3, 2]), al.BestK(2)
LEAVING_START = [0.02, 0.06, 0.48, 0.22, 0.22]


def test_the_flow_leaves_a_tie_when_its_weight_reaches_zero():
    f = dynamics.flow(*LEAVING, p0=LEAVING_START)
    pairs = itertools.pairwise(f.switches)
    t, gone = next(
        (b.t, set(a.active) - set(b.active)) for a, b in pairs if set(b.active) < set(a.active)
    )
    row, x = np.searchsorted(f.t, t), gone.pop()
    assert f.mu[row - 1, x] > 0 == f.mu[row, x]
    values = f.pitfalls.evaluate(f.p[row + 2]).values
    assert values[x] > values.min() * (1 + 1e-7)
    assert len(f.t) < 400  # it doesn't chatter


@pytest.mark.parametrize("horizon", [0.3, 1, 3])
def test_smoothed_approaches_it_as_the_sharpness_grows(horizon):
    exact = dynamics.flow(*LEAVING, p0=LEAVING_START, horizon=horizon)
    for sharpness in 1e1, 1e2, 1e3, 1e4, 1e5:
        f = dynamics.flow(
            *LEAVING, "smoothed", p0=LEAVING_START, horizon=horizon, sharpness=sharpness
        )
        assert abs(f.p[-1] - exact.p[-1]).max() < 2 / sharpness
    assert_allclose(f.mu[-1], exact.mu[-1], atol=1e-3)


def test_small_euler_steps_reach_a_gap_at_the_same_time():
    model = al.Bernoulli([0.6, 0.5, 0.4, 0.2])
    f, s = dynamics.flow(model, horizon=0.5), al.solve(model)
    for horizon, reached in (0.495, False), (0.505, True):
        assert euler(s, 1e-4, f.gap[-1], horizon) == reached
        assert compiled_euler(s, model.means, 1e-4, f.gap[-1], horizon) == reached


def test_pairs_that_are_tied_by_symmetry():
    f = dynamics.flow(al.Gaussian([1] * 4 + [0] * 9), al.BestK(4))
    assert_allclose(f.p[-1], [1 / 10] * 4 + [1 / 15] * 9, atol=1e-8)
    assert len(f.switches) < 20


def test_an_optimum_that_is_not_unique_is_still_reached():
    f = dynamics.flow(al.Bernoulli([0.6, 0.6, 0.4]), al.Subset(2), p0=[0.7, 0.1, 0.2])
    assert f.lyapunov[-1] > 0.1
    assert f.rest.verdict == "reaches Γ*"


def test_a_start_on_a_face_that_it_can_leave():
    f = dynamics.flow(al.Gaussian([1, 0]), p0=[1, 0], horizon=3)
    assert_allclose(f.p[:, 0], 0.5 + 0.5 * np.exp(-2 * f.t), rtol=0, atol=1e-8)
    assert dynamics.flow(al.Bernoulli([0.5, 0.4, 0.3]), p0=[0, 0, 1]).rest.optimal


def test_the_path_is_scipys_between_switches():
    f = dynamics.flow(*LEAVING, p0=LEAVING_START, horizon=2)
    for first, second in itertools.pairwise(f.switches):
        rows, active = np.flatnonzero((first.t <= f.t) & (f.t <= second.t)), list(first.active)

        def field(_, p, active=active):
            h = f.pitfalls.evaluate(p).selection[active]
            mu = np.linalg.solve(h / p @ h.T, np.ones(len(h)))
            return mu / mu.sum() @ h - p

        options = {"t_eval": f.t[rows], "method": "Radau", "rtol": 1e-11, "atol": 1e-13}
        theirs = solve_ivp(field, (first.t, second.t), f.p[rows[0]], **options)
        assert_allclose(f.p[rows], theirs.y.T, rtol=1e-8)


def test_an_interpreted_model_takes_the_compiled_path():
    arms, query = LEAVING
    compiled, interpreted = (
        dynamics.flow(model, query, p0=LEAVING_START, horizon=2)
        for model in (arms, al.Linear(np.eye(5), arms.means, arms.sd))
    )
    assert_allclose(interpreted.p[-1], compiled.p[-1], rtol=1e-8)
    assert_allclose(*([s.t for s in f.switches] for f in (interpreted, compiled)), atol=1e-8)
