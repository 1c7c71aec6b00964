"""Whole experiments, run a batch at a time through `al.plan` on a known truth."""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

import allocation as al


class World(ABC):
    """A truth to sample, and the results so far as a table."""

    names: list[str]
    best: int
    options: dict[str, Any]

    @abstractmethod
    def table(self) -> dict[str, Any]: ...

    @abstractmethod
    def sample(self, counts: np.ndarray, rng: np.random.Generator) -> None: ...

    def counts(self, plan: al.Plan) -> np.ndarray:
        """The plan's batch, for each action."""
        return np.array(list(plan.batch.values()))

    @property
    def actions(self) -> int:
        return len(self.names)


class Tallies(World):
    """Arm i gives `values[k]` with the chance `chances[i, k]`."""

    def __init__(self, values: list[float], chances: np.ndarray) -> None:
        self.chances, self.tallies = chances, np.zeros(chances.shape, int)
        self.names = [f"arm {arm}" for arm in range(len(chances))]
        self.best = int((chances @ values).argmax())
        self.options = {"levels": {f"level {k}": value for k, value in enumerate(values)}}

    def table(self) -> dict[str, Any]:
        return {"arm": self.names, **dict(zip(self.options["levels"], self.tallies.T, strict=True))}

    def sample(self, counts: np.ndarray, rng: np.random.Generator) -> None:
        self.tallies += rng.multinomial(counts, self.chances)


class PairedRows(World):
    """A column for each arm. Rows are drawn from `population`, and an arm fills the first few."""

    def __init__(self, population: np.ndarray, paired: bool = True) -> None:
        self.population, self.blocks = population, [population[:0]]
        self.names = [f"arm {arm}" for arm in range(population.shape[1])]
        self.best = int(population.mean(axis=0).argmax())
        self.options = {"arm_columns": self.names, "unpaired": not paired}
        if not np.isin(population, (0, 1)).all():
            self.options["family"] = "gaussian"

    def table(self) -> dict[str, Any]:
        return dict(zip(self.names, np.vstack(self.blocks).T, strict=True))

    def sample(self, counts: np.ndarray, rng: np.random.Generator) -> None:
        rows = rng.choice(self.population, counts.max())
        if self.options["unpaired"]:
            rows = np.column_stack([rng.choice(each, len(rows)) for each in self.population.T])
        self.blocks.append(np.where(np.arange(len(rows))[:, None] < counts, rows, np.nan))


class RandomDuels(World):
    """Bradley–Terry duels."""

    def __init__(self, scores: np.ndarray) -> None:
        self.names, self.best = [f"arm {arm}" for arm in range(len(scores))], int(scores.argmax())
        self.pairs, self.options = list(combinations(self.names, 2)), {}
        self.chances = 1 / (1 + np.exp([b - a for a, b in combinations(scores, 2)]))
        self.results = np.zeros((2, len(self.pairs)), int)

    @property
    def actions(self) -> int:
        return len(self.pairs)

    def table(self) -> dict[str, Any]:
        (left, right), (won, lost) = zip(*self.pairs, strict=True), self.results
        return {"left": left, "right": right, "left wins": won, "right wins": lost}

    def counts(self, plan: al.Plan) -> np.ndarray:
        asked = {(duel.first, duel.second): duel.next for duel in plan.duels or ()}
        return np.array([asked.get(pair, 0) + asked.get(pair[::-1], 0) for pair in self.pairs])

    def sample(self, counts: np.ndarray, rng: np.random.Generator) -> None:
        won = rng.binomial(counts, self.chances)
        self.results += [won, counts - won]


class Run(NamedTuple):
    samples: int
    correct: bool
    capped: bool
    covered: bool | None
    """Whether the forecast's range held the outcome, if the run lasted until the forecast."""


def campaign(
    world: World,
    batch: int,
    seed: int,
    *,
    equal: bool = False,
    look: int = 0,
    rounds: int = 2000,
) -> Run:
    """Start with an equal batch, then follow the plan until it says stop. Forecast once."""
    rng, low, high = np.random.default_rng(seed), None, None
    even = counts = np.full(world.actions, max(batch // world.actions, 1))
    spent = 0
    for done in range(1, rounds + 1):
        world.sample(counts, rng)
        spent += int(counts.sum())
        size = None if equal else batch
        plan = al.plan(world.table(), batch=size, forecast=done == look, **world.options)
        if plan.stop:
            break
        if needed := plan.samples_needed:
            ends = needed.equal_shares if equal else needed
            low, high = spent + (ends.low or np.inf), spent + (ends.high or np.inf)
        counts = even if equal else world.counts(plan)

    # The stop is seen only at the end of a batch, so take the middle of the last one.
    covered = None if low is None else bool(low <= spent - counts.sum() / 2 <= high)
    return Run(spent, plan.answer == [world.names[world.best]], not plan.stop, covered)
