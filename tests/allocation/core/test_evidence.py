"""`Evidence` carries numbers, and makes its words last."""

import copy
import dataclasses
import math
import pickle
from unittest import mock

import numpy as np
import pytest

import allocation as al
import dynamics
from allocation.structured import BradleyTerryObservations, CondorcetObservations

MODEL, COUNTS = al.Gaussian([1.0, 0.5, 0.9, -9.0]), [50] * 4


def test_the_margins_and_arms_go_with_the_rivals():
    found = al.evidence(MODEL, al.BestArm(), COUNTS, names="ABCD")
    assert found.rivals == ("C overtakes A", "B overtakes A")
    assert found.arms == ((2, 0), (1, 0))
    assert found.margin == found.margins[0] < found.margins[1] < 0


@pytest.mark.parametrize(
    ("query", "arms"),
    [
        (al.BestK(2), ((1, 2), (1, 0))),
        (al.Threshold(0.55), ((1,), (2,), (0,))),
        (al.Closest(0.45), ((1, 2), (1, 2), (1, 0), (1, 0))),
        (al.Subset(2), ((1,),)),
        (al.BeatsControl(1), ((1, 2), (1, 0))),
    ],
)
def test_the_arms_of_each_kind_of_pitfall(query, arms):
    assert al.evidence(MODEL, query, [9, 9, 9, 50]).arms == arms


def test_duels_name_items_and_not_pairs():
    scored, direct = BradleyTerryObservations(3), CondorcetObservations(3)
    for seen in scored, direct:
        seen.add_totals([1, 1, 2], [0, 2, 0], [200, 11, 200], [0, 9, 0])
    assert (scored.evidence(0.05).arms, direct.evidence(0.05).arms) == (((2, 1),), ((2,),))


def test_no_words_are_made_until_they_are_read():
    pitfalls, names = al.pitfalls(MODEL), list("ABCD")
    with mock.patch.object(pitfalls, "describe", wraps=pitfalls.describe) as describe:
        found = al.Evidence.against(pitfalls, [-1.0, math.nan, 3.0], names)
        names.reverse()
        assert (found.margin, found.margins.tolist()) == (-math.inf, [-math.inf, -1.0])
        assert (len(found.arms), describe.call_count) == (2, 0)
        assert found.rivals == found.rivals
        assert describe.call_count == 2
    assert found.rivals == tuple(pitfalls.describe(x, "ABCD") for x in (1, 0))
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        al.Evidence.against(pitfalls, [1.0])


def test_it_is_the_same_value_as_one_made_from_words():
    def fresh():
        return al.evidence(MODEL, al.BestArm(), COUNTS, names="ABCD")

    worded = al.Evidence(0, fresh().margin, ("C overtakes A", "B overtakes A"))
    for view in lambda e: e, hash, repr, dataclasses.asdict, dataclasses.replace:
        assert view(fresh()) == view(worded)
    assert np.isnan(worded.margins).tolist() == [True, True]
    assert worded.arms == ((), ())
    for each in fresh(), worded:
        for twin in pickle.loads(pickle.dumps(each)), copy.deepcopy(each):
            assert (twin, twin.arms) == (each, each.arms)


def test_contexts_keep_their_numbers():
    seen = al.Contextual(al.Gaussian([[1, 0], [0, 1]]), [0.5, 0.5]).observations(al.BestArm())
    for action, outcome in enumerate([1.0, 0.0, 0.0, 0.1]):
        seen.add(action, outcome)
    found = seen.evidence(0.05, "AB")
    assert found.rivals == ("in context 1, A overtakes B", "in context 0, B overtakes A")
    assert (found.arms, found.margins[0]) == (((0, 1), (1, 0)), found.margin)


def test_arms_keep_their_numbers_when_others_are_dropped():
    experiment = dynamics.Experiment(al.Bernoulli, arms=list("ABC"))
    experiment.tell(list("ABC"), [0, 0, 1])
    experiment.drop_arms(["A"])
    assert (experiment.evidence.rivals, experiment.evidence.arms) == (("B overtakes C",), ((1, 2),))
