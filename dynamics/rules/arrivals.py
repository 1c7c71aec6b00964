"""Contexts that arrive by themselves: only the arm is ours to choose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from allocation.core.interface import Floats
from dynamics.rules.rule import Rule, consents


@dataclass(frozen=True)
class InContext:
    """A copy of one rule for each context, which sees only that context's block of actions."""

    rules: list[Any]
    memory: Floats
    """Theirs, one after another."""

    @classmethod
    def of(cls, rules: list[Any]) -> "InContext":
        return cls(rules, np.zeros(len(rules) * len(rules[0].memory)))

    def rule(self, context: int) -> Rule:
        size = len(self.memory) // len(self.rules)
        return self.rules[context]._replace(memory=self.memory[context * size :][:size])

    def consents(self, tracker: Any) -> bool:
        return all(consents(self.rule(context), tracker) for context in range(len(self.rules)))
