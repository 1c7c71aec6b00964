"""What a rule sees, which is updated piece by piece, against pitfalls that are built afresh."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import allocation as al
import dynamics
from tests.strategies import QUERIES, problems


@pytest.mark.parametrize("kind", QUERIES)
@settings(max_examples=4)
@given(data=st.data())
def test_values_and_selections_match_the_solvers_at_every_step(kind, data):
    model, query, _ = data.draw(problems(al.Exponential, kind))

    def rule(state, rng):
        fresh = al.pitfalls(al.Exponential(state.means), query).evaluate(state.counts)
        values = state.values
        assert np.sort(values[values < np.inf]) == pytest.approx(np.sort(fresh.values), rel=1e-6)
        if len(fresh.values):
            h = fresh.selection[fresh.values.argmin()]
            assert state.selection(values.argmin()) == pytest.approx(h, abs=1e-6)
        return rng.integers(model.actions)

    result = dynamics.simulate(
        model, query, rule, budget=80, runs=1, seed=data.draw(st.integers(0, 99))
    )
    assert result.counts.sum() == 80


def test_at_a_tie_the_selection_is_its_limit():
    seen = []

    def rule(state, rng):
        seen.append(state.selection(0))
        return 0

    for means in [1.0, 1.0], [1 + 1e-7, 1.0]:
        dynamics.Experiment(al.Exponential, 2, rule=rule, counts=[30, 10], means=means).ask()
    assert seen[0] == pytest.approx([0.25, 0.75])
    assert seen[1] == pytest.approx(seen[0], abs=1e-6)
