"""Cost-aware exploration, and the sensitivity of the rate."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr

import allocation as al
from allocation.plots import plot_frontier

MEANS = np.array([0.6, 0.5, 0.35, 0.1])
LAI_ROBBINS = sum((0.6 - mean) / rel_entr([mean, 1 - mean], [0.6, 0.4]).sum() for mean in MEANS[1:])


def test_a_vanishing_fixed_cost_leaves_the_lai_robbins_regret():
    spent = al.CostAware(al.Bernoulli(MEANS), 1e-10).total_cost(10**6)
    assert spent.total / math.log(10**6) == pytest.approx(LAI_ROBBINS, rel=1e-4)
    assert spent.total == pytest.approx(1e-10 * spent.length + spent.regret)


def test_two_gaussian_arms_have_a_closed_form():
    spent = al.CostAware(al.Gaussian([0, 0.5]), 0.2, lower_is_better=True).total_cost(math.e)
    assert spent.total == pytest.approx(2 * (0.2**0.5 + 0.7**0.5) ** 2 / 0.5**2)


def test_the_frontier_runs_between_its_two_limits():
    f = al.frontier(al.Bernoulli(MEANS))
    assert (np.diff(f.length) < 0).all()
    assert (np.diff(f.regret) > 0).all()
    assert f.lai_robbins == pytest.approx(LAI_ROBBINS)
    assert f.lai_robbins < f.regret[0] < 1.02 * f.lai_robbins
    assert f.shortest < f.length[-1] < 1.001 * f.shortest
    # Each point is the cheapest of them all at its own price.
    totals = f.fixed_costs[:, None] * f.length + f.regret
    assert_allclose(totals.diagonal(), totals.min(axis=1), rtol=1e-8)

    plt.switch_backend("agg")
    assert_allclose(plot_frontier(f).lines[0].get_xydata().T, [f.length, f.regret])
    plt.close("all")


@pytest.mark.parametrize(
    ("build", "query", "options"),
    [
        (al.Bernoulli, al.BestArm(), {}),
        (al.Bernoulli, al.AllGood(0.2), {"costs": [1, 2, 3, 1], "min_share": 0.1}),
        (al.Bernoulli, al.BestK(2), {"objective": "static-budget"}),
        (al.Poisson, al.Threshold(0.4), {}),
        (al.Exponential, al.Ranking(), {}),
        (lambda means: al.Gaussian(means, [1, 2, 1, 3]), al.Subset(2), {}),
        (lambda means: al.GaussianUnknownSd(means, 0.3), al.Closest(0.4), {}),
    ],
)
def test_sensitivity_matches_differences(build, query, options):
    rates = [
        [al.solve(build(MEANS + side * step), query, **options).gamma for side in (-1, 1)]
        for step in 1e-5 * np.eye(4)
    ]
    expected = np.diff(rates).ravel() / 2e-5
    found = al.sensitivity(build(MEANS), query, **options)
    assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
