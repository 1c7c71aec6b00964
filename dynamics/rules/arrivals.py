"""Contexts that arrive by themselves: only the arm is ours to choose."""

from typing import Any, NamedTuple

import numpy as np

from allocation.core.interface import Floats
from dynamics.rules.rule import Rule, consents


class InContext(NamedTuple):
    """A copy of one rule for each context, which sees only that context's block of actions."""

    rules: list[Rule]
    memory: Floats
    """Theirs, one after another."""

    @classmethod
    def of(cls, rules: list[Any]) -> "InContext":
        memories = np.zeros((len(rules), len(rules[0].memory)))
        pairs = zip(rules, memories, strict=True)
        return cls([rule._replace(memory=own) for rule, own in pairs], memories.reshape(-1))

    def consents(self, tracker: Any) -> bool:
        return all(consents(rule, tracker) for rule in self.rules)
