import numpy as np
import pytest

import allocation as al
import dynamics
import learned
from tests.learned.helpers import random_agent

MODEL = al.Bernoulli([0.2, 0.9, 0.4, 0.1])


@pytest.fixture(scope="module")
def agent():
    return learned.pretrained("bernoulli-4")


def finish(hybrid, task, model, rng):
    told = []
    while not hybrid.done:
        action = hybrid.ask()
        told.append((action, model.draw(action, rng)))
        hybrid.tell(action, task.observations(np.asarray(told[-1][1])))
    return told


def test_the_agent_chooses_until_its_horizon_and_the_proven_rule_stops(agent):
    hybrid = learned.Hybrid(agent, 1e-4, seed=0)
    told = finish(hybrid, agent.task, MODEL, np.random.default_rng(0))
    alone, test = agent.start(), dynamics.Experiment(al.Bernoulli, 4, delta=1e-4)
    for t, (action, outcome) in enumerate(told):
        if t < 16:
            assert action == (t if t < 4 else alone.ask())
            alone.tell(action, outcome)
        assert not test.done
        test.tell(action, outcome)
    assert test.done
    assert (hybrid.answer, hybrid.samples > 16, hybrid.experiment.pending.sum()) == (1, True, 0)


def test_kkt_ids_takes_over_once_the_agent_would_stop():
    """Left in charge, the agent would pull one arm until its horizon of 64."""
    agent = learned.pretrained("bernoulli-5")
    model, hybrid = al.Bernoulli([0.1, 0.1, 0.95, 0.1, 0.1]), learned.Hybrid(agent, 0.25)
    designed = dynamics.simulate(model, delta=0.25).samples.mean
    assert hybrid.simulate(model).samples.mean == pytest.approx(designed, rel=0.15)


def test_simulate_agrees_with_ask_and_tell(agent):
    rng = np.random.default_rng(0)
    hybrids = [learned.Hybrid(agent, 0.2, seed=seed) for seed in range(60)]
    live = [len(finish(hybrid, agent.task, MODEL, rng)) for hybrid in hybrids]
    result = hybrids[0].simulate(MODEL, runs=2000)
    assert abs(np.mean(live) - result.samples.mean) < 3 * np.std(live) / 60**0.5
    assert result.counts.sum(1).tolist() == result.stopping_times.tolist()


def test_the_guarantee_does_not_need_a_good_agent():
    agent, model = random_agent(learned.BernoulliBandit(3)), al.Bernoulli([0.4, 0.5, 0.45])
    assert learned.compare(agent, model, rules=[], runs=300).agent.error.low > 0.1
    result = learned.Hybrid(agent, 0.1).simulate(model, runs=300)
    assert result.error.high < 0.1
    assert not result.capped.any()


def test_runs_on_a_prior_that_reach_the_cap_are_counted(agent):
    result = learned.Hybrid(agent).simulate(runs=200, max_samples=10)
    assert (len(result.capped), result.stopping_times.max()) == (200, 10)
    assert result.capped.mean() > 0.9


@pytest.mark.parametrize(
    "task",
    [
        learned.GraphBandit(2, graph=[[0.5, 1], [1, 0]], horizon=5),
        learned.MagicArm(2, magic_sd=0.3, horizon=3),
    ],
    ids=["graph", "magic"],
)
def test_structured_tasks_end_on_the_right_answer(task):
    hybrid, model = learned.Hybrid(random_agent(task), 0.01, seed=0), task.model([1, 3])
    finish(hybrid, task, model, np.random.default_rng(0))
    assert hybrid.answer == 1
    assert hybrid.simulate(model, runs=5).correct.all()


def test_a_refused_observation_changes_nothing():
    hybrid = learned.Hybrid(random_agent(learned.GraphBandit(2, graph=[[0.5, 1], [1, 0]])))
    for observation, message in ([1, 1, 0.3, 0.2], "can't reveal"), ([1, 0, 1e20, 0], "finite"):
        with pytest.raises(ValueError, match=message):
            hybrid.tell(1, observation)
    assert hybrid.samples == hybrid._learned.samples == 0
