"""The result of `simulate`."""

import math
import pathlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allocation.core.interface import Floats, Ints
from dynamics.simulation import archives

SETTINGS = ("rule", "delta", "budget", "threshold", "seed")
COLUMNS = ("stopping_times", "correct", "capped", "counts", "frequencies")


class Estimate(NamedTuple):
    """A mean over runs, with its 95% interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


class Samples(Estimate):
    """The mean stopping time. A capped run counts as the cap, so with any it is a lower bound."""

    capped = 0
    """How many runs were capped."""

    def __format__(self, spec: str) -> str:
        return self._qualified(super().__format__(spec))

    def __repr__(self) -> str:
        return self._qualified(repr(Estimate(*self)))

    def _qualified(self, plain: str) -> str:
        return f"at least {plain}, with {self.capped:,} capped" if self.capped else plain


def proportion(events: int, trials: int) -> Estimate:
    """`events` out of `trials`, with Clopper and Pearson's exact 95% interval."""
    from scipy.special import betaincinv

    if not 0 <= events <= trials or not trials:
        raise ValueError(f"events must be from 0 to trials > 0, not {events!r} of {trials!r}")
    low = betaincinv(events, trials - events + 1, 0.025) if events else 0.0
    high = betaincinv(events + 1, trials - events, 0.975) if events < trials else 1.0
    return Estimate(events / trials, float(low), float(high))


def average(values: ArrayLike) -> Estimate:
    """The mean of independent values, with Student's 95% interval."""
    from scipy.special import stdtrit

    values = np.asarray(values, float)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"values must be a list of some numbers, not of the shape {values.shape}")
    mean, count = float(values.mean()), len(values)
    if count == 1 or math.isinf(mean):
        return Estimate(mean, -math.inf, math.inf)
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count))
    return Estimate(mean, mean - half, mean + half)


def lower_bound(gamma: float, delta: float) -> float:
    """kl(δ, 1−δ)/Γ*: no δ-correct rule has a smaller mean stopping time, if one answer is right."""
    return max(1 - 2 * delta, 0) * math.log((1 - delta) / delta) / gamma


class Path(NamedTuple):
    """Each run at the recorded times. After a run has stopped, its entries are NaN."""

    t: Ints
    p: Floats
    """The shares, by run, time and arm."""
    correct: Floats
    """1 where the answer so far is right, by run and time."""
    log_posterior_error: Floats | None
    """The log of the posterior probability that it is wrong, if that was asked for."""


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Runs of one rule on one model. Each array has a row for each run."""

    rule: str
    delta: float | None
    budget: int | None
    threshold: str | None
    seed: int
    stopping_times: Ints
    """The number of samples. A capped run has the cap."""
    correct: NDArray[np.bool_]
    """Whether the last answer was right, in capped runs too."""
    capped: NDArray[np.bool_]
    counts: Ints
    path: Path | None = None
    frequencies: Floats | None = None
    """How often the rule detected each pitfall of the true answer, as shares."""

    @property
    def samples(self) -> Samples:
        """The mean stopping time, and how many runs were `capped`, which makes it too low."""
        mean, low, high = average(self.stopping_times)
        if self.budget is not None:  # every run takes it all
            low = high = mean
        samples = Samples(mean, max(low, 1.0), high)
        samples.capped = int(self.capped.sum())
        return samples

    @property
    def error(self) -> Estimate:
        """The share of runs that ended on a wrong answer."""
        return proportion(int((~self.correct).sum()), len(self.correct))

    def table(self) -> Any:
        """A pandas DataFrame with a row for each run."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in SETTINGS[:-1]}
        columns |= {"run": np.arange(len(self.correct)), "samples": self.stopping_times}
        columns |= {"correct": self.correct, "capped": self.capped}
        return pd.DataFrame(columns | {f"count_{arm}": n for arm, n in enumerate(self.counts.T)})

    def save(self, path: str | pathlib.Path) -> None:
        """Write a NumPy archive, atomically. It replaces no file but another simulation."""
        arrays = {name: getattr(self, name) for name in COLUMNS}
        arrays |= {f"path_{k}": v for k, v in (self.path._asdict() if self.path else {}).items()}
        present = {name: array for name, array in arrays.items() if array is not None}
        settings = {name: getattr(self, name) for name in SETTINGS}
        archives.write(pathlib.Path(path), settings, present)

    @classmethod
    def load(cls, path: str | pathlib.Path) -> Self:
        """Read what `save` wrote. A damaged file raises `ValueError`."""
        header, arrays = archives.read(pathlib.Path(path))
        needed = {*SETTINGS, *COLUMNS} - {"frequencies"}
        if any(name.startswith("path_") for name in arrays):
            needed |= {"frequencies", "path_t", "path_p", "path_correct"}
        if missing := needed - {*header, *arrays}:
            raise ValueError(f"{path} is damaged: it has no {min(missing)}")
        fields: dict[str, Any] = {name: header[name] for name in SETTINGS}
        fields |= {name: arrays.get(name) for name in COLUMNS}
        if "path_t" in arrays:
            fields["path"] = Path._make(arrays.get(f"path_{name}") for name in Path._fields)
        return cls(**fields)

    def __repr__(self) -> str:
        setting = (
            f"budget {self.budget:,}" if self.budget else f"δ={self.delta:g}, {self.threshold}"
        )
        lines = [f"Simulation of {self.rule} ({setting}): {len(self.correct):,} runs"]
        if self.budget is None:
            lines.append(f"  samples  {self.samples:,.0f}")
        lines.append(f"  error    {self.error:.2g}")
        if self.capped.any():
            lines.append(
                f"  capped   {self.capped.sum():,} at {self.stopping_times.max():,} samples"
            )
        return "\n".join(lines)
