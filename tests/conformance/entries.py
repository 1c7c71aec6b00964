"""What every family, query, model and rule must do, through every entry."""

import numpy as np
import pytest

import allocation as al
import dynamics
from allocation.solvers.problem import pose


def solves(model, query):
    best = al.solve(model, query)
    assert best.gap <= 1e-7
    assert al.check(model, query, best.p).efficiency == pytest.approx(1, abs=1e-5)


def flows(model, query):
    assert al.check(model, query, dynamics.flow(model, query, gap=1e-4).p[-1]).efficiency > 0.999


def keeps_its_error(model, query, rule="kkt-ids", runs=20, delta=0.2):
    """With 20 runs, a rule that errs half of the time fails this three times in four."""
    found = dynamics.simulate(model, query, rule, delta=delta, runs=runs, seed=0)
    assert not found.capped.any()
    assert found.error.low <= delta


def runs_live(model, query, folder, rule="kkt-ids", saves=True):
    """It is saved and loaded along the way, and the copy then does all that the original does."""
    rng, own = np.random.default_rng(0), rule if callable(rule) else None
    e, again = dynamics.Experiment(model, query=query, delta=1e-3, rule=rule, seed=0), None
    for _ in range(3000):
        context = (
            None if model.arrivals is None else rng.choice(len(model.arrivals), p=model.arrivals)
        )
        if saves and again is None and e.counts.sum() >= 20:
            e.save(folder / "state.json")
            again = dynamics.Experiment.load(folder / "state.json", own)
            assert again.evidence == e.evidence
        size = 1 + int(e.counts.sum()) // 10
        actions = e.ask(size, context=context)
        outcomes = [model.draw(action, rng) for action in actions]
        if again is not None:
            assert again.ask(size, context=context) == actions
            again.tell(actions, outcomes)
        e.tell(actions, outcomes)
        if e.done or e.counts.sum() > 100_000:
            break
    assert e.done
    assert e.evidence.stop
    assert pose(model, query).model.is_right(query, e.answer)
    assert again is None or again.answer == e.answer
