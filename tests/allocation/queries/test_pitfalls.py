import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import allocation as al
from tests.definitions import divergence, margin
from tests.strategies import MODELS, QUERIES, objectives, problems

every_pair = pytest.mark.parametrize(("family", "kind"), [*itertools.product(MODELS, QUERIES)])


@every_pair
@settings(max_examples=12)
@given(data=st.data(), objective=objectives)
def test_the_rate_is_the_cost_of_the_cheapest_wrong_means(family, kind, data, objective):
    model, query, p = data.draw(problems(family, kind, arms=(3, 4)))
    pitfalls = al.pitfalls(model, query, objective=objective)
    assert margin(query, pitfalls.answer, model.means) > 0

    # Each value is the cost of some means on the edge of being wrong...
    at, points = pitfalls.evaluate(p), pitfalls.alternatives(p)
    assert (margin(query, pitfalls.answer, points) < 1e-12).all()
    assert_allclose(at.gradients, divergence(model, points, objective), rtol=1e-7, atol=1e-14)
    assert_allclose(at.values, at.gradients @ p, rtol=1e-12)

    # ...and no wrong means cost less, on a grid or scattered around those.
    rng = np.random.default_rng(0)
    axes = [[mean, *np.linspace(0.001, 0.999, 40 if len(p) == 3 else 13)] for mean in model.means]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(p))
    scatter = rng.normal(size=(2000, 1, len(p))) * 10 ** rng.uniform(-5, -1, (2000, 1, len(p)))
    tried = np.vstack([grid, np.clip(points + scatter, 1e-9, 1 - 1e-9).reshape(-1, len(p))])
    wrong = tried[margin(query, pitfalls.answer, tried) < 0]
    assert (divergence(model, wrong, objective) @ p).min() >= pitfalls.rate(p) * (1 - 1e-9)


@every_pair
@settings(max_examples=8)
@given(data=st.data())
def test_values_are_homogeneous_and_concave(family, kind, data):
    model, query, p = data.draw(problems(family, kind))
    pitfalls = al.pitfalls(model, query)
    at, other = pitfalls.evaluate(p), p[::-1]
    assert_allclose(pitfalls.evaluate(1e6 * p).values, 1e6 * at.values, rtol=1e-11)
    assert_allclose(at.selection.sum(axis=1), 1)
    assert (pitfalls.evaluate(other).values <= at.gradients @ other * (1 + 1e-10)).all()


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(
    "query", [al.BestK(2, 0.03), al.Subset(3), al.AllGood(0.12), al.Closest(0.52)]
)
def test_the_hessian_matches_differences_of_the_gradient(family, query):
    means, p = [0.61, 0.6, 0.55, 0.4, 0.3], np.array([0.1, 0.15, 0.2, 0.3, 0.25])
    noisy = family in (al.Gaussian, al.GaussianUnknownSd)
    pitfalls = al.pitfalls(family(means, [1, 0.5, 2, 1, 0.7]) if noisy else family(means), query)
    mu = np.linspace(1, 2, len(pitfalls))
    steps = [
        pitfalls.evaluate(p + h).mix(mu) - pitfalls.evaluate(p - h).mix(mu)
        for h in 1e-6 * np.eye(5)
    ]
    assert_allclose(pitfalls.evaluate(p).hessian(mu), np.array(steps) / 2e-6, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_the_inner_minimum_is_global_where_there_are_several(seed):
    rng = np.random.default_rng(seed)
    means, sd = np.append(rng.uniform(0.2, 1, 11), 0), 10 ** rng.uniform(-2.5, -1, 12)
    model, p = (
        al.GaussianUnknownSd(means, sd),
        np.append(rng.dirichlet(np.ones(11)), rng.uniform(0.1, 1)),
    )
    levels = np.linspace(0, 1, 200_001)[:, None]
    points = np.hstack([np.minimum(means[:11], levels), levels])
    brute = (divergence(model, points) @ p).min()
    assert brute * (1 - 1e-5) <= al.pitfalls(model, al.Subset(11)).rate(p) <= brute * (1 + 1e-12)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(
    "query", [al.BestK(70), al.BestK(40, 0.1), al.AllGood(0.3, lower_is_better=True)]
)
@pytest.mark.parametrize("weights", ["optimal", "random", "some zero"])
def test_searching_a_grid_finds_what_listing_it_finds(family, query, weights):
    rng = np.random.default_rng(1)
    means = np.where(np.arange(160) < 70, 0.7, 0.05) + 0.25 * rng.random(160)
    noisy = family in (al.Gaussian, al.GaussianUnknownSd)
    model = family(means, rng.uniform(0.2, 1, 160)) if noisy else family(means)
    p = al.solve(model, query).p if weights == "optimal" else rng.dirichlet(np.ones(160))
    p[:3] *= weights != "some zero"
    pitfalls = al.pitfalls(model, query)
    assert pitfalls.rate(p) == pytest.approx(pitfalls.evaluate(p).values.min(), rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (al.BestArm(), ["arm 1 overtakes arm 0", "arm 2 overtakes arm 0"]),
        (al.BestK(2, 0.05), ["arm 2 overtakes arm 0 by 0.05", "arm 2 overtakes arm 1 by 0.05"]),
        (al.Subset(2), ["arm 2 overtakes the whole subset"]),
        (al.Threshold(0.6), ["arm 0 is below 0.6", "arm 1 is above 0.6", "arm 2 is above 0.6"]),
        (al.AnyBelow(0.6), ["every arm is at least 0.6"]),
        (al.Ranking(lower_is_better=True), ["arm 1 overtakes arm 2", "arm 0 overtakes arm 1"]),
        (al.BeatsControl(1), ["arm 1 overtakes arm 0", "arm 2 overtakes arm 1"]),
    ],
)
def test_pitfalls_print_in_words(query, words):
    assert list(al.solve(al.Bernoulli([0.9, 0.5, 0.1]), query).pitfalls) == words


def test_pitfalls_take_names():
    pitfalls = al.pitfalls(al.Gaussian([1, 0.9, 0]), al.AllGood(0.3))
    assert pitfalls.describe(0, "ABC") == "B overtakes A by 0.3"
    assert pitfalls[-1] == "arm 2 comes within 0.3 of the best"


def test_a_pitfall_outside_the_range_drops_out():
    assert list(al.pitfalls(al.Bernoulli([0.5, 0.2]), al.Closest(1.5))) == [
        "arm 0 is further below 1.5 than arm 1 is from it"
    ]
    certain = al.solve(al.Poisson([1, 2]), al.Threshold(-1))
    assert (certain.gamma, certain.gap, certain.characteristic_time) == (np.inf, 0, 0)


def test_too_many_pitfalls_to_list_are_refused_but_have_a_rate():
    pitfalls = al.pitfalls(al.Gaussian(np.arange(8000)), al.BestK(4000))
    assert pitfalls.rate(np.ones(8000)) == pytest.approx(1 / 4)
    with pytest.raises(ValueError, match="too many to list"):
        pitfalls.evaluate(np.ones(8000))
