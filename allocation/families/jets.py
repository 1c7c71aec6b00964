"""A family's divergence for many arms at once."""

import numpy as np
from numpy.typing import ArrayLike

from allocation.core.compiled import kernel
from allocation.core.interface import Floats
from allocation.families.divergences import Family, divergence


def jets(family: Family, means: ArrayLike, bases: ArrayLike, steps: ArrayLike = 0.0) -> Floats:
    """d(means, bases + steps), d′ and d″, stacked. The last axis runs over the family's arms."""
    given = np.empty((3, *np.broadcast(means, bases, steps).shape))
    given[0], given[1], given[2] = means, bases, steps
    return _jets(family, given.reshape(3, -1), given.shape[-1]).reshape(given.shape)


@kernel
def _jets(family: Family, given: Floats, arms: int) -> Floats:
    table = np.empty_like(given)
    for k in range(given.shape[1]):
        jet = divergence(family, k % arms, given[0, k], given[1, k], given[2, k])
        table[0, k], table[1, k], table[2, k] = jet
    return table
