"""The solver's fallbacks work a sparse evaluation from Python, and must not factor it there."""

import cProfile
import pstats

import numpy as np
from numpy.testing import assert_allclose

import allocation as al


def test_newtons_equations_are_solved_in_compiled_code():
    at = al.pitfalls(al.Gaussian(np.linspace(1, 0, 12)), al.AllGood(0.3)).evaluate(np.ones(12))
    weights, right = np.ones(len(at.values)), np.arange(12.0)

    def solve():
        return at.factorise(weights, weights, np.ones(12)).backsolve(right)

    matrix = at.gradients.T @ at.gradients - at.hessian(weights) + np.eye(12)
    assert_allclose(matrix @ solve(), right, atol=1e-9)
    with cProfile.Profile() as profile:
        solve()
    assert not [name for file, _, name in pstats.Stats(profile).stats if name == "_forward"]
