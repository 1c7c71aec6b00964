"""Track-and-Stop within constraints on the shares (after Carlsson et al., 2024).

Each sample adds a feasible target to what the actions are owed, and goes to the one that is owed
most. The counts stay within K of the sum of the targets, so they meet the constraints at all times,
up to that. The constraints are part of the rule's name, so whatever stores a name keeps them.
"""

import json
import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.observations import ArmObservations
from allocation.core.interface import Floats, Observations
from allocation.core.wording import arms_in_words
from allocation.solvers import interior_point
from allocation.solvers.feasible import Constraints
from dynamics.rules.refitting import Refitting
from dynamics.rules.registry import FREE, OPTIMUM, Entry, Setting
from dynamics.rules.rule import Rule
from dynamics.rules.stopping import StoppingRule, make_stopping_rule
from dynamics.rules.tracking import Owed

PREFIX = "c-tracking "
PLAIN = "track-and-stop", "c-tracking"  # the rules that stand for it where there are no limits
ENTRY = Entry(lambda tracker, _: Owed(*np.zeros((2, len(tracker.counts)))), (OPTIMUM, FREE))


def tracking(
    *,
    constraints: tuple[ArrayLike, ArrayLike] | None = None,
    min_share: ArrayLike = 0.0,
    beta: float | None = None,
) -> str:
    """The name of the rule that tracks p* within limits on the shares, which are those of `solve`.

    Give it as the `rule` of `simulate`, `sweep` or `Experiment`.
    """
    given = {"constraints": constraints, "min_share": min_share, "beta": beta}
    limits = {name: value for name, value in given.items() if value is not None}
    return PREFIX + json.dumps(limits, default=lambda array: np.asarray(array).tolist())


def is_constrained(rule: Any) -> bool:
    return isinstance(rule, str) and rule.startswith(PREFIX + "{")


def assemble(name: str, seen: Observations, setting: Setting) -> tuple[Rule, Any, StoppingRule]:
    """The parts of a rule that `tracking` named."""
    limits, actions = json.loads(name.removeprefix(PREFIX)), len(seen.counts)
    given = limits.get("constraints"), limits.get("min_share", 0.0), limits.get("beta")
    driver = _Constrained(seen, Constraints.checked(actions, *given))
    ENTRY.check(PREFIX + "with constraints", driver.offers, setting.query)
    stopping = make_stopping_rule(driver, setting.query, setting.threshold, setting.delta)
    return driver.build(ENTRY, setting), driver, stopping


class _Constrained(Refitting):
    def __init__(self, seen: Observations, constraints: Constraints) -> None:
        if constraints.beta is not None and not seen.by_arm:
            raise ValueError("beta needs a model whose answers are among its actions")
        if not (allowed := constraints.feasible_set(None).allowed).all():
            closed = arms_in_words(np.flatnonzero(~allowed).tolist())
            raise ValueError(f"the constraints leave no share for {closed}, which a rule must try")
        self.constraints = constraints
        super().__init__(seen)

    def begin(self, environment: Any, rng: Any) -> None:
        super().begin(environment, rng)
        if isinstance(self.seen, ArmObservations):  # for the posterior error along a path
            self.sums, self.squares = self.seen.sums, self.seen.squares

    @cached_property
    def target(self) -> Floats:
        """p* at the fitted model, and for exploration a share of order 1/√t of an inner point."""
        actions, fitted = len(self.counts), self.pitfalls or None
        try:
            region = self.constraints.feasible_set(fitted)
        except ValueError:  # the answer so far can't have the share beta, but another may
            region, fitted = self.constraints.feasible_set(None), None
        inner = region.settled(np.ones(actions), 0.9)
        if fitted is None or not 0 < self.planes.values.min() < math.inf:
            return inner
        with np.errstate(all="ignore"):
            best = interior_point.solve(fitted, self.costs, region, 1e-3).p
        return best + (inner - best) * actions / math.sqrt(actions**2 + 4 * self.counts.sum())
