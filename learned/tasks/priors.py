"""Laws from which each arm's mean is drawn, independently of the others."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from allocation.core.validation import FINITE, POSITIVE, number


class Prior(ABC):
    """A law for the arms' means."""

    @abstractmethod
    def draw(self, count: int, arms: int, device: torch.device) -> Tensor:
        """Means, as (count, arms)."""

    @property
    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of one arm's mean."""

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf


@dataclass(frozen=True)
class Uniform(Prior):
    """Means that are uniform between `low` and `high`."""

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if number("low", self.low, FINITE) >= number("high", self.high, FINITE):
            raise ValueError(f"low must be below high, not {self.low} against {self.high}")

    def draw(self, count: int, arms: int, device: torch.device) -> Tensor:
        return torch.empty(count, arms, device=device).uniform_(self.low, self.high)

    @property
    def moments(self) -> tuple[float, float]:
        return (self.low + self.high) / 2, (self.high - self.low) / math.sqrt(12)

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high


@dataclass(frozen=True)
class Normal(Prior):
    """Means from a normal law."""

    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        number("mean", self.mean, FINITE)
        number("sd", self.sd, POSITIVE)

    def draw(self, count: int, arms: int, device: torch.device) -> Tensor:
        return torch.empty(count, arms, device=device).normal_(self.mean, self.sd)

    @property
    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd


@dataclass(frozen=True)
class Beta(Prior):
    """Means with a density proportional to x^(a−1) (1−x)^(b−1)."""

    a: float
    b: float

    def __post_init__(self) -> None:
        number("a", self.a, POSITIVE)
        number("b", self.b, POSITIVE)

    def draw(self, count: int, arms: int, device: torch.device) -> Tensor:
        ones = torch.ones(count, arms, device=device)
        return torch.distributions.Beta(self.a * ones, self.b * ones, validate_args=False).sample()

    @property
    def moments(self) -> tuple[float, float]:
        mean = self.a / (self.a + self.b)
        return mean, math.sqrt(mean * (1 - mean) / (self.a + self.b + 1))

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0
