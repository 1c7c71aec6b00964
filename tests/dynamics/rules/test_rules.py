import numpy as np
import pytest
from scipy import optimize, stats

import allocation as al
import dynamics
from dynamics.rules.tracking import maximin

FIRST, SECOND = al.Bernoulli([0.5, 0.45, 0.43, 0.4]), al.Bernoulli([0.3, 0.21, 0.2, 0.19, 0.18])
EASY = al.Bernoulli([0.7, 0.5, 0.4, 0.2])


@pytest.mark.parametrize(
    ("model", "rule", "published"),
    [
        (FIRST, "track-and-stop", 4052),
        (SECOND, "track-and-stop", 1406),
        (FIRST, "lucb", 8437),
        (SECOND, "lucb", 2716),
        (FIRST, "kkt-ids", 4052),
        (SECOND, "kkt-ids", 1406),
    ],
)
def test_garivier_and_kaufmanns_table(model, rule, published):
    result = dynamics.simulate(model, rule=rule, delta=0.1, threshold="heuristic", runs=600)
    assert result.samples.low < 1.04 * published
    assert result.samples.high > 0.96 * published


@pytest.mark.parametrize(
    "rule",
    [
        "kkt-ids",
        "pps-ids",
        "ts-ids",
        "ts-kkt-ids",
        "oracle",
        "d-tracking",
        "c-tracking",
        "frank-wolfe",
    ],
)
def test_optimal_rules_approach_the_optimum(rule):
    counts = dynamics.simulate(EASY, rule=rule, budget=40_000, runs=4).counts
    assert counts.mean(0) / 40_000 == pytest.approx(al.solve(EASY).p, abs=0.02)


@pytest.mark.parametrize(
    ("rule", "beta"),
    [("kkt-0.8", 0.8), ("pps-.3", 0.3), ("ttts", 0.5), ("t3c", 0.5), ("eb-tci", 0.5)],
)
def test_top_two_rules_give_the_leader_beta_and_level_the_rest(rule, beta):
    counts = dynamics.simulate(EASY, rule=rule, budget=40_000, runs=4).counts.mean(0)
    values = al.pitfalls(EASY).evaluate(counts).values
    assert counts[0] / 40_000 == pytest.approx(beta, abs=0.01)
    assert values.min() > 0.75 * values.max()


def test_greedy_selection_stalls_where_its_flow_does():
    model = al.Gaussian([1] + [0] * 9)
    counts = dynamics.simulate(model, rule="kkt-greedy", budget=200_000, runs=2).counts.mean(0)
    stall = dynamics.flow(model, kind="greedy").rest.efficiency
    assert al.check(model, None, counts).efficiency == pytest.approx(stall, abs=0.04)


def test_tracking_solves_other_queries_inside_the_loop():
    query = al.Subset(2)
    counts = dynamics.simulate(EASY, query, "track-and-stop", budget=8000, runs=2).counts.mean(0)
    assert al.check(EASY, query, counts).efficiency > 0.93


def test_uniform_takes_turns():
    counts = dynamics.simulate(EASY, rule="uniform", budget=42, runs=1).counts
    assert counts.tolist() == [[11, 11, 10, 10]]


def test_thompson_leaves_the_rivals_with_logarithmic_counts():
    short, long = (
        dynamics.simulate(EASY, rule="thompson", budget=n, runs=20).counts[:, 1:].sum(1).mean()
        for n in (1000, 30_000)
    )
    assert short < long < 3 * short


@pytest.mark.parametrize("tau", [0.3, 0.1])
def test_murphy_is_optimal_on_both_sides(tau):
    query = al.AnyBelow(tau)
    counts = dynamics.simulate(EASY, query, "murphy", budget=20_000, runs=4).counts.mean(0)
    assert al.check(EASY, query, counts).efficiency > 0.85


def test_apt_samples_inversely_as_the_squared_gap():
    counts = dynamics.simulate(EASY, al.Threshold(0.57), "apt", budget=200_000, runs=4).counts
    shares = (EASY.means - 0.57) ** -2
    assert counts.mean(0) / 200_000 == pytest.approx(shares / shares.sum(), abs=0.02)


@pytest.mark.parametrize(
    ("rule", "counts"),
    [("successive-rejects", [158, 210, 316, 316]), ("sequential-halving", [125, 125, 375, 375])],
)
def test_elimination_follows_its_schedule(rule, counts):
    result = dynamics.simulate(EASY, rule=rule, budget=1000, runs=50)
    assert (np.sort(result.counts) == counts).all()
    assert result.correct.all()


def test_elimination_answers_with_a_survivor():
    result = dynamics.simulate(FIRST, rule="sequential-halving", budget=8, runs=2000)
    dropped_the_best = result.counts[:, 0] == 1
    assert dropped_the_best.any()
    assert not result.correct[dropped_the_best].any()


@pytest.mark.parametrize("rule", ["ts-ids", "pps-ids"])
def test_posterior_detection_draws_pitfalls_by_their_probability(rule):
    """Sample means this close to the truth are rare, so hold them still with a single batch."""
    start = {"counts": [10**7, 10**7, 10**7], "means": [0.5, 0.5 - 4e-4, 0.5 - 5e-4]}
    arms = dynamics.Experiment(al.Bernoulli, 3, rule=rule, seed=0, **start).ask(8000)
    chances = stats.norm.sf(np.array([4e-4, 5e-4]) / np.sqrt(0.5 / 10**7))
    assert arms.count(1) / (8000 - arms.count(0)) == pytest.approx(
        chances[0] / chances.sum(), abs=0.04
    )


@pytest.mark.parametrize("rule", ["kkt-ids", "ts-ids", "pps-ids", "track-and-stop", "lucb", "t3c"])
def test_rare_conversions_starve_no_arm(rule):
    result = dynamics.simulate(al.Bernoulli([1e-9, 0, 0, 0]), rule=rule, budget=2000, runs=5)
    assert result.counts.min() > 200


def test_a_subset_follows_its_weakest_arm():
    """A rival that passes only the weakest arm inside changes the answer too."""
    result = dynamics.simulate(EASY, al.Subset(2), "ts-kkt-ids", runs=200)
    assert result.stopping_times.max() < 5 * result.samples.mean


def test_a_python_rule_has_a_memory_for_each_run():
    def two_at_a_time(state, rng):
        state.memory["calls"] = state.memory.get("calls", 0) + 1
        return (state.memory["calls"] - 1) // 2 % 4

    result = dynamics.simulate(al.Exponential([4, 3, 2, 1]), rule=two_at_a_time, budget=9, runs=2)
    assert result.counts.tolist() == [[3, 3, 2, 1]] * 2
    assert result.rule == "two_at_a_time"


@pytest.mark.parametrize("arm", [4, -1, 1.5, None])
def test_a_python_rule_must_return_an_arm(arm):
    with pytest.raises(ValueError, match="the rule's arm"):
        dynamics.simulate(al.Exponential([4, 3, 2, 1]), rule=lambda state, rng: arm)


@pytest.mark.parametrize("seed", range(20))
def test_the_simplex_method_agrees_with_highs(seed):
    rng = np.random.default_rng(seed)
    gains = rng.integers(-2, 3, rng.integers(1, 7, 2)).astype(float)  # often degenerate
    height, width = gains.shape
    best = optimize.linprog(
        [0] * height + [-1],
        np.column_stack([-gains.T, np.ones(width)]),
        np.zeros(width),
        [[1] * height + [0]],
        [1],
        [(0, 1)] * height + [(None, None)],
    )
    p = np.empty(height)
    assert maximin(gains, p)
    assert (p.sum(), (p @ gains).min()) == pytest.approx((1, -best.fun))


@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(2), al.Ranking()], ids=str)
def test_lucb_goes_on_to_pass_the_default_threshold(query):
    model = al.Gaussian([1, 0.7, 0.45, 0])
    runs = dynamics.simulate(model, query, "lucb", delta=0.05, runs=30, max_samples=20_000)
    assert not runs.capped.any()
