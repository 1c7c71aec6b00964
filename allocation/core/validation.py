"""Turn arguments into arrays and numbers, or say what is wrong with them."""

import math
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from allocation.core.interface import Floats

LARGEST = 1e50  # so that a squared ratio of two inputs can't overflow


class Range(NamedTuple):
    """A closed interval of allowed values, and its name."""

    low: float
    high: float
    words: str


FINITE = Range(-LARGEST, LARGEST, "finite (at most 1e50 in size)")
NON_NEGATIVE = Range(0, LARGEST, "at least 0 and finite (at most 1e50)")
POSITIVE = Range(1 / LARGEST, LARGEST, "positive and finite (from 1e-50 to 1e50)")
PROBABILITY = Range(0, 1, "between 0 and 1")
RISK = Range(1e-300, 1 - 1e-9, "above 0 and below 1")
TOTAL = Range(-sys.float_info.max, sys.float_info.max, "finite")
WEIGHT = Range(0, sys.float_info.max, "at least 0 and finite")


def array(name: str, given: ArrayLike, allowed: Range) -> Floats:
    """A read-only copy of `given`, whose last axis runs over arms."""
    try:
        values = np.array(given, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if values.size == 0:
        raise ValueError(f"{name} is empty")
    # argmin and argmax find a NaN too, and cost a fraction of min and max on short arrays.
    if (
        not allowed.low
        <= values.item(values.argmin())
        <= values.item(values.argmax())
        <= allowed.high
    ):
        place = np.argwhere(~((allowed.low <= values) & (values <= allowed.high)))[0].tolist()
        culprit = f"arm {place[-1]} has" if place else "it is"
        row = f" in row {', '.join(map(str, place[:-1]))}" if len(place) > 1 else ""
        raise ValueError(f"{name} must be {allowed.words}, but {culprit} {values[*place]}{row}")
    return frozen(values)


def frozen(values: Floats) -> Floats:
    """The same array, read-only. Kernels compile anew for each of the two kinds."""
    values.setflags(write=False)
    return values


def per_arm(name: str, given: ArrayLike, allowed: Range, shape: tuple[int, ...]) -> Floats:
    """As `array`, from one number for all arms or one for each, repeated to fill `shape`."""
    values = array(name, given, allowed)
    if values.shape == shape:
        return values
    filled = np.empty(shape)
    try:
        if values.shape[-1:] == (1,) and values.ndim == 1:
            raise ValueError
        filled[...] = values
    except ValueError:
        raise ValueError(
            f"{name} must be one number or one for each of the {shape[-1]} arms, "
            f"but has shape {values.shape} against {shape}"
        ) from None
    return frozen(filled)


def weights(given: ArrayLike, actions: int) -> Floats:
    """Shares or counts, one for each action. They are writable, like those that kernels make."""
    p = array("p", given, WEIGHT)
    p.setflags(write=True)
    if p.shape != (actions,):
        raise ValueError(f"p must have one entry for each of {actions} arms, not shape {p.shape}")
    return p


def number(name: str, given: Any, allowed: Range) -> float:
    """One real number."""
    real = isinstance(given, (float, numbers.Real))
    if not (real and allowed.low <= given <= allowed.high):
        raise ValueError(f"{name} must be a number, {allowed.words}, not {given!r}")
    return float(given)


def integer(name: str, given: Any, low: int, high: float = math.inf) -> int:
    """One whole number from `low` to `high`."""
    if isinstance(given, bool) or not (
        isinstance(given, int | np.integer) and low <= given <= high
    ):
        bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {given!r}")
    return int(given)
