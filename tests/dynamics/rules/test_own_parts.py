"""A query or a family that the samplers don't know is never run as one that they do."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import allocation as al
import dynamics
from allocation.families.divergences import meets_at_mean
from allocation.queries.terms import TERM, Table, make_rows
from allocation.structured.mixtures import mixed

MODEL = al.Gaussian([1, 0.9, 0])


class BeatsTheLast(al.BestArm):
    """Its one pitfall is that the last arm overtakes the answer."""

    def table(self, means, answer):
        terms = np.zeros(2, TERM)
        terms["arm"], terms["mean"], terms["sign"] = [answer, 2], means[[answer, 2]], 1
        return Table(terms, make_rows(np.array([1]), 0, 1))


class Second(al.BestArm):
    def answers(self, means):
        return [int(np.argsort(means)[-2])]


def test_its_own_table_is_solved_and_followed():
    assert al.solve(MODEL, BeatsTheLast()).gamma == pytest.approx(1 / 8)
    assert dynamics.flow(MODEL, BeatsTheLast()).p[-1] == pytest.approx([0.5, 0, 0.5], abs=1e-5)


def test_each_of_its_right_answers_is_solved():
    class Either(BeatsTheLast):
        def answers(self, means):
            return [1, 0]

    assert al.solve(MODEL, Either()).gamma == pytest.approx(1 / 8)


@pytest.mark.parametrize(("query", "part"), [(BeatsTheLast(), "table"), (Second(), "answers")])
@pytest.mark.parametrize(
    "use",
    [
        lambda query: dynamics.simulate(MODEL, query, runs=1),
        lambda query: dynamics.simulate(al.FeedbackGraph(MODEL, np.eye(3)), query, runs=1),
        lambda query: dynamics.Experiment(al.Bernoulli, 3, query),
        lambda query: al.evidence(MODEL, query, [9, 9, 9]),
        lambda query: dynamics.log_posterior_error(MODEL, query, [9, 9, 9]),
        lambda query: al.solve(al.Linear(np.eye(3), MODEL.means), query),
        lambda query: al.solve(al.Guardrail(MODEL, MODEL, 2), query),
    ],
)
def test_elsewhere_it_is_refused_by_name(use, query, part):
    with pytest.raises(ValueError, match=f"{type(query).__name__} has its own {part}"):
        use(query)


def test_a_subclass_may_change_the_wording():
    @dataclass(frozen=True)
    class Worded(al.BestArm):
        def words(self, challenger, defenders, names):
            return "an upset"

    assert al.evidence(MODEL, Worded(), [9, 9, 900]).rivals[0] == "an upset"


class Unknown(NamedTuple):
    pass


def test_a_new_family_borrows_no_formula():
    class Geometric(al.Exponential):
        def law(self):
            return Unknown()

        family = al.Exponential.family

    for family in Geometric([2, 1]), al.GaussianUnknownSd([2, 1], 1):
        with pytest.raises(ValueError, match=f"{type(family.law()).__name__} has none"):
            mixed(family.observations(None))
    assert not meets_at_mean(Unknown(), False)
