"""A live agent holds back while its prior makes the observations implausible."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import allocation as al
import learned
from experiments.icpe.learned_checks import run_live
from learned.tasks.predictive import ArmStatistics, Points, bernoulli_checks, gaussian_checks
from tests.learned.helpers import Lamps, random_agent


class Gauges(Lamps):
    """A user's task with noise, and a second reading that never changes."""

    shape = learned.Shape(actions=3, hypotheses=3, horizon=12, observed=2)

    def step(self, worlds, actions):
        noisy = super().step(worlds, actions) + torch.randn(len(worlds), 1)
        return torch.cat([noisy, torch.full_like(noisy, 0.1)], 1)


def agent_of(name):
    return (
        learned.pretrained(name)
        if isinstance(name, str)
        else replace(random_agent(name), calibration=None)
    )


def test_the_chances_of_a_mean_match_closed_forms():
    values = np.array([[3.0, 0], [3.4, np.nan]])
    low, high, squares, freedom = gaussian_checks(
        ArmStatistics.of(values), Points.of(learned.Normal()), 0.5
    )
    exact = stats.norm.sf([3.2, 0], 0, np.sqrt([1.125, 1.25]))
    assert (high, 1 - low) == (pytest.approx(exact, rel=0.15),) * 2
    assert (squares.tolist(), freedom.tolist()) == (pytest.approx([0.32, 0]), [1, 0])
    # Under a uniform prior, each number of wins from 0 to 9 is as likely as any other.
    wins = ArmStatistics.of(1.0 * (np.arange(9)[:, None] < [0, 2]))
    assert bernoulli_checks(wins, Points.of(learned.Uniform()))[0] == pytest.approx(
        [0.05, 0.25], abs=0.01
    )


@pytest.mark.parametrize(
    ("name", "distort"),
    [
        ("gaussian-5", lambda x: x + 10),
        ("gaussian-5", lambda x: x * 20),
        ("gaussian-5-budget-32", lambda x: x / 10),
        ("gaussian-5-budget-32", lambda x: x + 2 * torch.randn_like(x)),
        ("bernoulli-5", lambda x: 0 * x),
        ("magic-0.1", lambda x: x - 5),
        ("star-5", lambda x: torch.cat([x[:5], (x[5:] + 10) * x[:5]])),
        ("room", lambda x: x.roll(1)),
        ("room", lambda x: 2 * x),
        ("digits", lambda x: x / 255),
        ("moved-digits", lambda x: 0 * x),
        ("moved-digits", lambda x: 0.2 + 0.8 * x),
        ("digits-uniform", lambda x: 1 - x),
        (Lamps(), lambda x: x / 2 + 0.25),
        (Gauges(), lambda x: x + torch.tensor([10, 0])),
    ],
)
def test_distorted_observations_never_end_in_a_stop(name, distort):
    assert run_live(agent_of(name), distort, runs=3, seed=0) == (3, 0, 0)


@pytest.mark.parametrize(
    "name",
    [
        *("gaussian-5", "bernoulli-4", "magic-0.5", "star-5", "room", "binary-search-32", "digits"),
        learned.GaussianBandit(8, sd=1e-3, prior=learned.Beta(0.2, 5), horizon=12),
        Lamps(),
        Gauges(),
    ],
)
def test_its_own_prior_seldom_draws_an_objection(name):
    rate = agent_of(name).objection_rate(400)
    assert rate.mean <= 8 / 400  # the 98th percentile, were the rate 1%


def test_an_objection_says_why_and_its_way_forward_works():
    agent, rng = learned.pretrained("gaussian-5"), np.random.default_rng(0)
    live, far = agent.start(), al.Gaussian([10, 10, 11, 10, 10], 0.5)
    before = live.chances
    with pytest.warns(UserWarning, match="means are higher than the prior allows.*Hybrid"):
        live.tell(0, 10.0)
    for _ in range(63):
        assert not live.done
        live.tell(arm := live.ask(), far.draw(arm, rng))
    assert not live.done
    assert np.array_equal(live.chances, before)
    with pytest.raises(ValueError, match=r"all 64 queries are spent.*means are higher"):
        live.ask()
    hybrid = learned.Hybrid(agent)
    for told in live.history:
        hybrid.tell(*told)
    assert (hybrid.done, hybrid.answer) == (True, 2)


def test_more_observations_can_clear_an_objection():
    live, means = learned.pretrained("gaussian-5").start(), [3.7, 0, -0.5, 0.3, -1]
    with pytest.warns(UserWarning, match="implausible"):
        live.tell(0, means[0])
    while not live.done:
        live.tell(arm := live.ask(), means[arm])
    assert (live.answer, live.objection) == (0, None)


@pytest.mark.parametrize("told", [[(15, 1), (10, -1)], [(31, 1)], [(15, 1), (16, -1)]])
def test_a_search_notices_answers_that_no_target_fits(told):
    live = learned.pretrained("binary-search-32").start()
    for each in told[:-1]:
        live.tell(*each)
    with pytest.warns(UserWarning, match="no number from 0 to 31"):
        live.tell(*told[-1])
    assert not live.done
