"""The manual's geometric family, and the stopping rule that is built from a divergence alone."""

import functools
import math
import pickle
import re

import numpy as np
import pytest
from scipy import stats

import allocation as al
import dynamics
from allocation.families.laws import log_ratio
from allocation.queries.terms import TERM
from allocation.stopping.margins import make_mixture
from allocation.stopping.mixtures import NullHypothesis, log_e_value
from tests.conformance import entries
from tests.paths import ROOT

PAGE = (ROOT / "docs" / "own-problems.md").read_text()
[BLOCK] = [b for b in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if "class Geometric" in b]
MANUAL = {"__name__": "manual"}
exec(BLOCK[: BLOCK.index("al.solve")], MANUAL)
Geometric = MANUAL["Geometric"]
MODEL, POSITIVE = Geometric([3, 1.5, 0.2]), (0, math.inf)


def square(mean, other):
    return (mean - other) ** 2 / 2


def normal(mean, rng):
    return mean + rng.standard_normal()


def exponential(mean, other):
    return mean / other - 1 - math.log(mean / other)


@pytest.mark.parametrize("query", [al.BestArm(), al.Threshold(0.8), al.AllGood(0.5)], ids=repr)
def test_the_manuals_family_passes_every_entry(query, tmp_path):
    entries.solves(MODEL, query)
    entries.flows(MODEL, query)
    entries.keeps_its_error(MODEL, query)
    entries.runs_live(MODEL, query, tmp_path)
    assert MODEL.law().sampler.compiled
    assert MODEL.law().kl.function.compiled


@pytest.mark.parametrize("null", [0.01, 0.7, 40.0])
def test_its_ratio_is_that_of_two_densities(null):
    law, failure = MODEL.law(), null / (1 + null)
    for tilt in (-5, -0.3, -1e-3, 1e-3, 0.02, 0.3, 5):
        tilted = failure * math.exp(tilt / law.unit)
        found = np.array([log_ratio(law, 0, x, null, tilt) for x in (0.0, 1.0, 7.0)])
        if tilted >= 1:  # there is no such law
            assert (found < -1e40).all()
        else:
            ours, theirs = (stats.geom.logpmf([1, 2, 8], 1 - q) for q in (tilted, failure))
            assert found == pytest.approx(ours - theirs, abs=1e-9)


def test_its_ratio_falls_with_the_level_even_for_the_inverse_gaussian():
    """Here a tilt of so many sds in the mean would not."""
    law = al.CustomFamily([1, 2], lambda a, b: (a - b) ** 2 / (2 * a * b * b), POSITIVE).law()
    for mean in (0.1, 1.0, 9.0):
        for tilt in (-2.0, -0.1, 0.1, 2.0):
            found = [log_ratio(law, 0, mean, null, tilt) for null in np.geomspace(0.02, 50, 25)]
            assert (np.diff(np.maximum(found, -1e40)) * tilt <= 1e-9).all()


@pytest.mark.parametrize(("level", "count"), [(0.3, 2), (1.0, 1)])
def test_the_e_value_has_a_mean_of_at_most_1(level, count):
    """Summed over the totals of two tied arms. Some is lost with the terms that are left out."""
    mixture = make_mixture(MODEL.law(), POSITIVE, 2, 0.0)
    terms, counts = np.zeros(2, TERM), np.full(2, float(count))
    terms["arm"], terms["sign"], total = [0, 1], 1, 0.0
    chances = stats.nbinom.pmf(np.arange(10), count, 1 / (1 + level))
    for sums in np.ndindex(10, 10):
        terms["mean"] = sums / counts
        found = log_e_value(mixture, terms, NullHypothesis(0, 1, 2, 1), counts, level, level)
        total += chances[list(sums)].prod() * math.exp(found)
    assert 0.3 < total <= 1


@pytest.mark.parametrize("sd", [1.0, 1e-4])
def test_gaussian_arms_stop_alike_however_they_are_spelled(sd):
    means, counts = sd * np.array([0.6, 0.3, 0.2, 0]), [350, 250, 100, 40]
    own, plain = al.CustomFamily(means, lambda a, b: square(a, b) / sd**2), al.Gaussian(means, sd)
    margins = [al.evidence(model, None, counts, 0.1).margin for model in (own, plain)]
    assert margins[0] == pytest.approx(margins[1] + math.log(0.9), abs=0.02)
    assert al.intervals(own, counts) == pytest.approx(al.intervals(plain, counts), abs=0.005 * sd)


def test_it_takes_the_samples_of_gaussian_arms():
    own = al.CustomFamily([0.6, 0.3, 0.2, 0], square, draw=normal)
    times = dynamics.simulate(own, delta=0.1, runs=300).stopping_times
    assert times.mean() == pytest.approx(732, rel=0.15)


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e3, 1e9])
def test_a_scale_far_from_1_costs_a_few_nats(scale):
    means, counts = scale * np.array([1.5, 1]), [400, 400]
    own, plain = al.CustomFamily(means, exponential, POSITIVE), al.Exponential(means)
    assert 0 < al.evidence(plain, None, counts).margin - al.evidence(own, None, counts).margin < 8


def test_plain_python_gives_the_same_runs_and_pickles():
    def times(*functions):
        model = al.CustomFamily([1.5, 0], functions[0], draw=functions[1])
        return dynamics.simulate(model, runs=3).stopping_times.tolist()

    assert times(lambda a, b: square(a, b), lambda m, r: normal(m, r)) == times(square, normal)
    law = pickle.loads(pickle.dumps(al.CustomFamily([1, 0], square, draw=normal).law()))
    assert log_ratio(law, 0, 1.0, 0.0, 1.0) == pytest.approx(0.5)


def test_a_changed_constant_is_seen():
    model = al.CustomFamily([1, 0], lambda a, b: (a - b) ** 2 / (2 * variance))
    margins = []
    for variance in (1.0, 4.0):
        margins.append(al.evidence(model, None, [50 * variance] * 2).margin)
    assert margins[0] == pytest.approx(margins[1], abs=0.5)


@pytest.mark.parametrize(
    ("divergence", "draw", "message"),
    [
        (lambda a, b: exponential(b, a), lambda m, r: m, "this is not one"),
        (exponential, lambda m, r: -1.0, "within the bounds"),
        (exponential, lambda m, r: {}[m], "raised KeyError"),
        (exponential, None, "needs draw"),
    ],
)
def test_bad_functions_are_refused(divergence, draw, message):
    with pytest.raises(ValueError, match=message):
        dynamics.simulate(al.CustomFamily([2, 1], divergence, POSITIVE, draw), runs=1)


def test_what_it_lacks_is_refused_by_name():
    with pytest.raises(ValueError, match="within_periods, and Geometric has none"):
        dynamics.Experiment(Geometric, 2).tell(0, 1, period="Monday")
    with pytest.raises(ValueError, match="built-in family here, not Geometric"):
        al.FeedbackGraph(MODEL, np.eye(3))
    with pytest.raises(ValueError, match="Geometric does not support"):
        al.solve(MODEL, objective="static-budget")


def test_a_saved_family_is_never_taken_for_another(tmp_path, monkeypatch):
    poisson = type("Poisson", (Geometric,), {})
    dynamics.Experiment(poisson, 2).save(tmp_path / "state")
    monkeypatch.delitem(al.arms.models.FAMILIES, poisson.stored_name())
    with pytest.raises(ValueError, match="holds the family Poisson: define or import"):
        dynamics.Experiment.load(tmp_path / "state")


def bernoulli(mean, other):
    return mean * math.log(mean / other) + (1 - mean) * math.log((1 - mean) / (1 - other))


def poisson(mean, other):
    return other - mean + mean * math.log(mean / other)


@pytest.mark.parametrize(
    ("function", "plain", "bounds"),
    [
        (bernoulli, al.Bernoulli([0.5, 0.5 - 1e-7, 0.3, 0.01]), (0, 1)),
        (poisson, al.Poisson([1e6, 1e6 - 900, 9e5, 1e6 - 2000]), POSITIVE),  # it needs tiles
        (exponential, al.Exponential([4, 3, 1, 0.1]), POSITIVE),
    ],
)
@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(2), al.AllGood(0.25)], ids=repr)
def test_a_solve_is_the_same_compiled_as_in_python(function, plain, bounds, query):
    slow = al.CustomFamily(plain.means, functools.partial(function), bounds)  # numba refuses it
    fast = al.CustomFamily(plain.means, function, bounds)
    for model in slow, fast:
        model.expect_heavy_use()
    found = [al.solve(model, query) for model in (slow, fast)]
    assert [hasattr(each.pitfalls.family, "interpreted") for each in found] == [True, False]
    assert found[1].gamma == pytest.approx(found[0].gamma, rel=1e-7)
    assert found[1].gamma == pytest.approx(al.solve(plain, query).gamma, rel=1e-6)


def test_many_solves_compile_the_divergence_and_one_does_not():
    def own(mean, other):
        return (mean - other) ** 2 / 2

    solutions = (al.solve(al.CustomFamily(np.arange(10.0), own)) for _ in range(40))
    slow = [hasattr(each.pitfalls.family, "interpreted") for each in solutions]
    assert slow[0]
    assert not slow[-1]


def test_a_compiled_divergence_follows_a_small_change_in_what_it_reads():
    def own(mean, other):
        return scale * (mean - other) ** 2 / 2

    for scale in 1.0, 1 + 1e-8, 1.0:
        al.CustomFamily([1, 0], own).expect_heavy_use()
        assert al.solve(al.CustomFamily([1, 0], own), tol=1e-12).gamma == pytest.approx(
            scale / 8, rel=1e-10
        )
