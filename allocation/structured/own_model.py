"""A proven stopping rule for a model of one's own. docs/structured-sampling.md has the proof."""

import math
from abc import abstractmethod
from typing import Any

from allocation.arms.models import Arms
from allocation.core.interface import Floats, Pitfalls
from allocation.structured.base import Record
from allocation.structured.cells import blank, checked_arms, empty_record, smoothed_means
from allocation.structured.mixtures import mixed


class MixtureObservations(Record):
    """The outcomes of any model in which each action has a law of a known one-parameter family.

    A subclass defines `pitfalls_at`, and can then be simulated, run live and saved.

    Args:
        arms: The family of each action, such as `Gaussian(means, sd)`. The means are not read.
        design: The arguments of the subclass's constructor, by name, to be saved as JSON.
    """

    def __init__(self, arms: Arms, /, **design: Any) -> None:
        super().__init__(checked_arms("arms", arms, 1, known_noise=True).actions, **design)
        self.parts = [empty_record(blank(arms))]

    @abstractmethod
    def pitfalls_at(self, means: Floats) -> Pitfalls | None:
        """The pitfalls of the answer at some sample means of the actions; None if there is none.

        They must cover every ϑ at which that answer is wrong, and C_x(p) must be no more than the
        least Σ p_i d(means_i, ϑ_i) over the ϑ in pitfall x.
        """

    def estimate(self) -> Pitfalls | None:
        return self.pitfalls_at(smoothed_means(self.parts[0])) if self.counts.all() else None

    def margins(self, delta: float) -> tuple[Pitfalls, Floats] | None:
        if not self.counts.all() or (pitfalls := self.pitfalls_at(self.parts[0].means)) is None:
            return None
        weights, regrets = mixed(self.parts[0])
        return pitfalls, pitfalls.evaluate(weights).values - regrets.sum() + math.log(delta)
