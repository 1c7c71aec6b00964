"""A measured figure beside its target."""

import math
from typing import Literal, NamedTuple

from dynamics import Estimate

Status = Literal["held", "undecided", "FAILED", "noted"]
Value = float | Estimate


class Claim(NamedTuple):
    """That `measured` lies from `least` to `most`. An exact figure is an interval of one point."""

    work: str
    measured: Estimate
    least: float
    most: float
    unit: str
    detail: str

    @property
    def verdict(self) -> Status:
        """It held if the whole interval is on target, and failed if none of it is."""
        _, low, high = self.measured
        if (self.least, self.most) == (-math.inf, math.inf):
            return "noted"
        if self.least <= low and high <= self.most:
            return "held"
        return "undecided" if self.least <= high and low <= self.most else "FAILED"

    @property
    def result(self) -> str:
        """The figure in words, to about two digits of its interval's width."""
        mean, low, high = self.measured
        if not 0 < high - low < math.inf:
            return _number(mean, 4) + self.unit
        places = 1 - math.floor(math.log10(high - low))
        spec = ".2g" if max(abs(low), abs(high)) < 1e-4 else f",.{max(places, 0)}f"
        return f"{mean:{spec}}{self.unit} ({low:{spec}} to {high:{spec}})"

    @property
    def target(self) -> str:
        least, most = _number(self.least, 5), _number(self.most, 5)
        if self.least == -math.inf:
            return "" if self.most == math.inf else f"≤ {most}{self.unit}"
        return f"≥ {least}{self.unit}" if self.most == math.inf else f"{least} to {most}{self.unit}"


def between(
    work: str, value: Value, least: float, most: float, unit: str = "", detail: str = ""
) -> Claim:
    """With the unit "%", give the value and the target as shares."""
    scale = 100.0 if unit == "%" else 1.0
    ends = value if isinstance(value, Estimate) else (value, value, value)
    measured = Estimate(*(scale * float(end) for end in ends))
    return Claim(work, measured, scale * float(least), scale * float(most), unit, detail)


def at_least(work: str, value: Value, target: float, unit: str = "", detail: str = "") -> Claim:
    return between(work, value, target, math.inf, unit, detail)


def at_most(work: str, value: Value, target: float, unit: str = "", detail: str = "") -> Claim:
    return between(work, value, -math.inf, target, unit, detail)


def noted(work: str, value: Value, unit: str = "", detail: str = "") -> Claim:
    """A figure with no target. It counts neither as held nor as failed."""
    return between(work, value, -math.inf, math.inf, unit, detail)


def _number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.{digits}g}"
