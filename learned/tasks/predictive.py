"""Prior predictive checks for bandits: could these arms and this noise have given the samples?"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import bdtr, bdtrc, chdtr, chdtrc, expit, ndtr

from allocation.core.interface import Floats
from learned import devices
from learned.tasks.priors import Prior

DRAWS, POINTS = 50_000, 96  # from a prior, and the quantiles that stand for them
LEVEL = 0.001
"""Of each test at the first sample. It falls as 1/(1 + log t)², to pay for looking again.

It was chosen so that each shipped agent is held back in under 1% of its own episodes.
"""
FEWEST_REPEATS = 8  # before samples can be too alike: with fewer, rounding makes them equal


class ArmStatistics(NamedTuple):
    """For each arm that has been sampled."""

    counts: Floats
    means: Floats
    squares: Floats  # the sum of squared deviations

    @classmethod
    def of(cls, values: Floats) -> "ArmStatistics":
        """From a column for each arm, with NaN wherever it was not sampled."""
        counts = (~np.isnan(values)).sum(0)
        values, counts = values[:, counts > 0], counts[counts > 0]
        means = np.nansum(values, 0) / counts
        return cls(counts, means, np.nansum((values - means) ** 2, 0))


class Points(NamedTuple):
    """A discrete law for an arm's mean."""

    means: Floats
    weights: Floats

    @classmethod
    def of(cls, prior: Prior) -> "Points":
        """Quantiles that are evenly spaced in log odds, and so reach far into the tails."""
        with devices.seeded(cpu := torch.device("cpu"), 0, "quantiles"):
            draws = np.sort(prior.draw(DRAWS // 2, 2, cpu).double().numpy(), axis=None)
        edges = np.unique((DRAWS * expit(np.linspace(-12, 12, POINTS + 1))).round().astype(int))
        return cls(draws[(edges[:-1] + edges[1:]) // 2], np.diff(edges) / DRAWS)


def gaussian_checks(seen: ArmStatistics, prior: Points, sd: float) -> Floats:
    """For each arm: the chances of a mean so low and so high, then a χ² and its freedom."""
    z = (seen.means[:, None] - prior.means) * np.sqrt(seen.counts[:, None]) / sd
    return np.array([*(ndtr([z, -z]) @ prior.weights), seen.squares / sd**2, seen.counts - 1])


def bernoulli_checks(seen: ArmStatistics, prior: Points) -> Floats:
    """The same, with no χ²: a Bernoulli arm's mean decides its noise."""
    n = seen.counts[:, None]
    wins = (n * seen.means[:, None]).round()
    at_most, at_least = bdtr(wins, n, prior.means), bdtrc(wins - 1, n, prior.means)
    low = (at_most + 1 - at_least) @ prior.weights / 2  # mid-p: the count itself counts half
    return np.vstack([low, 1 - low, np.zeros((2, len(n)))])


def complaint(checks: Floats, samples: int) -> str | None:
    """The worst test that fails, in words.

    The arms' chances are joined by Fisher's method, which sees one stray arm, and by Wilkinson's
    maximum, which sees all of them stray a little.
    """
    if not checks.size:
        return None
    low, high = checks[:2].clip(1e-300)
    squares, freedom = checks[2:].sum(1)
    tails = np.log([low, high, np.minimum(2 * np.minimum(low, high), 1)])
    fisher, wilkinson = chdtrc(2 * len(low), -2 * tails.sum(1)), np.exp(len(low) * tails.max(1))
    lower, higher, wider = np.minimum(fisher, wilkinson)
    tests = {
        "the means are lower than the prior allows": lower,
        "the means are higher than the prior allows": higher,
        "the means are more extreme than the prior allows": wider,
    }
    if freedom:
        noise = f"the noise is {math.sqrt(squares / freedom):.2g} times the task's"
        smaller = chdtr(freedom, squares) if freedom >= FEWEST_REPEATS else 1.0
        tests[noise] = min(chdtrc(freedom, squares), smaller)
    worst = min(tests, key=tests.__getitem__)
    return worst if tests[worst] < LEVEL / (1 + math.log(samples)) ** 2 else None
