"""What an experiment is given: a seed, a size, and steps that survive an interruption."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from experiments.runner import storage
from experiments.runner.provenance import Provenance

T = TypeVar("T")

STEP = "pure-exploration experiment step"


class Unavailable(Exception):
    """The experiment needs something that is not here. The message says how to get it."""


class Lab:
    def __init__(self, folder: Path, provenance: Provenance, tell: Callable[[str], None]) -> None:
        self.seed, self.quick = provenance.seed, provenance.quick
        self.reused = 0
        self._folder, self._provenance, self._tell = folder, provenance._asdict(), tell
        self._names: set[str] = set()

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def seed_for(self, name: str) -> int:
        """A seed of its own for each name, for results that must be independent."""
        return int(_digest(f"{self.seed} {name}")[:7], 16)

    def rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng(self.seed_for(name))

    def step(self, name: str, work: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """``work(*args, **options)``, unless this step has finished before.

        The result is always as `storage` reads it back, so a resumed run sees what a whole one
        does. Steps must not share a random generator: a skipped one would not advance it.
        """
        if name in self._names:
            raise ValueError(f"two steps have the name {name!r}")
        self._names.add(name)
        path = self._folder / f"{_digest(name)[:16]}.json"
        try:
            stored = storage.read(path, STEP)
            if stored["provenance"] == self._provenance:
                self.reused += 1
                return stored["data"]
        except (FileNotFoundError, ValueError, KeyError):
            pass  # never finished, or damaged since
        self._tell(name)
        data = work(*args, **options)
        storage.write(path, STEP, {"step": name, "provenance": self._provenance, "data": data})
        return storage.read(path, STEP)["data"]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
