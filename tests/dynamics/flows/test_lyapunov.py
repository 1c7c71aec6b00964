import numpy as np
import pytest
from numpy.testing import assert_allclose

import allocation as al
import dynamics

THREE = al.Bernoulli([0.6, 0.5, 0.4])
FUNCTIONS = ["kl", "two-player-kl", "shortfall", "duality-gap", "kkt-residual", "logit-gap"]


def test_values_and_derivatives_in_closed_form():
    f = dynamics.flow(al.Gaussian([1, 0]), p0=[0.9, 0.1])
    p, q = f.p.T
    speed = q - p
    for name, values, derivative, rate in [
        ("kl", -np.log(4 * p * q) / 2, -(speed**2) / (2 * p * q), 4),
        ("shortfall", 1 / 8 - p * q / 2, -(speed**2) / 2, 4),
        ("duality-gap", p * (p - q) / 2, (4 * p - 1) * speed / 2, 2),
        ("kkt-residual", p / q - 1, speed / q**2, 2),
    ]:
        d = f.diagnose(name)
        assert_allclose(d.values, values, atol=1e-9)
        assert_allclose(d.derivative, derivative, rtol=1e-7, atol=1e-9)
        assert d.decay_rate == pytest.approx(rate, rel=0.02)
        assert d.verdict == "never rises"


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("kind", ["smoothed", "replicator"])
def test_derivatives_from_the_field_match_the_path(kind, name):
    def at(horizon):
        return dynamics.flow(
            THREE, kind=kind, p0=[0.2, 0.7, 0.1], horizon=horizon, tol=1e-12
        ).diagnose(name)

    slope = (at(0.7001).values[-1] - at(0.6999).values[-1]) / 2e-4
    assert at(0.7).derivative[-1] == pytest.approx(slope, rel=1e-4, abs=1e-10)


def test_it_says_where_a_users_function_rises_most():
    f = dynamics.flow(al.Gaussian([1, 0]), p0=[0.9, 0.1])
    d = f.diagnose(lambda p, mu, at: np.tanh(50 * (0.7 - p[0])))
    assert d.rises
    assert f.p[d.worst, 0] == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("name", FUNCTIONS[:5])
def test_rounding_at_the_optimum_is_not_a_rise(name):
    f = dynamics.flow(THREE, p0=al.solve(THREE).p, horizon=5)
    assert not f.diagnose(name).rises


def test_the_search_refutes_the_squared_distance():
    model = al.Gaussian([1, 0.9, 0], [1, 3, 1])
    best = al.solve(model).p

    def distance(p, mu, at):
        return ((p - best) ** 2).sum()

    found = dynamics.counterexample(model, function=distance, samples=200)
    at = al.pitfalls(model).evaluate(found.p)
    slope = 2 * (found.p - best) @ (at.selection[at.values.argmin()] - found.p)
    assert slope > 0
    assert found.derivative == pytest.approx(slope, rel=1e-5)
    assert (dynamics.counterexample(model, function=distance, samples=200).p == found.p).all()


@pytest.mark.parametrize(
    ("kind", "function"), [("top-two", "kl"), ("greedy", "kl"), ("replicator", "kl")]
)
def test_the_search_refutes_kl_where_it_fails(kind, function):
    found = dynamics.counterexample(
        al.Gaussian([1, 0, 0, 0]), None, kind, function=function, samples=200
    )
    assert found.derivative > 0


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("ids", "kl"),
        ("ids", "shortfall"),
        ("ids", lambda p, mu, at: -at.values.min()),
        ("replicator", None),
        ("best-response", None),
    ],
)
def test_the_search_spares_proved_functions(kind, function):
    assert dynamics.counterexample(THREE, None, kind, function=function, samples=200) is None


def test_a_bad_function_is_named():
    f = dynamics.flow(THREE, horizon=1)
    with pytest.raises(ValueError, match="not 'energy'"):
        f.diagnose("energy")
    with pytest.raises(ValueError, match="must return one number"):
        f.diagnose(lambda p, mu, at: np.nan)
