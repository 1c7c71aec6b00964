"""Posteriors of structured models, and the rules that need them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta, binom

import allocation as al
import dynamics
from dynamics.rules import loop
from experiments.references.structured_examples import examples

EXAMPLES = examples()
ARMS = al.Gaussian([1, 0.5, 0.4, 0], [1, 0.5, 2, 1])
PROBLEMS = {
    **{name: EXAMPLES[name] for name in EXAMPLES if name.startswith("linear")},
    **{name: EXAMPLES[name] for name in ("chosen contexts", "cost-aware", "hypotheses")},
    "feedback": (al.FeedbackGraph(ARMS, EXAMPLES["feedback graph"][0].graph), al.BestK(2)),
    "threshold": (al.FeedbackGraph(ARMS, np.eye(4)), al.Threshold(0.45)),
}
SPELLINGS = {
    "linear": lambda means: al.Linear(np.eye(len(means)), means),
    "feedback": lambda means: al.FeedbackGraph(al.Gaussian(means), np.eye(len(means))),
    "context": lambda means: al.Contextual(al.Gaussian([means]), [1.0]),
    "costs": lambda means: al.CostAware(al.Gaussian(means), lambda means: 1.0),
}


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """These runs take less time than compiling each rule."""
    monkeypatch.setattr(loop, "compiled_plan", loop.plan)


def sampled(model, query, each):
    seen, actions = model.observations(query), np.tile(np.arange(model.actions), each)
    seen.add_drawn(actions, model.draws(actions, np.random.default_rng(0)))
    return seen, seen.posterior(seen.estimate())


def draws(posterior, count):
    rng = np.random.default_rng(1)
    return [posterior.draw(rng) for _ in range(count)]


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_draw_is_in_a_pitfall_just_if_it_has_another_answer(name):
    seen, fitted = sampled(*PROBLEMS[name], 3)
    drawn = draws(fitted, 100)
    answer = next(a for a in map(fitted.answer, drawn) if a != fitted.defended)
    other = fitted.defending(answer)
    for posterior in fitted, other:
        for each in drawn:
            depths = posterior.depths(each)
            assert len(depths) == len(posterior.pitfalls)
            assert (depths.max() >= 0) == (posterior.answer(each) != posterior.defended)
    assert name == "hypotheses" or other.pitfalls.rate(seen.counts) < 1e-12


def test_linear_draws_and_bounds_are_those_of_least_squares():
    model = EXAMPLES["linear"][0]
    (seen, posterior), arms = sampled(model, None, 4), model.design.arms
    covariance = arms @ np.linalg.inv(4 * arms.T @ arms / 0.7**2) @ arms.T
    means = arms @ np.linalg.lstsq(arms, seen.sums / 4)[0]
    drawn = np.array(draws(posterior, 4000))
    assert_allclose(drawn.mean(axis=0), means, atol=0.02)
    assert_allclose(np.cov(drawn.T), covariance, atol=0.01)
    rivals, leaders = posterior.top_two()
    y = np.eye(5)[rivals] - np.eye(5)[leaders]
    widths = np.sqrt(2 * 3 * np.diag(y @ covariance @ y.T))
    assert_allclose(posterior.overlaps(seen.counts, 3.0), y @ means + widths)


def test_bounds_on_revealed_arms_count_what_is_still_to_come():
    seen, posterior = sampled(al.FeedbackGraph(ARMS, np.triu(np.ones((4, 4)))), None, 5)
    means, widths = seen.parts[0].means, ARMS.sd * np.sqrt(2 * 3 / (10 * np.arange(1, 5)))
    best = means.argmax()
    expected = np.delete(means + widths, best) - (means - widths)[best]
    assert_allclose(np.sort(posterior.overlaps(2 * seen.counts, 3.0)), np.sort(expected), atol=1e-4)


def test_hypotheses_are_drawn_by_their_likelihood():
    model = EXAMPLES["hypotheses"][0]
    seen, posterior = sampled(model, None, 8)
    odds = binom.pmf(seen.parts[0].sums, 8, model.table.means).prod(axis=1)
    assert_allclose(np.bincount(draws(posterior, 3000)) / 3000, odds / odds.sum(), atol=0.03)


def test_a_rival_is_unbeaten_as_often_as_its_duels_allow():
    seen = al.structured.CondorcetObservations(3)
    seen.add_totals([0, 0, 1], [1, 2, 2], [6, 9, 5], [4, 1, 3], 2)
    posterior = seen.posterior(seen.estimate())
    unbeaten = np.mean([posterior.depths(each)[0] >= 0 for each in draws(posterior, 3000)])
    assert unbeaten == pytest.approx(beta.cdf(0.5, 7, 5) * beta.sf(0.5, 6, 4), abs=0.025)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("rule", "share"),
    [("ts-ids", 0.25), ("kkt-0.7", 0.7), ("lucb", 0.5), ("ttts", 0.5), ("thompson", 1)],
)
def test_the_leader_gets_its_share_however_the_arms_are_spelled(spelling, rule, share):
    """Against nine equal rivals, the optimal share is 1/(1 + √9)."""
    model = SPELLINGS[spelling]([2.0] + [0.0] * 9)
    counts = dynamics.simulate(model, rule=rule, budget=600, runs=1).counts[0]
    assert counts[0] / 600 == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("name", ["linear", "contexts that arrive"])
def test_lucb_stops_under_its_own_threshold(name):
    r = dynamics.simulate(*EXAMPLES[name], "lucb", delta=0.1, threshold="heuristic", runs=2)
    assert r.correct.all()
    assert not r.capped.any()


@pytest.mark.parametrize("rule", ["ts-kkt-ids", "lucb", "c-tracking"])
def test_a_rule_in_each_context_is_saved_with_its_memory(rule, tmp_path):
    model, rng = EXAMPLES["contexts that arrive"][0], np.random.default_rng(0)
    e = dynamics.Experiment(model, rule=rule, delta=1e-9, seed=0)
    for context in [0, 1] * 3:
        actions = e.ask(5, context=context)
        e.tell(actions, [model.draw(action, rng) for action in actions])
    e.save(tmp_path / "e.json")
    again = dynamics.Experiment.load(tmp_path / "e.json")
    assert again.ask(9, context=1) == (batch := e.ask(9, context=1))
    assert min(batch) >= 3


def test_a_fixed_share_needs_items_that_can_be_sampled():
    with pytest.raises(ValueError, match=r"kkt-0\.5 needs pitfalls that set one action against"):
        dynamics.simulate(*EXAMPLES["linear, singular optimum"], "kkt-0.5")
