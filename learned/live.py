"""A trained agent at work on one real problem."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from allocation import validation
from learned.explorer import Cursor, Explorer
from learned.tasks.bandits import SINGLE
from learned.tasks.interface import Task


class Exploration:
    """Call `ask`, make that query and `tell` the result, until `done`; then read `answer`."""

    def __init__(self, explorer: Explorer, level: float) -> None:
        self._explorer, self._level = explorer, level
        self._cursor = Cursor(explorer, 1)
        self._belief = self._cursor.think()

    @property
    def samples(self) -> int:
        return self._cursor.cache.time

    @property
    def done(self) -> bool:
        """Whether the agent has chosen to stop, or has reached its horizon."""
        stops = self._explorer.margin(self._belief) >= self._level
        return self.samples == self._explorer.plan.horizon or bool(stops)

    @property
    def chances(self) -> np.ndarray:
        """The inference network's chance that each hypothesis is right."""
        return self._belief.chances[0].cpu().numpy().copy()

    @property
    def answer(self) -> Any:
        """The likeliest answer so far."""
        return self._explorer.plan.task.answer(int(self._belief.chances.argmax()))

    def ask(self) -> int:
        self._refuse_if_done()
        return int(self._belief.costs.argmin())

    def tell(self, action: int, observation: ArrayLike) -> None:
        """Record a result, which need not be for the action asked. Bad input changes nothing."""
        self._refuse_if_done()
        shape = self._explorer.shape
        action = validation.integer("action", action, 0, shape.actions - 1)
        if not shape.repeatable and self._cursor.tally[0, 0, action, 0] > 0:
            raise ValueError(f"action {action} was told already, and this task has no repeats")
        values = checked_observation(self._explorer.plan.task, observation)
        device = self._explorer.device
        self._cursor.advance(
            torch.tensor([action], device=device),
            torch.tensor(values[None], dtype=torch.float32, device=device),
        )
        self._belief = self._cursor.think()

    def _refuse_if_done(self) -> None:
        if self.done:
            raise ValueError(f"the exploration is done, with the answer {self.answer}")

    def __repr__(self) -> str:
        return f"Exploration(samples={self.samples}, done={self.done}, answer={self.answer})"


def checked_observation(task: Task, observation: ArrayLike) -> np.ndarray:
    values, size = validation.array("observation", observation, SINGLE).ravel(), task.shape.observed
    if len(values) != size:
        raise ValueError(f"observation must have size {size}, not {len(values)}")
    task.check(values.item() if size == 1 else values)
    return values
