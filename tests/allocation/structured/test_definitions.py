"""The models against their definitions, through cvxpy, a general optimiser or a closed form."""

import itertools
import math

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, rel_entr, softmax

import allocation as al
from experiments.benchmarks.structured_speed import features, linear_cvxpy
from experiments.references.structured_examples import two_states

RNG = np.random.default_rng


def solved(objective, constraints):
    return cp.Problem(objective, constraints).solve(solver=cp.CLARABEL)


@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(2), al.Threshold(0.2)], ids=str)
def test_linear_with_other_items(query):
    arms, items, theta = (RNG(1).normal(size=shape) for shape in [(6, 3), (4, 3), 3])
    items, sd = items[::-1] + 0.5, np.linspace(0.5, 2, 6)
    means = items @ theta
    order = np.argsort(-means)
    if isinstance(query, al.Threshold):
        contrasts = items / (means - 0.2)[:, None]
    else:
        k = getattr(query, "k", 1)
        pairs = itertools.product(order[:k], order[k:])
        contrasts = [(items[i] - items[j]) / (means[i] - means[j]) for i, j in pairs]
    p, worst = cp.Variable(6, nonneg=True), cp.Variable()
    design = arms.T @ cp.diag(p / sd**2) @ arms
    rules = [cp.sum(p) == 1, *(2 * cp.matrix_frac(y, design) <= worst for y in contrasts)]
    s = al.solve(al.Linear(arms, theta, sd, items=items), query)
    assert s.characteristic_time == pytest.approx(solved(cp.Minimize(worst), rules), rel=1e-5)


def test_linear_with_many_arms_of_which_few_are_used():
    arms, theta = features(300, 4)
    s = al.solve(al.Linear(arms, theta))
    assert s.gamma == pytest.approx(linear_cvxpy(arms, theta, shared=True), rel=1e-5)
    assert np.count_nonzero(s.p) < 150
    assert len(s.pitfalls) == len(s.mu) == 299


def test_a_singular_design_is_certified_and_checked():
    model = al.Linear([[1, 0], [0.9, 0.3], [0, 1]], [1, 0], items=[[1, 0], [0, 0]])
    s, exact = al.solve(model), al.check(model, None, [1, 0, 0])
    assert s.gamma == pytest.approx(0.5, rel=1e-8)
    assert_allclose(s.p, [1, 0, 0], atol=1e-8)
    assert exact.efficiency == pytest.approx(1)
    assert exact.dual_feasibility < 1e-6
    assert al.check(model, None, [0, 1, 0]).gamma == 0


@pytest.mark.parametrize("chosen", [False, True])
def test_best_on_average(chosen):
    means, frequencies = RNG(2).normal(size=(3, 4)), np.array([0.5, 0.3, 0.2])
    averages = frequencies @ means
    best, p, worst = averages.argmax(), cp.Variable((3, 4), nonneg=True), cp.Variable()
    variances = frequencies**2 @ cp.inv_pos(p)
    rules = [cp.sum(p) == 1 if chosen else cp.sum(p, axis=1) == frequencies]
    for j in np.flatnonzero(np.arange(4) != best):
        rules.append(
            2 * (variances[best] + variances[j]) <= worst * (averages[best] - averages[j]) ** 2
        )
    s = al.solve(al.Contextual(al.Gaussian(means), frequencies, chosen=chosen), al.BestOnAverage())
    assert s.characteristic_time == pytest.approx(solved(cp.Minimize(worst), rules), rel=1e-5)


@pytest.mark.parametrize("tie", [0, 0.6])
def test_bradley_terry_and_rao_kupper(tie):
    scores, pairs = np.array([1, 0.3, 0.5, -1]), np.array([[0, 1], [2, 1], [0, 2], [2, 3]])
    p = np.array([0.4, 0.1, 0.3, 0.2])

    def chances(scores, tie):
        leads = scores[pairs[:, 0]] - scores[pairs[:, 1]]
        won, lost = expit(leads - tie), expit(-leads - tie)
        return np.array([won, lost, (1 - won - lost) * (tie > 0)])

    def rate(rival):
        def divergence(x):
            other = np.where(np.arange(4) == rival, x[0], x[:4])
            return p @ rel_entr(chances(scores, tie), chances(other, tie * math.exp(x[4]))).sum(0)

        return minimize(divergence, np.zeros(5), tol=1e-9).fun

    at = al.pitfalls(al.BradleyTerry(scores, tie, pairs=pairs)).evaluate(p)
    assert_allclose(at.values, [rate(rival) for rival in (1, 2, 3)], rtol=1e-7)


def test_duels_that_do_not_link_a_rival_say_nothing_about_it():
    at = al.pitfalls(al.BradleyTerry([1, 0, -1])).evaluate([1, 0, 0])
    assert at.values[0] > 0 == at.values[1]


def test_condorcet_ties_carry_no_evidence():
    wins = np.array([[0, 0.7, 1], [0.3, 0, 0.6], [0, 0.4, 0]])
    full, tied = al.solve(al.Condorcet(wins)), al.solve(al.Condorcet(wins / 4))
    assert full.characteristic_time == pytest.approx(
        1 / rel_entr([0.7, 0.3], 0.5).sum() + 1 / math.log(2)
    )
    assert 4 * tied.gamma == pytest.approx(full.gamma)


def test_condorcet_among_many_items_with_costs():
    scores, costs = np.linspace(1, -1, 120), RNG(0).uniform(1, 9, 7140)
    model = al.Condorcet(expit(scores[:, None] - scores))
    prices = np.full((120, 120), np.inf)
    prices[*model.pairs.T] = costs / rel_entr(model.chances[:, :2], 0.5).sum(axis=1)
    time = al.solve(model, costs=costs).characteristic_time
    assert time == pytest.approx(prices.min(axis=0)[1:].sum(), rel=1e-7)


def nearest_laws(laws, p, grid, rules):
    """The least weighted divergence to laws on a grid under which arm 1 overtakes arm 0."""
    grid = np.unique(np.concatenate([grid, *(values for values, _ in laws)]))
    others, total = cp.Variable((2, len(grid)), nonneg=True), 0
    for arm, (values, weights) in enumerate(laws):
        total += p[arm] * cp.sum(cp.rel_entr(weights, others[arm, np.searchsorted(grid, values)]))
    common = [cp.sum(others, axis=1) == 1, others[1] @ grid >= others[0] @ grid]
    return solved(cp.Minimize(total), common + rules(others, grid))


@pytest.mark.parametrize("bounds", [(-1, 4), (-20, 30)])
@pytest.mark.parametrize("p", [[0.5, 0.5], [0.95, 0.05]])
def test_bounded_samples(bounds, p):
    model = al.Bounded.from_samples([[0, 1, 3, 3, 4], [-1, 0.5, 0.5, 2]], bounds)
    expected = nearest_laws(model.laws, p, bounds, lambda *_: [])
    assert al.pitfalls(model).rate(p) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("epsilon", "bound"), [(1, 7.5), (1, 20), (0.5, 6)])
def test_heavy_tailed_samples(epsilon, bound):
    model = al.HeavyTailed([[0, 1, 3, 3, 4], [-3, -1, 0.5, 0.5, 2]], epsilon, bound)
    grid, p = np.sinh(np.linspace(-5, 5, 801)), [0.6, 0.4]
    expected = nearest_laws(
        model.laws, p, grid, lambda q, x: [q @ abs(x) ** (1 + epsilon) <= bound]
    )
    assert al.pitfalls(model).rate(p) == pytest.approx(expected, rel=1e-4)


def test_queues_against_a_threshold():
    def divergence(
        service,
    ):  # to a load of 0.8, from the rates 1 and 2, which are busy half the time
        arrival = 0.8 * service
        return (rel_entr(1, arrival) - 1 + arrival) + (rel_entr(2, service) - 2 + service) / 2

    s = al.solve(al.Queues([1], [2]), al.Threshold(0.8))
    assert s.gamma == pytest.approx(minimize_scalar(divergence, bounds=(0.1, 9)).fun, rel=1e-7)
    assert s.answer == [0]


def stationary(chain):
    return np.linalg.solve((np.eye(len(chain)) - chain + 1).T, np.ones(len(chain)))


STICKY = [
    [[0.5, 0.3, 0.2], [0.3, 0.3, 0.4], [0.1, 0.3, 0.6]],
    [[0.93, 0.05, 0.02], [0.6, 0.3, 0.1], [0.8, 0.15, 0.05]],
]


@pytest.mark.parametrize(
    ("chains", "rewards"),
    [([two_states(0.6, 0.2), two_states(0.1, 0.3)], [0, 1]), (STICKY, [0, 0.9, 1])],
)
def test_chains_against_a_search_from_many_starts(chains, rewards):
    chains, p = np.array(chains), np.array([0.8, 0.2])
    weights = p[:, None, None] * np.array([stationary(chain) for chain in chains])[:, :, None]

    def others(x):
        return softmax(x.reshape(chains.shape), axis=2)

    def lead(x):
        return np.diff([stationary(chain) @ rewards for chain in others(x)])

    found = [
        minimize(
            lambda x: (weights * rel_entr(chains, others(x))).sum(),
            start,
            constraints={"type": "eq", "fun": lead},
            tol=1e-11,
        )
        for start in 1.5 * RNG(0).normal(size=(8, chains.size))
    ]
    s = al.solve(al.MarkovChains(chains, rewards))
    assert s.pitfalls.rate(p) == pytest.approx(min(r.fun for r in found if r.success), rel=1e-6)
    assert ("local search" in s.note) == (len(rewards) > 2)


def test_a_rival_must_pass_every_arm_to_change_the_code():
    p, at = [1, 1, 1, 0], al.pitfalls(al.MagicArm([1, 0.9, 0], [0, 1, 2], 0.5))
    assert at.evaluate(p).values[1] == pytest.approx(3 * np.var([1, 0.9, 0]) / 2 / 0.5**2)


def test_a_hypothesis_that_one_outcome_refutes():
    model = al.Hypotheses(al.Bernoulli([[0.5, 0.5], [0.5, 0], [0.8, 0.5]]), 0)
    s = al.solve(model)
    assert s.gamma == pytest.approx(rel_entr(0.5, [0.8, 0.2]).sum())
    assert al.check(model, None, s.p).efficiency == pytest.approx(1)
    assert al.check(model, None, [1, 0]).gamma == 0


def test_polyhedra_of_counts():
    means, p = np.array([2, 0, 1.5]), np.array([0.5, 0.2, 0.3])
    matrix, bounds = np.array([[1, -2, 0], [0, 1, 1], [1, 0, -1]]), np.array([0, 1.5, 0.2])
    other = cp.Variable(3, nonneg=True)
    expected = solved(cp.Minimize(p @ cp.kl_div(means, other)), [matrix @ other <= bounds])
    query = al.Polyhedra([(matrix, bounds), ([1, 0, 0], -1)])  # no count has a mean below 0
    pitfalls = al.pitfalls(al.Poisson(means), query)
    assert_allclose(pitfalls.evaluate(p).values, [expected], rtol=1e-6)


@pytest.mark.parametrize("navigate", [False, True])
def test_mdp(navigate):
    moves, rewards, discount = RNG(3).dirichlet(np.ones(3), (3, 2)), RNG(4).random((3, 2)), 0.6
    values = np.zeros(3)
    for _ in range(200):
        values = (q := rewards + discount * moves @ values).max(axis=1)
    gaps = values[:, None] - q
    on, least = gaps == 0, gaps[gaps > 0].min() * (1 - discount)
    variances = moves @ values**2 - (moves @ values) ** 2
    spans = abs(values - (moves @ values)[:, :, None]).max(axis=2)
    t1 = 2 / gaps[~on] ** 2
    t2 = np.maximum(16 * variances[~on] / gaps[~on] ** 2, 6 * (spans[~on] / gaps[~on]) ** (4 / 3))
    t4 = max(16 * variances[on].max() / least**2, 6 * (spans[on].max() / least) ** (4 / 3))
    shared = 2 / least**2 + min(27 / least**2 / (1 - discount), t4)

    p = cp.Variable((3, 2), nonneg=True)
    time = cp.max(cp.multiply((t1 + t2) / shared, cp.inv_pos(p[~on]))) + cp.max(cp.inv_pos(p[on]))
    rules = [cp.sum(p) == 1]
    if navigate:
        rules += [cp.sum(p[t]) == cp.sum(cp.multiply(p, moves[:, :, t])) for t in range(3)]
    s = al.solve(al.MDP(moves, rewards, discount, navigate=navigate))
    assert s.characteristic_time == pytest.approx(
        shared * solved(cp.Minimize(time), rules), rel=1e-5
    )
    assert s.answer == q.argmax(axis=1).tolist()
    assert "lower bound" in s.note
