"""Rules for contexts that arrive by themselves: only the arm is ours to choose."""

from typing import Any

import numpy as np
from numpy.random import Generator

from allocation.core.interface import Floats
from allocation.core.wording import listing
from dynamics.rules.rule import pick
from dynamics.rules.tangent import PlainOptimum, TangentTracker


class InContext:
    """A named rule, within the block of actions of the context at hand.

    Where the tracker has no context, as in a simulation, one is drawn.
    """

    def __init__(self, name: Any, frequencies: Floats, optimum: Floats | None) -> None:
        if not (isinstance(name, str) and name in RULES):
            raise ValueError(
                f"where contexts arrive by themselves the rules are {listing(list(RULES))}, "
                f"not {name!r}"
            )
        if name == "oracle" and optimum is None:
            raise ValueError("the rule oracle needs the true optimum, which is not known here")
        self.name, self.frequencies, self.optimum = name, frequencies, optimum
        self.target, self.memory = PlainOptimum(), np.zeros(0)

    def choose(self, tracker: TangentTracker, rng: Generator) -> int:
        contexts, context = len(self.frequencies), tracker.context
        if context is None:
            context = pick(self.frequencies, contexts, rng.random())
        arms = len(tracker.counts) // contexts
        block = slice(context * arms, (context + 1) * arms)
        counts = tracker.counts[block]
        # As elsewhere, an arm with fewer than √(t/K) samples comes first.
        rule = RULES["uniform" if arms * counts.min() ** 2 <= counts.sum() else self.name]
        return block.start + rule(self, tracker, block, rng)

    def _uniform(self, tracker: TangentTracker, block: slice, rng: Generator) -> int:
        return int(tracker.counts[block].argmin())

    def _ids(self, tracker: TangentTracker, block: slice, rng: Generator) -> int:
        chances = self._directed(tracker, block)
        return pick(chances, len(chances), rng.random())

    def _tracking(self, tracker: TangentTracker, block: slice, rng: Generator) -> int:
        shares, counts = self._aim(tracker)[block], tracker.counts[block]
        return int((shares * counts.sum() - shares.sum() * counts).argmax())

    def _directed(self, tracker: TangentTracker, block: slice) -> Floats:
        """The chance of each arm, against the lowest pitfall on which this context has a say.

        h^x asks for more of some contexts than will come. So follow it as far as the scarcest
        allows, and in the others fill up with the shares so far. That is the projected flow.
        """
        counts, involved = tracker.counts[block], tracker.gradients[:, block].any(axis=1)
        if not involved.any():
            return 1.0 * (np.arange(len(counts)) == counts.argmin())
        tracker.now[0]["pitfall"] = x = int(np.where(involved, tracker.scores, np.inf).argmin())
        h = (
            tracker.evidence_shares(x).reshape(len(self.frequencies), -1)
            / self.frequencies[:, None]
        )
        wanted = h.ravel()[block] / h.sum(axis=1).max()
        return wanted + (1 - wanted.sum()) * counts / counts.sum()

    def _aim(self, tracker: TangentTracker) -> Floats:
        shares = np.ones(len(tracker.counts))
        if self.optimum is None and tracker.values.min() > 0:
            self.target.aim(tracker, shares)
        return shares if self.optimum is None else self.optimum


RULES = {
    "kkt-ids": InContext._ids,
    "uniform": InContext._uniform,
    "oracle": InContext._tracking,
    "track-and-stop": InContext._tracking,
    "d-tracking": InContext._tracking,
}
