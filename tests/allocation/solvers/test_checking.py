import numpy as np
import pytest

import allocation as al
from tests import optima


@optima.each(optima.CASES)
def test_the_optimum_has_no_residuals(case):
    model, query, options = optima.posed(case)
    c = al.check(model, query, al.solve(model, query, **options).p, **options)
    assert c.efficiency == pytest.approx(1, abs=1e-9)
    assert max(c.stationarity, c.slackness, c.dual_feasibility) < 1e-7


def test_equal_shares_against_a_closed_form():
    c = al.check(al.Gaussian([1] + [0] * 9), al.BestArm(), [7] * 10)
    assert (c.gamma, c.efficiency) == pytest.approx((1 / 40, 32 / 40))
    assert (c.stationarity, c.slackness, c.dual_feasibility) == pytest.approx((0.4, 0, 4), abs=1e-9)
    assert len(c.binding) == 9


def test_only_dual_feasibility_sees_an_arm_that_was_left_out():
    c = al.check(al.Gaussian([0, -1, -2]), al.AnyBelow(0.5), [0, 1, 0])
    assert (c.stationarity, c.slackness) == pytest.approx((0, 0))
    assert c.dual_feasibility == pytest.approx((2.5 / 1.5) ** 2 - 1)


def test_a_starved_arm_has_no_rate():
    c = al.check(al.Bernoulli([0.5, 0.4, 0]), None, [0.5, 0.5, 0])
    assert (c.gamma, c.efficiency, c.binding) == (0, 0, ["arm 2 overtakes arm 0"])


def test_the_rate_is_for_the_right_answer_that_suits_p():
    c = al.check(al.Gaussian([1, 0.99, 0.9]), al.BestArm(0.5), [0.05, 0.9, 0.05])
    assert c.answer == 1
    assert c.gamma == pytest.approx(0.49**2 / 2 / (1 / 0.05 + 1 / 0.9))


def test_residuals_allow_for_a_minimum_share():
    model, options = al.Gaussian([1, 0.9, -5]), {"min_share": 0.2, "costs": [1, 2, 3]}
    best = al.check(model, None, al.solve(model, **options).p, **options)
    assert max(best.stationarity, best.slackness, best.dual_feasibility) < 1e-7
    assert al.check(model, None, [0.3, 0.3, 0.4], **options).stationarity > 0.01


def test_the_binding_pair_is_found_in_a_grid_too_large_to_show():
    p = np.ones(1000)
    p[[3, 900]] = 1e-9
    assert al.check(al.Gaussian(-np.arange(1000)), al.BestK(100), p).binding == [
        "arm 100 overtakes arm 3"
    ]
