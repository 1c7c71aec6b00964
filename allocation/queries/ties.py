"""The checks that some means have an answer at all."""

from typing import Any

import numpy as np

from allocation.core.errors import TieError
from allocation.core.interface import Floats

ROUNDING = np.finfo(float).eps
"""0.7 + 0.3 is 1 to whoever typed it. A margin within this share of its operands is a tie."""


def need_rivals(means: Floats) -> None:
    if len(means) < 2:
        raise ValueError("means has one arm, but this query compares two or more")


def clears(mean: Any, other: Any, epsilon: Any) -> Any:
    """Whether mean + epsilon > other, by more than the rounding of the three."""
    size = np.maximum(np.maximum(abs(mean), abs(other)), abs(epsilon))
    return mean - other + epsilon > ROUNDING * (epsilon != 0) * size


def refuse_at(means: Floats, threshold: float) -> None:
    if (means == threshold).any():
        raise TieError(
            np.flatnonzero(means == threshold), f"exactly at the threshold {threshold:g}"
        )
