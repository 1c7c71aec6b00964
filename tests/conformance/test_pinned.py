"""Seeded results and the order of pitfalls change only on purpose."""

import json
from pathlib import Path

import pytest

import allocation as al
import dynamics
from tests.conformance.test_conformance import FAMILIES, QUERIES

PINNED = Path(__file__).with_name("pinned.json")
RULES = ["pps-ids", "ts-ids", "kkt-0.5", "lucb", "d-tracking"]
CASES = {
    **{type(model).__name__: (model, None, "kkt-ids") for model in FAMILIES},
    **{type(query).__name__: (FAMILIES[2], query, "kkt-ids") for query in QUERIES},
    **{rule: (FAMILIES[2], None, rule) for rule in RULES},
}


def measured(model, query, rule):
    runs = dynamics.simulate(model, query, rule, delta=0.1, runs=3, seed=0)
    return {"pitfalls": list(al.pitfalls(model, query)), "counts": runs.counts.tolist()}


@pytest.mark.parametrize("name", CASES)
def test_as_pinned(name):
    assert measured(*CASES[name]) == json.loads(PINNED.read_text())[name]
