import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import allocation as al
import learned
from learned.agent.notation import describe, parse_task
from learned.tasks.answers import all_answers, right_answers
from tests.definitions import margin
from tests.learned.helpers import QUICK, TASKS, Lamps, name

CPU = torch.device("cpu")


QUERIES = [
    *(
        al.BestArm(),
        al.BestArm(lower_is_better=True),
        al.BestArm(0.2),
        al.BestK(2),
        al.BestK(2, 0.2),
    ),
    *(al.Subset(2), al.AllGood(0.3), al.AllGood(0.3, lower_is_better=True), al.Threshold(0.4)),
    *(al.Closest(0.4), al.AnyBelow(0.2), al.Ranking(), al.BeatsControl(1)),
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("query", QUERIES, ids=describe)
@settings(max_examples=6)
@given(arms=st.integers(3, 5), seed=st.integers(0, 1000))
def test_right_answers_follow_the_definitions(query, arms, seed):
    means = np.random.default_rng(seed).random((20, arms), dtype=np.float32)
    answers = all_answers(query, arms)
    expected = np.array([margin(query, answer, means) > 0 for answer in answers]).T
    assert np.array_equal(right_answers(query, torch.tensor(means)), expected)
    assert expected.any(1).all()
    assert learned.GaussianBandit(arms, query).shape.several_right or (expected.sum(1) == 1).all()


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (learned.Uniform(1, 5), stats.uniform(1, 4)),
        (learned.Normal(2, 3), stats.norm(2, 3)),
        (learned.Beta(2, 5), stats.beta(2, 5)),
    ],
)
def test_priors_match_scipy(prior, law):
    assert stats.kstest(prior.draw(1000, 3, CPU).flatten(), law.cdf).pvalue > 0.01
    assert prior.moments == pytest.approx((law.mean(), law.std()))
    assert prior.support == law.support()


@pytest.mark.parametrize(
    ("task", "action", "mean", "sd"),
    [
        (learned.GaussianBandit(3, sd=2), 2, 0.5, 2),
        (learned.BernoulliBandit(3), 0, 0.2, 0.4),
        (learned.MagicArm(3, magic_sd=0.1), 0, 0.2, 0.9),
        (learned.MagicArm(3, magic_sd=0.1), 3, 2 / 3, 0.1),
    ],
)
def test_an_arm_has_its_mean_and_noise(task, action, mean, sd):
    worlds = torch.tensor([0.2, 0.9, 0.5]).expand(20_000, 3)
    samples = task.step(worlds, torch.full((20_000,), action))
    assert samples.mean() == pytest.approx(mean, abs=0.03 * sd)
    assert samples.std() == pytest.approx(sd, rel=0.03)


def test_a_graph_shows_the_neighbours_of_the_arm_played():
    task = learned.GraphBandit(3, graph=[[0, 1, 0.3], [1, 0, 0], [0, 0, 0]], sd=0.1)
    worlds = torch.tensor([1.0, 2.0, 3.0]).expand(20_000, 3)
    seen = task.step(worlds, torch.zeros(20_000, dtype=torch.long))
    assert seen.mean(0).tolist() == pytest.approx([0, 1, 0.3, 0, 2, 0.9], abs=0.03)


def test_a_walk_through_the_room_meets_each_clue_once():
    task, up, down, left, right = learned.Room(3), *range(4)
    worlds, door = task.draw(200, CPU)
    walk = [up, left, right, right, down, left, left, down, right, right]
    seen = torch.stack([task.step(worlds, torch.full((200,), move)) for move in walk], 1)
    assert (seen[..., :9].argmax(-1) == torch.tensor([0, 0, 1, 2, 5, 4, 3, 6, 7, 8])).all()
    assert (seen[..., 9:].abs().sum(1) == 1).all()
    first, second = (seen[..., 9:].sum(1) > 0).T
    assert torch.equal(2 * first + second, door)


def test_search_looks_the_same_in_a_mirror():
    task = learned.BinarySearch(7)
    for query, sign in itertools.product(range(7), (-1, 1)):
        tally = torch.zeros(7, 2)
        tally[query] = torch.tensor([1, sign])
        view = task.view(tally, torch.tensor(query), torch.tensor([sign]))
        mirrored = tally.flip(0) * torch.tensor([1, -1])
        image = task.view(mirrored, torch.tensor(6 - query), torch.tensor([-sign]))
        assert torch.equal(view.token, image.token)
        assert torch.equal(view.actions, image.actions.flip(0))


@pytest.mark.parametrize("task", TASKS[:-1], ids=name)
def test_a_task_survives_its_description(task):
    assert parse_task(describe(task)) == task


def test_equal_tasks_have_one_description():
    given = learned.GaussianBandit(np.int64(3), al.BestArm(), sd=np.float64(2), horizon=32)
    assert describe(given) == describe(parse_task("GaussianBandit(3, sd=2)"))
    assert describe(Lamps(4)) == "user.Lamps(lamps=4)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("BinarySearch(1)", "size must be a whole number of at least 2"),
        ("BinarySearch(2 ** 3)", "size must be a whole number"),
        ("BinarySearch(", "can't read the task"),
        ("BinarySearch(width=8)", "unexpected keyword argument 'width'"),
        ("print('hello')", "'print' is no task"),
        ("BestArm()", "is not a task"),
        ("MagicArm(3, magic_sd=1)", "strictly between 0 and 1"),
        ("BernoulliBandit(3, prior=Normal())", "between 0 and 1"),
        ("GaussianBandit(3, prior=Uniform(1, 0))", "low must be below high"),
        ("GaussianBandit(3, BestK(3))", "k must be a whole number from 1 to 2"),
        ("GaussianBandit(3, BestArm(answer=0))", "nothing to learn"),
        ("GaussianBandit(3, 'best')", "query must be"),
        ("GaussianBandit(9, Ranking())", "over 1,024 answers"),
        ("GraphBandit(2, graph=[[1, 0], [1, 0]])", "never shows arm 1"),
        ("GraphBandit(3, graph=[[1, 0], [0, 1]])", "3 by 3"),
        ("Digits(shift=40)", "from 0 to 15 pixels"),
    ],
)
def test_a_bad_task_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_task(text)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"step": lambda self, worlds, actions: worlds}, r"observations of shape \(2, 1\)"),
        ({"draw": lambda self, n, device: (torch.ones(n), torch.ones(n))}, "as torch.int64"),
        ({"draw": lambda self, n, device: (torch.ones(n), torch.full((n,), 3))}, "from 0 to 2"),
        ({"shape": learned.Shape(3, 3, horizon=0)}, "shape.horizon"),
    ],
)
def test_a_mistake_in_a_users_task_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        learned.train(type("Faulty", (Lamps,), mistake)(), delta=0.1, **QUICK)
