"""Tiny gaps, tiny rates and extreme scales, against closed forms and 60-digit arithmetic."""

import dataclasses

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import allocation as al
from tests.strategies import MODELS, QUERIES, problems

mp = mpmath.mp.clone()
mp.dps = 60


def exact_divergence(family, x, y):
    def part(a, b):
        return a * mp.log(a / b) if a else 0

    x, y = mp.mpf(x), mp.mpf(y)
    if family is al.Bernoulli:
        return part(x, y) + part(1 - x, 1 - y)
    return part(x, y) - x + y if family is al.Poisson else x / y - 1 - mp.log(x / y)


def exact_best_arm(family, means, p, mu):
    """Both ends of the certificate, for means that have the best first."""
    values, g = [], [0] * len(means)
    for j in range(1, len(means)):
        level = (mp.mpf(p[0]) * means[0] + mp.mpf(p[j]) * means[j]) / (mp.mpf(p[0]) + p[j])
        own, other = (exact_divergence(family, means[arm], level) for arm in (0, j))
        values.append(own * p[0] + other * p[j])
        g[0], g[j] = g[0] + own * mu[j - 1], other * mu[j - 1]
    return float(min(values)), float(max(g))


@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(1)])
@pytest.mark.parametrize(
    ("family", "means"),
    [
        (al.Bernoulli, [1, 0.5, 0.3]),
        (al.Bernoulli, [0.5, 0.3, 0]),
        (al.Bernoulli, [1, 0, 0]),
        (al.Bernoulli, [0.5 + 1e-9, 0.5, 0.3]),
        (al.Bernoulli, [0.5 + 1e-6, 0.5, 0.3]),
        (al.Bernoulli, [3e-6, 2e-6, 1e-6]),
        (al.Bernoulli, [3e-9, 2e-9, 0]),
        (al.Bernoulli, [1 - 1e-9, 1 - 2e-9, 0.5]),
        (al.Bernoulli, [0.052, 0.05, 0.048, 0.045]),
        (al.Poisson, [1e9 + 1, 1e9, 5]),
        (al.Poisson, [2e-9, 1e-9, 0]),
        (al.Exponential, [1 + 1e-9, 1, 0.5]),
        (al.Exponential, [1e12, 1, 1e-12]),
    ],
)
def test_the_certificate_holds_in_exact_arithmetic(family, means, query):
    s = al.solve(family(means), query)
    lower, upper = exact_best_arm(family, means, s.p.tolist(), s.mu.tolist())
    assert s.gamma == pytest.approx(lower, rel=1e-12, abs=0)
    assert upper == pytest.approx(lower, rel=1e-8, abs=0)


@pytest.mark.parametrize("family", [al.Bernoulli, al.Poisson, al.Exponential])
@pytest.mark.parametrize("objective", ["fixed-confidence", "static-budget"])
@pytest.mark.parametrize("mean", [1e-9, 0.3, 1 - 1e-9])
@pytest.mark.parametrize("ratio", [1e-12, 0.5, 0.81, 0.82, 0.99, 1 - 1e-5, 1 - 1e-12])
def test_divergences_keep_their_relative_accuracy(family, objective, mean, ratio):
    for x, y in (mean, mean * ratio), (mean * ratio, mean):
        pair = (y, x) if objective == "static-budget" else (x, y)
        rate = al.pitfalls(family([x]), al.Threshold(y), objective=objective).rate([1])
        assert rate == pytest.approx(float(exact_divergence(family, *pair)), rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("model", "gamma", "p"),
    [
        (al.Bernoulli([0.5, 0.5001]), 5.0e-9, [0.5, 0.5]),
        (al.Bernoulli([0, 0.1]), 0.0380104, [0.62703, 0.37297]),
        (al.Exponential([10, 1]), 0.619035, [0.32318, 0.67682]),
        (al.Gaussian([1, 0], [1, 3]), 1 / 32, [0.25, 0.75]),
    ],
)
def test_two_arms(model, gamma, p):
    s = al.solve(model)
    assert s.gamma == pytest.approx(gamma, rel=2e-6, abs=0)
    assert s.answer == model.means.argmax()
    assert_allclose(s.p, p, atol=1e-5)


@pytest.mark.parametrize("family", [al.Gaussian, al.GaussianUnknownSd])
@pytest.mark.parametrize("kind", QUERIES)
@settings(max_examples=10)
@given(
    data=st.data(),
    scale=st.sampled_from([1e-12, 1e-3, 1e12]),
    shift=st.sampled_from([0, -3, 2**40]),
)
def test_gaussians_ignore_shift_and_scale(family, kind, data, scale, shift):
    model, query, _ = data.draw(problems(family, kind))

    def changed(shift, scale):  # on a lattice, so that a shift is exact
        def place(x):
            return (np.round(x * 1024) / 1024 + shift) * scale

        changes = {"threshold": place, "epsilon": lambda epsilon: epsilon * scale}
        arguments = {
            key: f(getattr(query, key)) for key, f in changes.items() if hasattr(query, key)
        }
        return al.solve(
            family(place(model.means), model.sd * scale), dataclasses.replace(query, **arguments)
        )

    plain = changed(0, 1)
    for s in changed(shift, 1), changed(0, scale):
        assert s.gamma == pytest.approx(plain.gamma, rel=1e-8)
        assert_allclose(s.p, plain.p, atol=1e-4)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("kind", QUERIES)
@settings(max_examples=5)
@given(data=st.data())
def test_the_order_of_the_arms_does_not_matter(family, kind, data):
    model, query, costs = data.draw(problems(family, kind))
    order = data.draw(st.permutations(range(len(costs))))
    shuffled = family(*(values[order] for values in dataclasses.astuple(model)))
    moved = (
        dataclasses.replace(query, control=order.index(query.control))
        if kind is al.BeatsControl
        else query
    )
    s, t = al.solve(model, query, costs=costs), al.solve(shuffled, moved, costs=costs[order])
    assert t.gamma == pytest.approx(s.gamma, rel=1e-8)
    assert_allclose(t.p, s.p[order], atol=1e-4)


def test_a_line_search_that_never_settles_keeps_the_earlier_result():
    means = [0.8982840007893069, 0.5955521986780573, 0.29690487391097425, 0.09661495893148941]
    sd = [0.30279420261868045, 0.30357801765488185, 0.3026881210865045, 0.3040833292801069]
    assert al.solve(al.GaussianUnknownSd(means, sd), al.Subset(2)).gap <= 1e-8
