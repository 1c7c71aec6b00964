"""Live experiments that are run in the ways that people really run them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import allocation as al
from dynamics import Experiment
from experiments.practice import habits


def sale(seed: int, rates: Sequence[float], size: int = 4000, days: int = 14) -> Experiment:
    """A batch a day, told with its period. A sale doubles every rate for three days."""
    e, rng = Experiment(al.Bernoulli, len(rates), seed=seed), np.random.default_rng(seed)
    for day in range(days):
        arms = np.array(e.ask(size, period=day))
        won = rng.random(size) < np.take(rates, arms) * (1 + (day in habits.SALE))
        e.tell(arms, won, period=day)
        if e.done:
            break
    return e


def overdispersed(seed: int, samples: int = 500) -> Experiment:
    """Two equal arms that are declared Poisson, with a look after every sample."""
    e = Experiment(al.Poisson, 2, seed=seed)
    for count in habits.overdispersed(0, samples, np.random.default_rng(seed)):
        e.tell(e.ask(), count)
        if e.done:
            break
    return e


def late_failures(
    seed: int, rates: Sequence[float] = (0.3,) * 4, size: int = 500, days: int = 30
) -> Experiment:
    """Each day's successes are told at once, and its failures after the next day's ask."""
    e, rng = Experiment(al.Bernoulli, len(rates), seed=seed), np.random.default_rng(seed)
    late = np.zeros(0, int)
    for _ in range(days):
        arms = np.array(e.ask(size))
        won = rng.random(size) < np.take(rates, arms)
        e.tell(late, [0] * len(late))
        e.tell(arms[won], won[won])
        late = arms[~won]
        if e.done:
            break
    return e


def lossy(
    seed: int,
    rates: Sequence[float],
    loses: Callable[[Any, Any], Any],
    days: int = 20,
    **options: Any,
) -> Experiment:
    """A sample is cancelled with the chance `loses(arms, outcomes)`."""
    e = Experiment(al.Bernoulli, len(rates), seed=seed, **options)
    rng = np.random.default_rng(seed)
    for _ in range(days):
        arms = np.array(e.ask(300))
        won = rng.random(300) < np.take(rates, arms)
        gone = rng.random(300) < loses(arms, won)
        e.tell(arms[~gone], won[~gone])
        e.cancel(arms[gone])
        if e.done:
            break
    return e


def hides_failures(arms: Any, won: Any) -> Any:
    """Half of arm 1's failures are lost."""
    return 0.5 * ((arms == 1) & ~won)
