"""Everything that decides what a training run produces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from allocation.core import validation
from allocation.core.wording import listing
from learned.networks.rules import RULES, Fixed, Policy
from learned.settings import Settings
from learned.tasks.interface import Task

DELTA = validation.Range(1e-5, 1 - 1e-5, "between 0 and 1, and at least 1e-5")


@dataclass(frozen=True)
class TrainingPlan:
    task: Task
    delta: float | None
    budget: int | None
    rule: str | Sequence[int]
    seed: int
    settings: Settings

    def __post_init__(self) -> None:
        if (self.delta is None) == (self.budget is None):
            raise ValueError("give either delta, for fixed confidence, or budget, but not both")
        checked: dict[str, object] = {"seed": validation.integer("seed", self.seed, 0)}
        if self.delta is not None:
            checked["delta"] = validation.number("delta", self.delta, DELTA)
        else:
            checked["budget"] = validation.integer("budget", self.budget, 1)
        shape = self.task.shape
        if isinstance(self.rule, Iterable) and not isinstance(self.rule, str):
            checked["rule"] = tuple(
                validation.integer("each action of rule", action, 0, shape.actions - 1)
                for action in self.rule
            )
            if len(self.rule) < (self.budget or 1):
                raise ValueError(f"rule must list at least {self.budget or 1} actions")
            if not shape.repeatable and len(set(self.rule)) < len(self.rule):
                raise ValueError("rule repeats an action, which this task does not allow")
        elif self.rule not in RULES:
            raise ValueError(
                f"there is no rule {self.rule!r}, only {listing(list(RULES))}, or a list of actions"
            )
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if not shape.repeatable and self.horizon > shape.actions:
            raise ValueError(
                f"{self.horizon} queries are too many for {shape.actions} actions that can't repeat"
            )

    @property
    def horizon(self) -> int:
        return self.budget or (
            self.task.shape.horizon if isinstance(self.rule, str) else len(self.rule)
        )

    @property
    def sampler(self) -> Policy:
        return RULES[self.rule] if isinstance(self.rule, str) else Fixed(tuple(self.rule))
