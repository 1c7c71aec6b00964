"""Rules for contexts that arrive by themselves: only the arm is ours to choose."""

from typing import Any

import numpy as np
from numpy.random import Generator

from allocation.interface import Floats
from allocation.wording import listing
from dynamics.sampling.rule import pick
from dynamics.sampling.structured import PlainBoard, PlainOptimum


class InContext:
    """A named rule, within the block of actions of the context at hand.

    Where the board has no context, as in a simulation, one is drawn.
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

    def choose(self, board: PlainBoard, rng: Generator) -> int:
        contexts, context = len(self.frequencies), board.context
        if context is None:
            context = pick(self.frequencies, contexts, rng.random())
        arms = len(board.counts) // contexts
        block = slice(context * arms, (context + 1) * arms)
        counts = board.counts[block]
        # As elsewhere, an arm with fewer than √(t/K) samples comes first.
        rule = RULES["uniform" if arms * counts.min() ** 2 <= counts.sum() else self.name]
        return block.start + rule(self, board, block, rng)

    def _uniform(self, board: PlainBoard, block: slice, rng: Generator) -> int:
        return int(board.counts[block].argmin())

    def _ids(self, board: PlainBoard, block: slice, rng: Generator) -> int:
        chances = self._directed(board, block)
        return pick(chances, len(chances), rng.random())

    def _tracking(self, board: PlainBoard, block: slice, rng: Generator) -> int:
        shares, counts = self._aim(board)[block], board.counts[block]
        return int((shares * counts.sum() - shares.sum() * counts).argmax())

    def _directed(self, board: PlainBoard, block: slice) -> Floats:
        """The chance of each arm, against the lowest pitfall on which this context has a say.

        h^x asks for more of some contexts than will come. So follow it as far as the scarcest
        allows, and in the others fill up with the shares so far. That is the projected flow.
        """
        counts, involved = board.counts[block], board.gradients[:, block].any(axis=1)
        if not involved.any():
            return 1.0 * (np.arange(len(counts)) == counts.argmin())
        board.now[0]["pitfall"] = x = int(np.where(involved, board.scores, np.inf).argmin())
        h = board.evidence_shares(x).reshape(len(self.frequencies), -1) / self.frequencies[:, None]
        wanted = h.ravel()[block] / h.sum(axis=1).max()
        return wanted + (1 - wanted.sum()) * counts / counts.sum()

    def _aim(self, board: PlainBoard) -> Floats:
        shares = np.ones(len(board.counts))
        if self.optimum is None and board.values.min() > 0:
            self.target.aim(board, shares)
        return shares if self.optimum is None else self.optimum


RULES = {
    "kkt-ids": InContext._ids,
    "uniform": InContext._uniform,
    "oracle": InContext._tracking,
    "track-and-stop": InContext._tracking,
    "d-tracking": InContext._tracking,
}
