"""What each change to plain ICPE gains: short runs with one of them turned off at a time."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

import learned
from experiments.claims import Claim, at_least

SEEDS = 0, 1, 2
SWITCHES: dict[str, dict[str, Any]] = {"traces": {"trace": 0}, "shaping": {"shaped": False}}


class PlainSearch(learned.BinarySearch):
    view = learned.Task.view


class UnsortedBandit(learned.BernoulliBandit):
    def view(self, tally: Tensor, action: Tensor, observation: Tensor) -> learned.View:
        return learned.View(self.describe(*tally.unbind(-1)).flatten(-2))


def run() -> Iterator[Claim]:
    search = {"symmetry": {"task": PlainSearch(32)}} | SWITCHES
    yield from gains("Search", search, task=learned.BinarySearch(32), delta=0.01, rounds=200)
    bandit = {"symmetry": {"task": UnsortedBandit(4)}} | SWITCHES
    yield from gains("Bernoulli", bandit, task=learned.BernoulliBandit(4), budget=16, rounds=80)
    digits = {"Muon": {"muon": False, "learning_rate": 0.003}}
    yield from gains("Digits", digits, task=learned.Digits(), budget=5, rounds=40)


def gains(name: str, variants: dict[str, dict[str, Any]], **options: Any) -> Iterator[Claim]:
    full = costs(**options)
    measure = "samples" if "delta" in options else "error"
    for change, without in variants.items():
        plain = costs(**options | without)
        detail = f"{measure} for each seed: {full.round(3)} with, {plain.round(3)} without"
        yield at_least(f"{name}: gain from {change}", plain.mean() / full.mean(), 1, "×", detail)


def costs(**options: Any) -> np.ndarray:
    """Samples under fixed confidence, where failing to calibrate costs the horizon; else error."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        results = [learned.train(seed=seed, **options).evaluate(seed=1) for seed in SEEDS]
    return np.array(
        [r.samples.mean if "delta" in options else 1 - r.accuracy.mean for r in results]
    )
