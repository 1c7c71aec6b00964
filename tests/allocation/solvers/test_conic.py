"""The conic model against the default solver, against closed forms, and where it must refuse."""

import math
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import allocation as al
from allocation.arms.pitfalls import ArmPitfalls
from allocation.solvers import conic

FAMILIES = {
    "gaussian": lambda rng, k: al.Gaussian(rng.normal(size=k), rng.lognormal(0, 0.7, k)),
    "unknown-sd": lambda rng, k: al.GaussianUnknownSd(rng.normal(size=k), rng.lognormal(0, 0.7, k)),
    "bernoulli": lambda rng, k: al.Bernoulli(rng.uniform(size=k)),
    "conversions": lambda rng, k: al.Bernoulli(rng.normal(0.05, 0.002, k)),
    "poisson": lambda rng, k: al.Poisson(rng.lognormal(size=k)),
    "exponential": lambda rng, k: al.Exponential(rng.lognormal(size=k)),
}
QUERIES = {
    "best-arm": lambda k, epsilon, at, **order: al.BestArm(**order),
    "good-arm": lambda k, epsilon, at, **order: al.BestArm(epsilon, **order),
    "best-k": lambda k, epsilon, at, **order: al.BestK(k, **order),
    "good-k": lambda k, epsilon, at, **order: al.BestK(k, epsilon, **order),
    "subset": lambda k, epsilon, at, **order: al.Subset(k, **order),
    "all-good": lambda k, epsilon, at, **order: al.AllGood(epsilon, **order),
    "threshold": lambda k, epsilon, at, **order: al.Threshold(at, **order),
    "closest": lambda k, epsilon, at, **order: al.Closest(at),
    "any-below": lambda k, epsilon, at, **order: al.AnyBelow(at),
    "ranking": lambda k, epsilon, at, **order: al.Ranking(**order),
    "beats-control": lambda k, epsilon, at, **order: al.BeatsControl(k, **order),
}
OBJECTIVES = ["fixed-confidence", "static-budget"]
NOT_CONVEX = {
    "unknown-sd": set(QUERIES) - {"threshold", "any-below"},
    "exponential": {"good-arm", "good-k", "all-good", "closest"},
}
CASES = [
    (family, query, objective)
    for family in FAMILIES
    for query in QUERIES
    for objective in OBJECTIVES
    if objective == "static-budget" or query not in NOT_CONVEX.get(family, ())
]


def random_instance(seed, family, query, arms):
    """A model, a query, and sometimes costs or a minimum share."""
    rng = np.random.default_rng(seed)
    model, options = FAMILIES[family](rng, arms), {}
    lowest, spread = model.means.min(), np.ptp(model.means)
    question = QUERIES[query](
        k=int(rng.integers(1, arms)),
        epsilon=spread * rng.uniform(0.02, 0.5),
        at=lowest + spread * rng.uniform(),
        lower_is_better=bool(rng.integers(2)),
    )
    if rng.integers(2):
        options["costs"] = rng.lognormal(size=arms)
    if rng.integers(2):
        options["min_share"] = rng.uniform() / arms
    return model, question, options


def assert_agree(model, query, tol=1e-6, **options):
    """Each method's rate is within the other's certificate, and the conic one is tight."""
    default = al.solve(model, query, **options)
    crossed = al.solve(model, query, method="cvxpy", tol=tol, **options)
    assert crossed.gamma == pytest.approx(default.gamma, rel=tol, abs=0)
    assert crossed.gamma <= default.upper * (1 + 1e-10)
    assert default.gamma <= crossed.upper * (1 + 1e-10)
    assert crossed.p.sum() == pytest.approx(1)
    assert crossed.p.min() >= options.get("min_share", 0)
    assert len(crossed.mu) == len(crossed.pitfalls)
    return default, crossed


@pytest.mark.parametrize(("family", "query", "objective"), CASES)
def test_agrees_with_the_default_method(family, query, objective):
    seed = CASES.index((family, query, objective))
    model, question, options = random_instance(seed, family, query, arms=2 + seed % 7)
    # An epsilon can press a mean against the edge of its range, where shares all but vanish.
    tol = 1e-5 if query == "good-arm" else 1e-6
    assert_agree(model, question, tol, objective=objective, **options)


@pytest.mark.parametrize("query", QUERIES)
def test_agrees_on_thirty_close_rates(query):
    model, question, options = random_instance(0, "conversions", query, arms=30)
    assert_agree(model, question, **options)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("model", "query"),
    [
        (al.Bernoulli([0.052, 0.05, 0.048]), al.BestArm()),
        (al.Bernoulli([0.3 + 1e-9, 0.3, 0.1]), al.BestArm()),
        (al.Bernoulli([3e-9, 2e-9, 1e-9, 0]), al.BestArm()),
        (al.Bernoulli([1 - 1e-9, 1 - 2e-9, 0.5]), al.Ranking()),
        (al.Bernoulli([1, 0.7, 0]), al.BestArm()),
        (al.Bernoulli([1, 0.7, 0]), al.AllGood(0.4)),
        (al.Bernoulli([1, 0.7, 0]), al.Closest(0.3)),
        (al.Bernoulli([1, 0.7, 0]), al.Threshold(0.5)),
        (al.Bernoulli([1, 0]), al.BestArm()),
        (al.Poisson([5, 0.5, 0]), al.BestArm(lower_is_better=True)),
        (al.Poisson([1e9 + 1e4, 1e9, 9e8]), al.Subset(2)),
        (al.Exponential([1e-12, 2e-12, 2.000001e-12]), al.Ranking()),
        (al.Exponential([1, 2, 5]), al.AnyBelow(0.5)),
        (al.GaussianUnknownSd([1, 2, 5], [3, 1, 2]), al.AnyBelow(0.5)),
        (al.Gaussian([1e12, 9e11, 0], 1e11), al.BestArm()),
        (al.Gaussian([-0.6, -0.8, -1.2, 0.1], [1e3, 2e-3, 1e2, 2e-2]), al.Closest(0.2)),
        (al.Gaussian([1, 0, 0, 0, 0]), al.BestArm()),
    ],
)
def test_agrees_at_edges_and_extreme_scales(model, query, objective):
    assert_agree(model, query, objective=objective)


def test_agrees_on_the_allocation_and_the_dual_weights():
    default, crossed = assert_agree(al.Bernoulli([0.5, 0.45, 0.43, 0.4]), al.BestArm())
    assert crossed.p == pytest.approx(default.p, abs=1e-4)
    assert crossed.mu == pytest.approx(default.mu, abs=1e-3)
    assert list(crossed.pitfalls) == list(default.pitfalls)


def test_finds_the_easiest_of_several_right_answers():
    model = al.Gaussian([1, 0.99, 0.9, 0.9], [3, 0.1, 3, 3])
    default, crossed = assert_agree(model, al.BestArm(0.6))
    assert crossed.answer == default.answer == 1


def test_two_gaussian_arms_match_the_closed_form():
    sd, costs = np.array([1.0, 3.0]), np.array([4.0, 1.0])
    solution = al.solve(al.Gaussian([2, 0], sd), costs=costs, method="cvxpy")
    assert solution.gamma == pytest.approx(2 / (sd @ np.sqrt(costs)) ** 2, rel=1e-8)
    assert solution.p == pytest.approx([1 / 7, 6 / 7], abs=1e-4)


def test_the_largest_min_share_leaves_equal_shares():
    _, crossed = assert_agree(al.Poisson([4, 3, 2, 1]), al.BestArm(), min_share=0.25)
    assert crossed.p == pytest.approx(0.25)


def test_no_pitfalls_give_an_infinite_rate():
    solution = al.solve(al.Bernoulli([0.2, 0.6]), al.Threshold(2.0), method="cvxpy")
    assert (solution.gamma, solution.gap, len(solution.pitfalls)) == (math.inf, 0, 0)


def test_a_batch_agrees_row_by_row():
    model = al.Bernoulli(np.random.default_rng(0).uniform(size=(10, 3)))
    assert al.solve(model, method="cvxpy").gamma == pytest.approx(al.solve(model).gamma, rel=1e-6)


def test_catches_a_fault_in_the_inner_minimum(monkeypatch):
    evaluate = ArmPitfalls.evaluate
    monkeypatch.setattr(ArmPitfalls, "evaluate", lambda self, p: evaluate(self, p * [1.01, 1, 1]))
    with pytest.raises(al.ConvergenceError):
        al.solve(al.Poisson([4, 3, 2.5]), method="cvxpy")


def test_a_solve_that_stops_early_raises(monkeypatch):
    monkeypatch.setitem(conic.CLARABEL, "max_iter", 1)
    with pytest.raises(al.ConvergenceError):
        al.solve(al.Bernoulli([0.5, 0.45, 0.43, 0.4]), method="cvxpy")


def test_a_solver_failure_raises(monkeypatch):
    def fail(*args, **options):
        raise cp.SolverError

    monkeypatch.setattr(cp.Problem, "solve", fail)
    with pytest.raises(al.ConvergenceError, match="Clarabel could not"):
        al.solve(al.Gaussian([1, 0]), method="cvxpy")


def test_divergences_that_underflow_raise():
    with pytest.raises(al.ConvergenceError, match="floating point"):
        al.solve(al.Gaussian([1e-200, 0]), method="cvxpy")


@pytest.mark.parametrize(
    ("family", "query"),
    [(family, query) for family, queries in NOT_CONVEX.items() for query in sorted(queries)],
)
def test_refuses_what_is_not_convex(family, query):
    model, question, _ = random_instance(0, family, query, arms=5)
    cause = {"unknown-sd": "unknown variances", "exponential": "convex only in the rate"}[family]
    with pytest.raises(ValueError, match=cause):
        al.solve(model, question, method="cvxpy")


def test_refuses_pitfalls_of_other_models():
    with pytest.raises(ValueError, match="independent arms only"):
        conic.solve(object(), np.ones(2), 0.0)


@pytest.mark.parametrize(
    ("arms", "query"), [(1002, al.BestArm()), (20_000, al.BestK(10_000)), (400, al.Subset(75))]
)
def test_refuses_large_problems(arms, query):
    with pytest.raises(ValueError, match="at most 1,000 pitfalls and 5,000 terms"):
        al.solve(al.Gaussian(np.arange(arms)), query, method="cvxpy")


def test_importing_the_package_does_not_load_cvxpy():
    code = "import sys, allocation; sys.exit('cvxpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(al.__file__).parents[1])
