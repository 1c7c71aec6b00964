import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import allocation as al
import dynamics
from tests.definitions import margin
from tests.dynamics.simulation.test_simulate import QUERIES


@pytest.mark.parametrize("n", [2, 50, 5000, 500_000])
def test_two_gaussians_have_a_closed_form(n):
    found = dynamics.log_posterior_error(al.Gaussian([1, 0.5], [1, 2]), None, [n, 2 * n])
    assert found == pytest.approx(stats.norm.logsf(0.5 / np.sqrt(3 / n)), abs=0.2, rel=1e-4)


def test_three_coins_match_quadrature_deep_in_the_tail():
    means, counts = np.array([0.6, 0.45, 0.0]), np.array([3000, 2000, 100])
    grid = np.linspace(0, 1, 20_001)[1:-1]
    best, *rivals = (
        stats.beta(1 + n * m, 1 + n * (1 - m)) for m, n in zip(means, counts, strict=True)
    )
    beaten = logsumexp([rival.logsf(grid) for rival in rivals], axis=0)
    exact = logsumexp(best.logpdf(grid) + beaten) - np.log(20_000)
    assert exact < -50
    assert dynamics.log_posterior_error(al.Bernoulli(means), None, counts) == pytest.approx(
        exact, abs=0.2
    )


@pytest.mark.parametrize("query", QUERIES, ids=repr)
def test_every_query_matches_plain_draws(query):
    means, counts = np.array([0.8, 0.6, 0.4, 0.2]), np.array([30, 45, 40, 35])
    draws = np.random.default_rng(0).normal(means, 0.6 / np.sqrt(counts), (400_000, 4))
    plain = np.mean(margin(query, query.lead(means), draws) < 0)
    found = dynamics.log_posterior_error(al.Gaussian(means, 0.6), query, counts)
    assert found == pytest.approx(np.log(plain), abs=0.25)


def test_along_a_path_it_falls_at_the_optimal_rate():
    model = al.Bernoulli([0.7, 0.5, 0.3])
    path = dynamics.simulate(model, budget=20_000, posterior=True, runs=10).path
    assert -path.log_posterior_error.mean() / 20_000 == pytest.approx(
        al.solve(model).gamma, rel=0.05
    )
