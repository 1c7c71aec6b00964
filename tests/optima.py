"""Optima from a separate, slow solver, each good to 1e-6."""

import json
from pathlib import Path

import pytest

import allocation as al

FAMILIES = {
    "gaussian": al.Gaussian,
    "gaussian-unknown-sd": al.GaussianUnknownSd,
    "bernoulli": al.Bernoulli,
    "poisson": al.Poisson,
    "exponential": al.Exponential,
}
CASES = json.loads(Path(__file__).with_suffix(".json").read_text())


def posed(case):
    """The model, query and options of a case."""
    model = FAMILIES[case["family"]](**{key: case[key] for key in ("means", "sd") if key in case})
    query = getattr(al, case["query"].title().replace("-", ""))(**case.get("args", {}))
    return model, query, {key: case[key] for key in ("costs", "objective") if key in case}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])
