import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import allocation as al

RNG = np.random.default_rng(0)
MEANS, SD, COSTS = RNG.uniform(0.1, 0.9, (3, 2, 5, 4))


@pytest.mark.parametrize(
    "query",
    [
        al.BestArm(),
        al.BestArm(0.2, lower_is_better=True),
        al.BestK(2),
        al.AllGood(0.2),
        al.AnyBelow(0.3),
        al.Ranking(),
    ],
)
@pytest.mark.parametrize("uneven", [False, True])
def test_each_row_is_as_if_solved_alone(query, uneven):
    sd, costs = (SD, COSTS) if uneven else (np.ones_like(SD), np.ones_like(SD))
    batch = al.solve(al.Gaussian(MEANS, sd), query, costs=costs)
    assert batch.gamma.shape == batch.characteristic_time.shape == (2, 5)
    assert (batch.gap <= 1e-8).all()
    assert "tied=0 rows" in repr(batch)
    for row in np.ndindex(2, 5):
        one = al.solve(al.Gaussian(MEANS[row], sd[row]), query, costs=costs[row])
        assert batch.gamma[row] == one.gamma
        assert_array_equal(batch.answer[row], one.answer)
        assert_array_equal(batch.p[row], one.p)
        assert_array_equal(batch.mu[row], np.pad(one.mu, (0, batch.mu.shape[-1] - len(one.mu))))
        assert list(batch.pitfalls[row]) == list(one.pitfalls)


@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(1), al.Ranking(), al.BeatsControl(0)])
def test_a_tie_marks_its_row_and_spares_the_rest(query):
    s = al.solve(al.Bernoulli([[0.5, 0.4, 0.3], [0.5, 0.5, 0.3], [0.1, 0.2, 0.3]]), query)
    assert s.tied.tolist() == np.isnan(s.gamma).tolist() == [False, True, False]
    assert np.isnan([*s.p[1], *s.mu[1], s.gap[1]]).all()
    assert s.gamma[2] == al.solve(al.Bernoulli([0.1, 0.2, 0.3]), query).gamma


def test_a_batch_of_many_chunks_keeps_each_rows_noise():
    gaps, sd = RNG.uniform(0.1, 1, (60_000, 1)), RNG.uniform(0.5, 2, (60_000, 2))
    s = al.solve(al.Gaussian(gaps * [1, 0], sd))
    assert_allclose(s.gamma, (gaps[:, 0] / sd.sum(axis=1)) ** 2 / 2, rtol=1e-9)


def test_an_error_names_its_row():
    with pytest.raises(ValueError, match="in row 1: answer is wrong"):
        al.solve(al.Gaussian([[1, 0], [0, 1]]), al.BestArm(answer=0))
