"""Every built-in family, query and model through every entry. test_every_rule.py has the rules."""

import numpy as np
import pytest

import allocation as al
from experiments.references.structured_examples import examples
from tests.conformance import entries

MEANS = np.array([0.85, 0.55, 0.3, 0.1])
FAMILIES = [
    al.Gaussian(MEANS, 0.4),
    al.GaussianUnknownSd(MEANS, 0.4),
    al.Bernoulli(MEANS),
    al.Poisson(MEANS),
    al.Exponential(MEANS),
]
QUERIES = [
    al.BestArm(0.1, lower_is_better=True),
    al.BestK(2),
    al.Subset(2),
    al.AllGood(0.42),
    al.Threshold(0.42),
    al.AnyBelow(0.2),
    al.Closest(0.6),
    al.Ranking(),
    al.BeatsControl(1),
]
PROBLEMS = {
    **{type(model).__name__: (model, None) for model in FAMILIES},
    **{type(query).__name__: (FAMILIES[2], query) for query in QUERIES},
    **examples(),
}
every_problem = pytest.mark.parametrize(("model", "query"), PROBLEMS.values(), ids=PROBLEMS)


@every_problem
def test_it_solves_and_its_flow_reaches_the_optimum(model, query):
    entries.solves(model, query)
    entries.flows(model, query)


@every_problem
def test_it_keeps_its_error(model, query):
    entries.keeps_its_error(model, query)


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_runs_live_and_is_saved_whole(name, tmp_path):
    """A problem that is defined by a function can't be saved, as the manual says."""
    entries.runs_live(*PROBLEMS[name], tmp_path, saves=name not in ("own family", "own pitfalls"))
