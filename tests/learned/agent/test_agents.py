"""The agents that come with the package, and `ask` and `tell`."""

import itertools
import math

import numpy as np
import pytest
import torch

import allocation as al
import learned
from experiments.references.icpe_optima import (
    bernoulli_optimum,
    search_every_target,
    search_optimum,
)
from learned.agent.agent import SHELF, Agent, Effort
from learned.networks.episodes import play
from tests.learned.helpers import TASKS, name, random_explorer


def test_the_optima_match_known_values():
    assert [search_optimum(2**n) for n in range(3, 9)] == pytest.approx(
        [2.125, 2.875, 3.719, 4.625, 5.570, 6.539], abs=5e-4
    )
    assert bernoulli_optimum(3, 0) == pytest.approx(1 / 3)
    assert bernoulli_optimum(2, 1) == pytest.approx(2 / 3)


def test_the_presets_are_small():
    assert sum(path.stat().st_size for path in SHELF.iterdir()) < 15e6
    with pytest.raises(ValueError, match=r"no trained agent 'chess', only .*binary-search-8"):
        learned.pretrained("chess")


@pytest.mark.parametrize("size", [8, 16, 32, 64, 128, 256])
def test_search_agents_find_every_target_in_nearly_the_fewest_queries(size):
    found, queries = search_every_target(learned.pretrained(f"binary-search-{size}"))
    assert found.all()
    assert queries.max() <= math.log2(size)
    assert queries.mean() <= 1.03 * search_optimum(size)


def test_the_bernoulli_agent_is_near_the_bayes_optimum():
    accuracy = learned.pretrained("bernoulli-4").evaluate(20_000).accuracy
    optimum = bernoulli_optimum(4, 16)
    assert optimum == pytest.approx(0.708, abs=5e-4)
    assert accuracy.low < optimum < accuracy.high + 0.01


def test_the_room_agent_never_retraces_its_steps():
    """No walk finds two clues among eight cells sooner than one that sees a new cell each step."""
    least = np.mean([max(pair) for pair in itertools.combinations(range(1, 9), 2)])
    result = learned.pretrained("room").evaluate(4000)
    assert result.accuracy.mean == 1
    assert result.samples.low < least < result.samples.high


@pytest.mark.parametrize("task", TASKS, ids=name)
def test_a_live_agent_does_what_a_batch_does(task):
    explorer = random_explorer(task)
    episodes = play(explorer, task, 4)
    level = episodes.margins.median().item() + 1e-3
    agent = Agent(explorer, Effort(), learned.Calibration(0.1, level, 0.9, 1))
    for row, stop in enumerate(episodes.stopping_times(level)):
        live = agent.start()
        for action, observation in zip(*(part[row, :stop] for part in episodes[:2]), strict=True):
            assert live.ask() == live.ask() == action
            live.tell(live.ask(), observation.numpy())
        assert live.done
        assert live.answer == task.answer(episodes.guesses[row, stop].item())


def test_an_agent_can_be_tried_under_another_prior():
    nearly_tied = learned.BernoulliBandit(4, prior=learned.Uniform(0.499, 0.501))
    accuracy = learned.pretrained("bernoulli-4").evaluate(2000, task=nearly_tied).accuracy
    assert accuracy.mean == pytest.approx(1 / 4, abs=0.03)


def test_an_answer_has_the_form_that_the_query_gives_it():
    task = learned.GaussianBandit(4, al.BestK(2))
    worlds, truth = task.draw(1, torch.device("cpu"))
    assert task.answer(truth.item()) == al.BestK(2).answers(worlds[0].double().numpy())[0]


@pytest.mark.parametrize(
    ("action", "observation", "message"),
    [
        (32, 1, "action must be a whole number from 0 to 31"),
        (15, 1, "told already"),
        (20, 3, "-1, 0 or 1"),
        (20, math.nan, "must be finite"),
        (20, [1, 1], "size 1, not 2"),
        (20, "higher", "numbers"),
    ],
)
def test_a_bad_tell_changes_nothing(action, observation, message):
    live = learned.pretrained("binary-search-32").start()
    live.tell(15, 1)
    before = live.chances
    with pytest.raises(ValueError, match=message):
        live.tell(action, observation)
    assert live.samples == 1
    assert np.array_equal(live.chances, before)


def test_a_finished_agent_takes_no_more():
    live = learned.pretrained("binary-search-8").start()
    query = live.ask()
    live.tell(query, 0)
    for call in live.ask, lambda: live.tell(0, 1):
        with pytest.raises(ValueError, match=f"done, with the answer {query}"):
            call()
