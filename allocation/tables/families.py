"""The families by name, and the step from arm summaries to a model."""

import math
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms import models
from allocation.core.interface import Floats


class Family(StrEnum):
    BERNOULLI = "bernoulli"
    EXPONENTIAL = "exponential"
    GAUSSIAN = "gaussian"
    GAUSSIAN_UNKNOWN_SD = "gaussian-unknown-sd"
    POISSON = "poisson"

    @property
    def has_sd(self) -> bool:
        return self in (Family.GAUSSIAN, Family.GAUSSIAN_UNKNOWN_SD)

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of an outcome."""
        if self.has_sd:
            return -math.inf, math.inf
        return 0, 1 if self is Family.BERNOULLI else math.inf

    @property
    def kind(self) -> type[models.Arms]:
        return type(self.model([1.0], 1.0))

    @classmethod
    def of(cls, kind: type[models.Arms]) -> "Family":
        return next(family for family in cls if family.kind is kind)

    def model(self, means: ArrayLike, sd: ArrayLike) -> models.Arms:
        """The model with these means. Only the Gaussian families use `sd`."""
        match self:
            case Family.BERNOULLI:
                return models.Bernoulli(means)
            case Family.EXPONENTIAL:
                return models.Exponential(means)
            case Family.GAUSSIAN:
                return models.Gaussian(means, sd)
            case Family.GAUSSIAN_UNKNOWN_SD:
                return models.GaussianUnknownSd(means, sd)
            case Family.POISSON:
                return models.Poisson(means)


def pooled_sd(n: Floats, sds: Floats) -> float:
    """The pooled standard deviation of the arms that show some spread; NaN if none does."""
    spread = sds > 0
    if not spread.any():
        return math.nan
    return math.sqrt(np.average(sds[spread] ** 2, weights=n[spread] - 1))
