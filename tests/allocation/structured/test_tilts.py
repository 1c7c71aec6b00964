"""Bounded arms and queues stop by the rule of one-parameter families."""

import math

import numpy as np
import pytest
from scipy import stats

import allocation as al
from allocation.families.laws import log_ratio
from allocation.structured import BoundedObservations, QueueObservations
from allocation.structured.queues import LoadTilts

QUERIES = [al.BestArm(), al.BestArm(0.05), al.Subset(2), al.Threshold(0.42), al.AllGood(0.15)]


@pytest.mark.parametrize("query", QUERIES, ids=repr)
def test_outcomes_of_0_and_1_stop_as_bernoulli_arms_do(query):
    wins, counts = np.array([330, 240, 60, 5]), np.array([600, 500, 200, 50])
    seen = BoundedObservations(4, (0, 1), query)
    for arm in range(4):
        seen.add_totals(arm, [1, 0], [wins[arm], counts[arm] - wins[arm]])
    plain = al.evidence(al.Bernoulli(wins / counts), query, counts, 0.1)
    assert seen.evidence(0.1).margin == pytest.approx(plain.margin, abs=0.01)


def test_the_bounded_e_value_has_a_mean_of_at_most_1():
    """Summed over all the samples of 12 from a law on three values, whose mean is the threshold."""
    values, chances, query, total = [1, 2, 5], [0.3, 0.45, 0.25], al.Threshold(2.45), 0.0
    for counts in [(a, b, 12 - a - b) for a in range(13) for b in range(13 - a)]:
        seen = BoundedObservations(1, (1, 5), query)
        seen.add_totals(0, values, counts)
        if (found := seen.evidence(0.1)).answer:  # the statement that the mean is not above
            e_value = math.exp(found.margin) * query.statements(1) / 0.1
            total += stats.multinomial.pmf(counts, 12, chances) * e_value
    assert 0.4 < total <= 1


@pytest.mark.parametrize("tilt", [-0.6, 0.6])
def test_a_queues_ratio_has_a_mean_of_1_and_only_falls_if_the_rate_is_unsure(tilt):
    model, rng, runs = al.Queues([1.5], [3]), np.random.default_rng(0), 20_000
    arrivals, departures, busy = np.array([model.draw(0, rng) for _ in range(runs)]).T
    sure, unsure = (
        LoadTilts(arrivals - departures, busy, np.full(runs, slow), np.full(runs, fast))
        for slow, fast in [(3, 3), (2, 4)]
    )
    exact, lower = (
        np.array([log_ratio(law, run, 0.0, 0.5, tilt) for run in range(runs)])
        for law in (sure, unsure)
    )
    assert np.exp(exact).mean() == pytest.approx(1, abs=0.015)
    assert (lower <= exact).all()


def test_long_watched_queues_pay_little_more_than_gaussian_arms():
    """Mixing over both rates of each queue took 30 nats here."""
    model, seen = al.Queues([2, 2.1], [5, 5]), QueueObservations(2)
    seen.counts[:] = 9 * 2 / al.solve(model).gamma // 3
    seen.totals[:] = seen.counts * np.array([model.arrival, model.arrival, model.means])
    paid = al.pitfalls(model).rate(seen.counts) - seen.evidence(0.1).margin
    assert math.log(10) < paid < 8
