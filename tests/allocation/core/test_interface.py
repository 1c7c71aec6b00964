"""A model whose actions are not its arms, with dense Hessians, goes through the same solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import allocation as al


class LinearPitfalls(al.Pitfalls):
    """C_x = (y·θ)² / 2 yᵀV⁻¹y, for y the best arm less a rival, and V = Σ p_i a_i a_iᵀ."""

    def __init__(self, arms, theta):
        self.arms, self.actions, self.answer = arms, len(arms), int((arms @ theta).argmax())
        self.y = np.delete(arms[self.answer] - arms, self.answer, axis=0)
        self.gaps = self.y @ theta

    def __len__(self):
        return len(self.y)

    def describe(self, x, names=None):
        return f"rival {x} wins"

    def evaluate(self, p):
        inverse = np.linalg.inv(self.arms.T * p @ self.arms)
        cross, variance = self.y @ inverse @ self.arms.T, ((self.y @ inverse) * self.y).sum(axis=1)
        values = self.gaps**2 / (2 * variance)
        gradients = (values / variance)[:, None] * cross**2

        def hessian(mu):
            outer = gradients.T * (mu / values) @ gradients
            inner = cross.T * (mu * values / variance) @ cross
            return 2 * (outer - inner * (self.arms @ inverse @ self.arms.T))

        return al.DenseEvaluation(np.array(p), values, gradients, hessian)


class Linear(al.Model):
    def __init__(self, arms, theta):
        self.arms, self.theta = np.array(arms, float), np.array(theta, float)

    @property
    def actions(self):
        return len(self.arms)

    def pitfalls(self, query, objective):
        yield LinearPitfalls(self.arms, self.theta)


@pytest.mark.parametrize(
    ("arms", "theta", "gamma"),
    [
        ([[1, 0], [0, 1], [0.995004, 0.099833]], [1, 0], 0.00113567),
        (
            [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.7, 0.7, 0], [0.5, -0.5, 0.6]],
            [1, 0.3, 0.2],
            0.004001196,
        ),
    ],
)
def test_reference_optima(arms, theta, gamma):
    s = al.solve(Linear(arms, theta))
    assert s.gamma == pytest.approx(gamma, rel=1e-6)
    assert al.check(Linear(arms, theta), None, s.p).stationarity < 1e-7


def test_identity_features_are_independent_arms():
    means, options = [1, 0.8, 0.5, -2], {"costs": [1, 2, 3, 1], "min_share": 0.1}
    dense, sparse = (al.solve(m, **options) for m in (Linear(np.eye(4), means), al.Gaussian(means)))
    assert dense.gamma == pytest.approx(sparse.gamma, rel=1e-8)
    assert_allclose(dense.p, sparse.p, atol=1e-7)
