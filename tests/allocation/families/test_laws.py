import numpy as np
import pytest
from scipy import integrate, stats

import allocation as al
from allocation.core.compiled import bare_kernel
from allocation.families import laws

CASES = [
    (al.Gaussian([2.0], 3), stats.norm(2, 3)),
    (al.GaussianUnknownSd([2.0], 3), stats.norm(2, 3)),
    (al.Bernoulli([0.2]), stats.bernoulli(0.2)),
    (al.Poisson([0.7]), stats.poisson(0.7)),
    (al.Poisson([40.0]), stats.poisson(40)),
    (al.Exponential([10.0]), stats.expon(scale=10)),
]


@bare_kernel
def draw_both(law, mean, outcomes, means, rng):
    for index in range(len(outcomes)):
        outcomes[index] = laws.outcome(law, 0, mean, rng)
        means[index] = laws.posterior(law, 0, mean, 5.0, rng)


@pytest.mark.parametrize(("model", "law"), CASES)
def test_compiled_draws_follow_their_laws(model, law):
    outcomes, means = np.empty((2, 100_000))
    draw_both(model.law(), model.means[0], outcomes, means, np.random.default_rng(0))
    points = law.ppf(np.linspace(0.02, 0.98, 30))
    assert (outcomes[:, None] <= points).mean(0) == pytest.approx(law.cdf(points), abs=0.006)

    grid = np.linspace(*np.quantile(means, [0.1, 0.6]), 200)
    density = np.exp(model.law().log_density(grid[:, None], model.means, np.array([5.0])))
    assert integrate.simpson(density[:, 0], x=grid) == pytest.approx(0.5, abs=0.006)
