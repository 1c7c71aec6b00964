"""Models with structure, and the records that read their data."""

from allocation.structured.bradley_terry import BradleyTerry, BradleyTerryObservations
from allocation.structured.condorcet import Condorcet, CondorcetObservations
from allocation.structured.nonparametric import (
    Bounded,
    BoundedObservations,
    HeavyTailed,
    HeavyTailedObservations,
)

__all__ = [
    "Bounded",
    "BoundedObservations",
    "BradleyTerry",
    "BradleyTerryObservations",
    "Condorcet",
    "CondorcetObservations",
    "HeavyTailed",
    "HeavyTailedObservations",
]
