"""False stops between two equal arms: with dependent outcomes, and in duels.

Any stop is false, so each count should be at most δ of the runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import allocation as al
import dynamics

DELTA = 0.05
GROWTH = 0.02  # a look comes each time the samples have grown by this share, as in `simulate`

DrawRows = Callable[[int, np.random.Generator], np.ndarray]


def opposed_arms(runs: int, seed: int, samples: int = 2000) -> int:
    """False stops of a `FeedbackGraph` that reveals two arms at once, at a correlation of −1."""
    model = al.FeedbackGraph(al.Gaussian([0, 0]), [[1, 1]])
    return _stops(model, lambda n, rng: rng.normal(size=(n, 1)) * [1, -1], runs, seed, samples)


def equal_duellists(runs: int, seed: int, samples: int = 10_000) -> int:
    """False stops of `Condorcet` on two items, each of which wins half of the time."""
    model = al.Condorcet(np.full((2, 2), 0.5))
    return _stops(model, lambda n, rng: (rng.random(n) < 0.5).astype(float), runs, seed, samples)


def _stops(model: Any, draw: DrawRows, runs: int, seed: int, samples: int) -> int:
    """How many live experiments stop within so many samples of a model's only action."""
    stops = 0
    for rng in np.random.default_rng(seed).spawn(runs):
        experiment, outcomes, told = dynamics.Experiment(model, delta=DELTA), draw(samples, rng), 0
        while told < samples and not experiment.done:
            batch = outcomes[told : told + 1 + int(GROWTH * told)].tolist()
            experiment.tell([0] * len(batch), batch)
            told += len(batch)
        stops += experiment.done
    return stops
