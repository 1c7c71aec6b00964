"""The families by name, and the step from arm summaries to a model."""

import math
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.models import FAMILIES, Arms
from allocation.core.interface import Floats


class Family(StrEnum):
    BERNOULLI = "bernoulli"
    EXPONENTIAL = "exponential"
    GAUSSIAN = "gaussian"
    GAUSSIAN_UNKNOWN_SD = "gaussian-unknown-sd"
    POISSON = "poisson"

    @property
    def kind(self) -> type[Arms]:
        return FAMILIES[self.title().replace("-", "")]

    @property
    def has_sd(self) -> bool:
        return self.kind.knows_sd or self.kind.learns_sd

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of an outcome."""
        return self.kind.support

    @property
    def is_bounded(self) -> bool:
        return all(map(math.isfinite, self.bounds))

    @classmethod
    def of(cls, kind: type[Arms]) -> "Family":
        return next(family for family in cls if issubclass(kind, family.kind))

    def model(self, means: ArrayLike, sd: ArrayLike) -> Arms:
        """The model with these means. Only the Gaussian families use `sd`."""
        return self.kind(means, *([sd] if self.has_sd else []))


def pooled_sd(n: Floats, sds: Floats) -> float:
    """The pooled standard deviation of the arms that show some spread; NaN if none does."""
    spread = sds > 0
    if not spread.any():
        return math.nan
    return math.sqrt(np.average(sds[spread] ** 2, weights=n[spread] - 1))
