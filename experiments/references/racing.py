"""Chernoff-Racing (Garivier and Kaufmann 2016), which `simulate` can't express.

It stops when one arm is left, and never looks at a dropped arm again. `simulate` stops only when
the evidence against every rival is enough at the same time.
"""

import numpy as np
from scipy.special import entr

ROUNDS = 512  # drawn at a time


def chernoff_racing(means: np.ndarray, delta: float, rng: np.random.Generator) -> tuple[int, bool]:
    """The samples that one race on Bernoulli arms takes, and whether its winner is the best."""
    left, sums, rounds, samples = means, np.zeros(len(means)), 0, 0
    steps = np.arange(1, ROUNDS + 1)
    while len(left) > 1:
        totals = sums + (rng.random((ROUNDS, len(left))) < left).cumsum(axis=0)
        n, t = rounds + steps, samples + len(left) * steps
        best, worst = totals.max(axis=1) / n, totals.min(axis=1) / n
        evidence = n * (2 * _entropy((best + worst) / 2) - _entropy(best) - _entropy(worst))
        clear = evidence > np.log((1 + np.log(t)) / delta)
        last = clear.argmax() if clear.any() else -1
        sums, rounds, samples = totals[last], n[last], t[last]
        if clear.any():
            left, sums = (np.delete(each, sums.argmin()) for each in (left, sums))
    return int(samples), bool(left[0] == means.max())


def _entropy(p: np.ndarray) -> np.ndarray:
    return entr(p) + entr(1 - p)
