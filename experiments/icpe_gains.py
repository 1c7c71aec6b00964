"""What each change to plain ICPE gains: short runs from one seed, with one change off at a time."""

import warnings
from collections.abc import Iterator
from typing import Any

import learned
from experiments.claims import Claim, at_least

Options = dict[str, Any]


class PlainSearch(learned.BinarySearch):
    view = learned.Task.view


def run() -> Iterator[Claim]:
    search: dict[str, Options] = {
        "symmetry": {"task": PlainSearch(16)},
        "traces": {"trace": 0},
        "shaping": {"shaped": False},
    }
    yield from gains("Search", search, task=learned.BinarySearch(16), delta=0.01, rounds=100)
    digits: dict[str, Options] = {
        "Muon": {"muon": False},
        "scoring": {"scored": False},
        "dueling": {"dueling": False},
        "haste": {"haste": 0},
    }
    yield from gains("Digits", digits, task=learned.Digits(), budget=4, rounds=60, width=96)


def gains(name: str, variants: dict[str, Options], **options: Any) -> Iterator[Claim]:
    full, measure = cost(**options), "samples" if "delta" in options else "error"
    for change, without in variants.items():
        plain = cost(**options | without)
        detail = f"{measure}: {full:.3f} with, {plain:.3f} without"
        yield at_least(f"{name}: gain from {change}", plain / full, 1, "×", detail)


def cost(**options: Any) -> float:
    """Samples under fixed confidence, where failing to calibrate costs the horizon; else error."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = learned.train(**options).evaluate(seed=1)
    return result.samples.mean if "delta" in options else 1 - result.accuracy.mean
