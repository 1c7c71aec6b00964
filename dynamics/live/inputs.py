"""Read lists of arms and of their values, refusing any whose order could mean something else."""

from collections.abc import Iterator, KeysView, Mapping, Set, Sized
from typing import Any

import numpy as np


def is_one(arm: Any) -> bool:
    """Whether this stands for one arm, rather than several."""
    single = isinstance(arm, int | str | bytes) or getattr(arm, "ndim", None) == 0
    return single or not isinstance(arm, Sized | Iterator)


def listed_arms(arms: Any) -> list[Any]:
    return _listed("the arms", list(arms) if isinstance(arms, KeysView) else arms)


def listed_rewards(rewards: Any, arms: Any) -> list[Any]:
    """One reward for each of several arms."""
    values = [] if is_one(rewards) else _listed("the rewards", rewards)
    if len(values) != len(arms) or is_one(rewards):
        raise ValueError(f"{len(arms)} arms need a list of as many rewards")
    check_labels("the rewards", rewards, arms)
    return values


def outcomes(rewards: list[Any]) -> list[Any]:
    """Each reward as a number, or as the list of its parts."""
    return [
        each if isinstance(each, float | int) or is_one(each) else _parts(each) for each in rewards
    ]


def _parts(reward: Any) -> list[Any]:
    parts = _listed("the parts of a reward", reward)
    if _labels(reward) not in (None, list(range(len(parts)))):
        raise ValueError("the parts of a reward are read in order, not by label: give a list")
    return parts


def check_labels(what: str, values: Any, arms: Any) -> None:
    """Values are read in order. So refuse a pandas Series whose index pairs them otherwise."""
    labels = _labels(values)
    if labels is None or labels == _labels(arms):
        return
    texts, names = list(map(str, labels)), list(map(str, arms))
    shuffled = set(labels) == set(_labels(arms) or ()) or set(texts) == set(names)
    named = any(isinstance(label, str) for label in set(labels) & set(arms))
    if texts != names and (shuffled or named):
        raise ValueError(
            f"{what} have an index that is not in the order of the arms: "
            "put them in that order, and give them as a list"
        )


def _labels(values: Any) -> list[Any] | None:
    return values.index.tolist() if hasattr(values, "iloc") else None


def _listed(what: str, given: Any) -> list[Any]:
    # An iterator is refused unread, since a bad item would take the others with it.
    if isinstance(given, Mapping | Set | Iterator | bytearray):
        raise ValueError(f"{what} must be in a list or an array, not a {type(given).__name__}")
    if np.ma.is_masked(given):
        raise ValueError(f"{what} must have no masked entries")
    if not hasattr(given, "__array__"):
        return list(given)
    values = np.asarray(given)  # a table itself would give its columns
    if values.dtype.kind in "mM":
        raise ValueError(f"{what} are times: give them as numbers, in one unit")
    return list(values.tolist())
