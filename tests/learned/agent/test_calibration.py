import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import learned
from learned.agent.calibration import LEVELS, calibrate, trace_frontier
from learned.agent.evaluation import summarise
from learned.networks.episodes import Episodes
from tests.learned.helpers import QUICK, Lamps


def made_up(count, horizon, seed):
    """Episodes of `Lamps` in which hypothesis 0 is right."""
    torch.manual_seed(seed)
    actions, guesses = (torch.randint(3, (count, length)) for length in (horizon, horizon + 1))
    right = torch.tensor([True, False, False]).expand(count, 3)
    return Episodes(actions, None, right, guesses, 2 * torch.randn(count, horizon + 1))


@settings(max_examples=25)
@given(st.integers(1, 6), st.integers(0, len(LEVELS) - 1), st.integers(0, 100))
def test_figures_match_a_loop_that_counts_every_episode(horizon, place, seed):
    episodes, level = made_up(40, horizon, seed), LEVELS[place]
    times = [
        next((t for t in range(horizon) if margins[t] >= level), horizon)
        for margins in episodes.margins.tolist()
    ]
    right = sum(
        guesses[t] == 0 for guesses, t in zip(episodes.guesses.tolist(), times, strict=True)
    )
    frontier = trace_frontier(episodes.margins, episodes.verdicts)
    result = summarise(episodes, Lamps(), level)

    assert frontier.accuracy[place] == pytest.approx(right / 40)
    assert frontier.samples[place] == pytest.approx(np.mean(times))
    assert result.stopping_times.tolist() == result.counts.sum(1).tolist() == times
    assert (result.actions >= 0).sum(1).tolist() == times
    assert result.at_horizon == times.count(horizon) / 40
    interval = stats.binomtest(right, 40).proportion_ci()
    assert result.accuracy == pytest.approx((right / 40, *interval))


def test_the_level_is_safe_in_95_percent_of_calibrations_and_not_much_more():
    """An episode with a margin m at the level or above stops at once, right with chance m."""
    torch.manual_seed(0)
    accuracies = []
    for _ in range(200):
        margins = torch.rand(2000, 1).expand(-1, 2)
        guesses = torch.stack([torch.rand(2000) > margins[:, 0], torch.zeros(2000)], 1).long()
        episodes = made_up(2000, 1, len(accuracies))._replace(guesses=guesses, margins=margins)
        level = calibrate(trace_frontier(margins, episodes.verdicts), 2000, delta=0.1).level
        accuracies.append(1 - (1 - level) ** 2 / 2)
    assert np.mean(np.array(accuracies) < 0.9) <= 0.05
    assert np.mean(accuracies) < 0.92


def test_an_accuracy_out_of_reach_is_reported_and_the_agent_never_stops_early():
    with pytest.warns(UserWarning, match="accuracy of 0.99 could not be shown"):
        agent = learned.train(learned.GaussianBandit(3, horizon=2), delta=0.01, **QUICK)
    assert not agent.calibration.certified
    assert agent.evaluate(100).at_horizon == 1


def test_the_interval_for_the_samples_stays_within_the_horizon():
    agent = learned.pretrained("magic-0.1")
    ends = np.array([agent.evaluate(episodes=2, seed=seed).samples for seed in range(20)])
    assert 0 <= ends.min() <= ends.max() <= agent.plan.horizon


def test_an_image_counts_once_however_often_it_is_used():
    agent = learned.pretrained("digits")
    once, twice = agent.evaluate(1000), agent.evaluate(2000)
    assert twice.accuracy == pytest.approx(once.accuracy)


def test_a_smaller_delta_costs_samples_and_buys_accuracy():
    loose = learned.pretrained("magic-0.1")
    strict = loose.calibrated(0.05, 4000)
    before, after = loose.evaluate(4000), strict.evaluate(4000)
    assert before.accuracy.high < 0.95 < after.accuracy.mean
    assert before.samples.high < after.samples.low
