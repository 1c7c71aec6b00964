"""A measured figure beside its target."""

from typing import NamedTuple


class Claim(NamedTuple):
    work: str
    measured: str
    target: str
    held: bool
    detail: str


def at_least(work: str, value: float, target: float, unit: str = "", detail: str = "") -> Claim:
    return Claim(work, f"{value:.4g}{unit}", f"≥ {target:g}{unit}", bool(value >= target), detail)


def at_most(work: str, value: float, target: float, unit: str = "", detail: str = "") -> Claim:
    return Claim(work, f"{value:.3g}{unit}", f"≤ {target:g}{unit}", bool(value <= target), detail)
