"""The `Observations` of independent arms that are compared within periods."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.models import Arms
from allocation.arms.observations import ArmObservations
from allocation.arms.periods import Periods
from allocation.arms.verdicts import rivals_at
from allocation.core.interface import Evidence, Ints, Names
from allocation.families.divergences import require
from allocation.stopping.cells import Cells


class PeriodObservations(ArmObservations):
    """The totals are those of all periods. An outcome is added to the `current` one."""

    def __init__(self, family: type[Arms], arms: int, query: Any, sd: ArrayLike | None) -> None:
        super().__init__(family, arms, query, sd)
        require(family, "within_periods", "comparing arms by period")
        self.current = ""
        self.periods: dict[str, ArmObservations] = {}

    def add(self, action: int, outcome: Any) -> None:
        super().add(action, outcome)
        if self.current not in self.periods:
            empty = ArmObservations(self.family, len(self.counts), self.query, self.sd)
            self.periods[self.current] = empty
        self.periods[self.current].add(action, outcome)

    def during(self, periods: Sequence[str]) -> Self:
        """A view in which just these periods are compared."""
        part = copy.copy(self)
        part.periods = {name: self.periods[name] for name in periods if name in self.periods}
        return part

    def among(self, arms: Ints) -> Self:
        part = super().among(arms)
        part.periods = {name: seen.among(arms) for name, seen in self.periods.items()}
        return part

    def extended(self, sd: float | None = None) -> Self:
        wider = super().extended(sd)
        wider.periods = {name: seen.extended(sd) for name, seen in self.periods.items()}
        wider.current = self.current
        return wider

    @property
    def cells(self) -> Cells:
        if not self.periods:
            return Cells(*np.zeros((4, 1, len(self.counts))))
        return Cells(*np.concatenate([seen.cells for seen in self.periods.values()], axis=1))

    def compared(self) -> Periods:
        return Periods(self.family, self.known_sd, self.cells)

    def evidence(self, delta: float, names: Names = None) -> Evidence:
        if not self.periods:
            return Evidence(None, -np.inf, ())
        periods = self.compared()
        pitfalls = rivals_at(self.model_at(periods.filled(self.query)), self.query)
        return Evidence.against(pitfalls, periods.compare(self.query, delta).margins, names)

    def state(self) -> dict[str, Any]:
        periods = {name: seen.tallies() for name, seen in self.periods.items()}
        return super().state() | {"periods": list(periods.items()), "current": self.current}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        restored = super().restore(state)
        restored.current = state["current"]
        for name, tallies in state["periods"]:
            restored.periods[name] = ArmObservations.restore(state | tallies)
        return restored
