"""The public intervals, against SciPy's."""

import pytest
from scipy import stats

import dynamics


def test_the_intervals_are_clopper_and_pearsons_and_students():
    exact = stats.binomtest(3, 20).proportion_ci()
    assert dynamics.proportion(3, 20) == pytest.approx((0.15, *exact))
    student = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert dynamics.average([1, 2, 6]) == pytest.approx((3, *student))


def test_what_has_no_interval_is_refused():
    for events, trials in (3, 2), (-1, 2), (0, 0):
        with pytest.raises(ValueError, match="events must be"):
            dynamics.proportion(events, trials)
    for values in [], 1, [[1, 2]]:
        with pytest.raises(ValueError, match="values must be"):
            dynamics.average(values)
