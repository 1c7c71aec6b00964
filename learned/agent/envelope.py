"""A prior predictive check for a task that has none of its own, from the agent's own episodes."""

import numpy as np

from allocation.core.interface import Floats, Ints
from learned import devices
from learned.networks.episodes import play
from learned.networks.explorer import Explorer

EPISODES = 1000
COMPLAINTS = (
    "an observation is beyond the range of the task's",
    "the observations are shifted from the task's",
    "the observations are not spread as the task's are",
    "an observation is not a whole number, as the task's are",
)


class Envelope:
    """The highest scores in so many episodes. A real episode is implausible if it passes one.

    An episode from the prior is exchangeable with those, so it passes each with a chance of at
    most 1/(EPISODES + 1), whatever the task and the agent.
    """

    def __init__(self, explorer: Explorer) -> None:
        with devices.seeded(explorer.device, 0, "envelope"):
            task = explorer.plan.task.split("calibration")
            played = play(explorer, task, 2 * EPISODES).observations
        fitted, held_out = np.split(played.cpu().double().numpy(), 2)
        self.centre, self.spread = fitted.mean((0, 1)), fitted.std((0, 1)) + 1e-12
        self.limits = self._scores(held_out).max(1)

    def __call__(self, actions: Ints, observations: Floats) -> str | None:
        rounded = observations.astype(np.float32).astype(float)  # as the episodes were
        passed = self._scores(rounded[None])[:, 0] > self.limits
        return COMPLAINTS[passed.argmax()] if passed.any() else None

    def _scores(self, observations: Floats) -> Floats:
        """For each of the `COMPLAINTS`, each episode's highest score over times and components."""
        z = (observations - self.centre) / self.spread
        roots = np.sqrt(np.arange(1, z.shape[1] + 1))[:, None]
        scores = z, z.cumsum(1) / roots, (z**2 - 1).cumsum(1) / roots
        return np.abs([*scores, observations - observations.round()]).max((2, 3))
