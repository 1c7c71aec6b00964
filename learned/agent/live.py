"""A trained agent at work on one real problem."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.interface import Floats, Ints
from learned.networks.explorer import Cursor, Explorer
from learned.tasks.bandits import SINGLE
from learned.tasks.interface import Task

PriorCheck = Callable[[Ints, Floats], str | None]
"""From the actions and observations so far, why the prior makes them implausible, if it does."""


class Exploration:
    """Call `ask`, make that query and `tell` the result, until `done`; then read `answer`.

    While the observations are implausible under its prior, the agent holds back: see `objection`.
    """

    def __init__(self, explorer: Explorer, level: float, check: PriorCheck | None = None) -> None:
        self._explorer, self._level, self._check = explorer, level, check
        self._actions = np.zeros(explorer.plan.horizon, int)
        self._observations = np.zeros((explorer.plan.horizon, explorer.shape.observed))
        self._cursor, self._reason = Cursor(explorer, 1), ""
        self._decode()
        self._before = self._belief

    @property
    def samples(self) -> int:
        return self._cursor.cache.time

    @property
    def done(self) -> bool:
        """Whether the agent has chosen to stop or has reached its horizon, with no `objection`."""
        return not self._reason and (self._stops or self._spent)

    @property
    def objection(self) -> str | None:
        """Why the agent can't judge these observations, and what to do. More may clear it."""
        if not self._reason:
            return None
        return (
            f"the observations are implausible under the agent's prior: {self._reason}. It won't "
            f"stop or claim confidence while that is so. {self._explorer.plan.task.remedy}"
        )

    @property
    def chances(self) -> np.ndarray:
        """The chance that each hypothesis is right; under an `objection`, that before any data."""
        return (self._before if self._reason else self._belief).chances[0].cpu().numpy().copy()

    @property
    def answer(self) -> Any:
        """The likeliest answer so far. Under an `objection` it is a mere guess."""
        return self._explorer.plan.task.answer(int(self._belief.chances.argmax()))

    @property
    def history(self) -> list[tuple[int, Any]]:
        """Each action that was told, with its observation."""
        values = self._observations[: self.samples]
        values = values[:, 0] if values.shape[1] == 1 else values
        return list(zip(self._actions[: self.samples].tolist(), values.tolist(), strict=True))

    def ask(self) -> int:
        """The next action. Under an `objection` it is the least tried, to test the prior afresh."""
        self._refuse_if_over()
        return int((self._cursor.tally[..., 0] if self._reason else self._belief.costs).argmin())

    def tell(self, action: int, observation: ArrayLike) -> None:
        """Record a result, which need not be for the action asked. Bad input changes nothing."""
        self._refuse_if_over()
        shape = self._explorer.shape
        action = validation.integer("action", action, 0, shape.actions - 1)
        if not shape.repeatable and self._cursor.tally[0, 0, action, 0] > 0:
            raise ValueError(f"action {action} was told already, and this task has no repeats")
        values = checked_observation(self._explorer.plan.task, observation)
        t, objected, device = self.samples, self._reason, self._explorer.device
        self._actions[t], self._observations[t] = action, values
        if self._check:
            self._reason = self._check(self._actions[: t + 1], self._observations[: t + 1]) or ""
        self._cursor.advance(
            torch.tensor([action], device=device),
            torch.tensor(values[None], dtype=torch.float32, device=device),
        )
        self._decode()
        if self._reason and not objected:
            warnings.warn(str(self.objection), stacklevel=2)

    @property
    def _spent(self) -> bool:
        return self.samples == self._explorer.plan.horizon

    def _decode(self) -> None:
        self._belief = self._cursor.decode()
        self._stops = bool(self._explorer.margin(self._belief) >= self._level)

    def _refuse_if_over(self) -> None:
        if self.done:
            raise ValueError(f"the exploration is done, with the answer {self.answer}")
        if self._spent:
            raise ValueError(f"all {self.samples} queries are spent, and {self.objection}")

    def __repr__(self) -> str:
        state = f", objection={self._reason!r}" if self._reason else ""
        return f"Exploration(samples={self.samples}, done={self.done}, answer={self.answer}{state})"


def checked_observation(task: Task, observation: ArrayLike) -> np.ndarray:
    values, size = validation.array("observation", observation, SINGLE).ravel(), task.shape.observed
    if len(values) != size:
        raise ValueError(f"observation must have size {size}, not {len(values)}")
    task.check(values.item() if size == 1 else values)
    return values
