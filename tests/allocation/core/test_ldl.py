import numpy as np
import pytest
from numpy.testing import assert_allclose

from allocation.core.ldl import factorise


@pytest.mark.parametrize("lengths", [[2] * 80, [1, 2, 3, 9] * 10, [2] * 30 + [50, 60], [40] * 30])
def test_against_a_dense_solve(lengths):
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, *lengths])
    arms = np.concatenate([rng.permutation(60)[:length] for length in lengths])
    u, v = rng.normal(size=(2, len(arms)))
    diagonal, right = rng.uniform(0.1, 1, 60), rng.normal(size=60)
    rows = np.zeros((2, len(lengths), 60))
    rows[:, np.repeat(range(len(lengths)), lengths), arms] = u, v
    matrix = np.diag(diagonal) + rows[0].T @ rows[0] + rows[1].T @ rows[1]
    assert_allclose(
        factorise(starts, arms, u, v, diagonal).backsolve(right), np.linalg.solve(matrix, right)
    )


def test_a_pivot_that_cancels_is_won_back():
    u, flat = np.array([1e6, 1e6]), np.array([1.0, -1.0])
    factor = factorise(np.array([0, 2]), np.arange(2), u, 0 * u, np.full(2, 1e-9))
    assert_allclose(factor.backsolve(flat), 1e9 * flat)
