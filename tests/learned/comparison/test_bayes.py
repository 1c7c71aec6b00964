import numpy as np
import pytest
import torch
from scipy import stats

import allocation as al
import learned
from learned.comparison.bayes import Posterior
from learned.tasks.answers import all_answers


def chances(task, tally, samples=50):
    return Posterior(task, samples).chances(torch.tensor([tally], dtype=torch.float32))[0].numpy()


@pytest.mark.parametrize("lower", [False, True])
def test_two_gaussian_arms_match_the_closed_form(lower):
    task = learned.GaussianBandit(
        2, al.BestArm(lower_is_better=lower), prior=learned.Normal(100, 2), sd=0.5
    )
    counts, means = np.array([20, 7]), np.array([100.9, 100.7])
    precisions = counts / 0.25 + 1 / 4
    centres = (counts * means / 0.25 + 100 / 4) / precisions
    first = stats.norm.cdf((centres[0] - centres[1]) / np.sqrt((1 / precisions).sum()))
    found = chances(task, np.stack([counts, counts * means], 1).tolist())
    assert found[int(lower)] == pytest.approx(first, abs=0.005)


@pytest.mark.parametrize(
    ("query", "is_right"),
    [
        (al.BestK(2), lambda x, answer: x[:, answer].min(1) > np.delete(x, answer, 1).max(1)),
        (al.BestArm(0.1), lambda x, answer: x[:, answer] > x.max(1) - 0.1),
        (al.Threshold(0.5), lambda x, answer: ((x > 0.5) == np.isin(range(4), answer)).all(1)),
    ],
)
def test_bernoulli_arms_match_draws_from_the_conjugate_posterior(query, is_right):
    task = learned.BernoulliBandit(4, query, prior=learned.Beta(2, 3))
    counts, sums = np.array([10, 0, 6, 25]), np.array([7, 0, 6, 12])
    draws = np.random.default_rng(0).beta(2 + sums, 3 + counts - sums, (200_000, 4))
    expected = [is_right(draws, answer).mean() for answer in all_answers(query, 4)]
    assert chances(task, np.stack([counts, sums], 1).tolist()) == pytest.approx(expected, abs=0.02)


def test_the_magic_arm_matches_importance_sampling():
    task = learned.MagicArm(3, magic_sd=0.4)
    counts, means = np.array([2, 1, 0, 3]), np.array([4.2, 3.9, 0, 0.7])
    draws = np.random.default_rng(0).uniform(1, 5, (1_000_000, 3))
    best = draws.argmax(1)
    errors = (np.column_stack([draws, (best + 1) / 3]) - means) / [0.6, 0.6, 0.6, 0.4]
    weights = np.exp(-(errors**2) @ counts / 2)
    found = chances(task, np.stack([counts, counts * means], 1).tolist())
    assert found == pytest.approx(np.bincount(best, weights) / weights.sum(), abs=0.01)


def test_a_graph_counts_an_arm_whichever_action_showed_it():
    graph = learned.GraphBandit(2, graph=[[0.5, 1], [1, 0]])
    tally = [[5, 2, 5, 1.0, 0.5], [3, 3, 0, 2.0, 0.0]]
    assert chances(graph, tally) == pytest.approx(
        chances(learned.GaussianBandit(2), [[5, 3.0], [5, 0.5]])
    )
