"""Queries that a user writes from blocks, the manual's included, through every entry."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pytest
from numba.core import event
from scipy import optimize

import allocation as al
import dynamics
from allocation.queries import (
    INSIDE,
    OUTSIDE,
    RANKS,
    Above,
    Falls,
    Grid,
    Neighbours,
    OrderQuery,
    Pairs,
    Pool,
    Rises,
    Within,
)
from tests.conformance import entries
from tests.paths import ROOT

manual = {"__name__": __name__}
page = (ROOT / "docs/own-problems.md").read_text()
exec(re.search(r"```python\n(.*?)```", page, re.S)[1], manual)
BestAndWorst = manual["BestAndWorst"]


@dataclass(frozen=True)
class BestIfGood(OrderQuery):
    """The best arm if it beats a threshold, and otherwise none: pairs mixed with crossings."""

    threshold: float

    def blocks(self):
        level = self.threshold
        return [Pairs(INSIDE, OUTSIDE), Falls(INSIDE, level), Rises(RANKS, level, if_empty=True)]

    def cut(self):
        return Above(self.threshold, most=1)


class Podium(al.Query):
    """The best two in order. It is no dataclass, and gives one arm three terms."""

    def blocks(self):
        return [Neighbours(RANKS[:2]), Grid(RANKS[1], RANKS[2:])]

    def reports(self):
        return [RANKS[:2]]


class Shortlist(al.Query):
    """Two arms that include one within epsilon of the best. It proves the worst arm too."""

    def __init__(self, epsilon):
        self.epsilon = epsilon

    def blocks(self):
        return [Pool(RANKS[:2], RANKS[2:], self.epsilon), Pairs(RANKS[:-1], RANKS[-1])]

    def reports(self):
        return RANKS[:2]


MEANS = np.array([0.55, 0.85, 0.1, 0.35])
E = np.eye(4)
# Each query, its answer, and for each pitfall, the (A, b) of the means with A ϑ ≥ b.
CASES = {
    "manual": (
        BestAndWorst(),
        [1, 2],
        [(E[[j]] - E[1], 0) for j in (0, 2, 3)] + [(E[[2]] - E[j], 0) for j in (0, 3)],
    ),
    "lower": (
        BestAndWorst(lower_is_better=True),
        [2, 1],
        [(E[[j]] - E[1], 0) for j in (0, 2, 3)] + [(E[[2]] - E[j], 0) for j in (0, 3)],
    ),
    "good": (BestIfGood(0.7), [1], [(E[[j]] - E[1], 0) for j in (0, 2, 3)] + [(-E[[1]], -0.7)]),
    "none": (BestIfGood(0.95), [], [(E[[j]], 0.95) for j in range(4)]),
    "podium": (Podium(), [1, 0], [(E[[i]] - E[j], 0) for i, j in ((0, 1), (2, 0), (3, 0))]),
    "pool": (
        Shortlist(0.05),
        [0, 1],
        [(E[j] - E[:2], 0.05) for j in (2, 3)] + [(E[[2]] - E[j], 0) for j in (0, 1, 3)],
    ),
}
every_query = pytest.mark.parametrize("query", [case[0] for case in CASES.values()], ids=CASES)


@pytest.mark.parametrize(("query", "answer", "cells"), CASES.values(), ids=CASES)
def test_its_rate_is_that_of_its_definition(query, answer, cells):
    def rate(p, a, b):
        """The Gaussian projection onto a polyhedron, by its dual: non-negative least squares."""
        root, gaps = (a / np.sqrt(p)).T, b - a @ MEANS
        dual = optimize.nnls(root, np.linalg.lstsq(root.T, gaps, rcond=None)[0])[0]
        return dual @ gaps / 2

    least = optimize.minimize(
        np.sum,
        np.full(4, 300.0),
        method="SLSQP",
        bounds=[(1e-6, None)] * 4,
        constraints={"type": "ineq", "fun": lambda w: [100 * (rate(w, *c) - 1) for c in cells]},
        options={"ftol": 1e-10, "maxiter": 500},
    )
    best = al.solve(al.Gaussian(MEANS), query)
    assert best.answer == answer
    assert len(best.mu) == len(cells)
    assert best.characteristic_time == pytest.approx(least.fun, rel=1e-4)


@every_query
def test_it_goes_through_every_entry(query, tmp_path):
    model = al.Bernoulli(MEANS)
    entries.solves(model, query)
    entries.flows(model, query)
    entries.keeps_its_error(model, query)
    entries.runs_live(model, query, tmp_path)
    table = {"arm": list("abcd"), "successes": MEANS * 4000, "trials": [4000] * 4}
    plan = al.plan(table, query)
    assert plan.stop
    assert plan.answer == ["abcd"[arm] for arm in al.solve(model, query).answer]


@every_query
def test_the_tracker_follows_it(query):
    """Its values, which are updated piece by piece, against pitfalls that are built afresh."""

    def rule(state, rng):
        fresh = al.pitfalls(al.Exponential(state.means), query).evaluate(state.counts).values
        if not isinstance(query, Shortlist):  # there the order within the pool is free
            assert np.sort(state.values) == pytest.approx(np.sort(fresh), rel=1e-6)
        assert state.values.min() == pytest.approx(fresh.min(), rel=1e-6)
        return rng.integers(4)

    assert dynamics.simulate(al.Exponential(MEANS), query, rule, budget=60, runs=3, seed=0)


def test_it_compiles_nothing():
    def use(query):
        dynamics.simulate(al.Bernoulli(MEANS), query, runs=2)
        al.evidence(al.Bernoulli(MEANS), query, [9] * 4)

    use(al.BestK(2))
    with event.install_recorder("numba:compile") as recorder:
        use(BestAndWorst())
    assert not recorder.buffer


@pytest.mark.parametrize("query", [BestAndWorst(), BestIfGood(1.0), Podium(), Shortlist(1.0)])
def test_its_statements_cover_every_wrong_answer(query):
    """The fewest true statements that meet each wrong answer's pitfalls, by integer programming."""
    draws = np.random.default_rng(0).uniform(-1, 3, (300, 4))
    answers = {repr(query.lead(means)): query.table(means, query.lead(means)) for means in draws}
    for truth in map(np.array, itertools.combinations_with_replacement([0.0, 1.0, 2.0], 4)):
        needs = [true for table in answers.values() if (true := set(true_statements(table, truth)))]
        every = list(set().union(*needs))
        meets = optimize.LinearConstraint([[s in need for s in every] for need in needs], 1)
        fewest = optimize.milp(np.ones(len(every)), constraints=meets, integrality=1).fun
        assert fewest <= query.statements(4) + 1e-6
        assert len(every) <= al.Query.statements(query, 4)


def true_statements(table, truth):
    terms = table.terms
    scores = terms["sign"] * truth[terms["arm"]] - terms["offset"]
    for challenger, first, last, *_, pooled in table.every_row().tolist():
        if scores[challenger] >= max(scores[first:last], default=0.0):
            rivals = "all" if pooled else tuple(terms["arm"][first:last])
            yield terms[["arm", "sign", "offset"]][challenger].tolist(), rivals


@pytest.mark.parametrize("query", [BestAndWorst(), BestIfGood(0.7), BestIfGood(0.95)])
def test_other_models_take_it(query, tmp_path):
    arms = al.Gaussian(MEANS, 0.2)
    for model in al.Linear(E, MEANS, 0.2), al.FeedbackGraph(arms, E):
        assert al.solve(model, query).gamma == pytest.approx(al.solve(arms, query).gamma, rel=1e-6)
        entries.runs_live(model, query, tmp_path)
        (tmp_path / "state.json").unlink()


def test_a_stored_query_is_never_loaded_as_another(tmp_path):
    def saved(kind):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        dynamics.Experiment(al.Bernoulli, 4, kind(), counts=[9] * 4, means=MEANS).save(path)
        return path

    namesake = type("Ranking", (Podium,), {})
    assert dynamics.Experiment.load(saved(namesake)).answer == [1, 0]
    assert dynamics.Experiment.load(saved(al.Ranking)).answer == [1, 0, 3, 2]

    path, namesake.__name__ = saved(namesake), "Gone"
    with pytest.raises(ValueError, match="asks Ranking: import that class"):
        dynamics.Experiment.load(path)

    class Forgetful(Shortlist):
        def __init__(self, percent=5):
            self.epsilon = percent / 100

    with pytest.raises(ValueError, match="Forgetful can't be saved"):
        saved(Forgetful)


def test_plan_rescales_its_numbers_or_refuses():
    class Fixed(al.Query):
        def blocks(self):
            return [Pairs(INSIDE, OUTSIDE, 0.5)]

    table = {"arm": list("abc") * 400, "score": [8, 6.5, 3, 9, 7.5, 2] * 200}
    assert al.plan(table, BestIfGood(5.0), bounds=(0, 10)).answer == ["a"]
    assert al.plan(table, BestIfGood(5.0), bounds=(0, 10)).stop
    with pytest.raises(ValueError, match="Fixed can't follow the outcomes"):
        al.plan(table, Fixed(), bounds=(0, 10))


def test_a_tie_names_its_arms():
    for query, means, arms in [
        (BestAndWorst(), [3, 1, 2, 1], [1, 3]),
        (Podium(), [3, 2, 1, 2], [1, 3]),
        (BestIfGood(3), [3, 1, 2, 1], [0]),
    ]:
        with pytest.raises(al.TieError) as tie:
            al.solve(al.Gaussian(means), query)
        assert list(tie.value.arms) == arms


def made(base=al.Query, **methods):
    return type("Mine", (base,), {name: lambda *_, f=f: f() for name, f in methods.items()})()


BAD = {
    "Mine.blocks must return a list": {"blocks": lambda: Pairs(INSIDE, OUTSIDE)},
    "Pairs takes ranks such as": {"blocks": lambda: [Pairs(0, OUTSIDE)]},
    "takes no step": {"blocks": lambda: [Neighbours(RANKS[::2])]},
    "not a second": {"blocks": lambda: [Neighbours(RANKS[1:][:2])]},
    "epsilon must be": {"blocks": lambda: [Pairs(INSIDE, OUTSIDE, np.nan)]},
    "only one Grid": {"blocks": lambda: [Grid(INSIDE, OUTSIDE)] * 2},
    "with 4 arms, the blocks of Mine leave": {"blocks": lambda: [Pairs(RANKS[4], RANKS[5:])]},
    "an answer with no pitfalls": {"cut": lambda: Within(0.1)},
    "cut must be": {"cut": lambda: 1.5},
    "Mine.reports must return ranks": {"reports": lambda: [0, -1]},
    "Mine.statements must be": {"statements": lambda: 0},
    "Mine has its own lead": {"lead": lambda: [0]},
    "Mine has its own blocks": {"base": al.BestArm},
    "Mine has its own cut": {"base": BestAndWorst, "blocks": None, "cut": lambda: 2},
}


@pytest.mark.parametrize(("message", "parts"), BAD.items(), ids=BAD)
def test_a_bad_query_is_refused_by_name(message, parts):
    parts = {"blocks": lambda: [Pairs(INSIDE, OUTSIDE)]} | parts
    query = made(**{name: part for name, part in parts.items() if part})
    with pytest.raises(ValueError, match=message):
        al.evidence(al.Bernoulli(MEANS), query, [9] * 4)
