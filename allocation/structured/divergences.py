"""A family's divergence for many arms at once."""

import numpy as np
from numpy.typing import ArrayLike

from allocation import validation
from allocation.compiled import kernel
from allocation.families import Family, divergence
from allocation.interface import Floats


def jets(family: Family, means: ArrayLike, points: ArrayLike) -> Floats:
    """d(means, points), d′ and d″, stacked. The last axis runs over the family's arms."""
    both = np.broadcast_arrays(means, points)
    flat = (validation.frozen(np.array(each, float).ravel()) for each in both)
    return _jets(family, *flat, both[0].shape[-1]).reshape(3, *both[0].shape)


@kernel
def _jets(family: Family, means: Floats, points: Floats, arms: int) -> Floats:
    table = np.empty((3, len(means)))
    for k in range(len(means)):
        table[0, k], table[1, k], table[2, k] = divergence(
            family, k % arms, means[k], points[k], 0.0
        )
    return table
