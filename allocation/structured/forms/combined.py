"""Several sets of pitfalls that one allocation must rule out together."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.core import validation
from allocation.core.evaluations import DenseEvaluation
from allocation.core.interface import Answer, Floats, Ints, Names, Pitfalls
from allocation.queries.choices import Choice

MOST_ACTIONS = 2_000


class Combined(Pitfalls):
    """The pitfalls of each part in turn. The weights of part k's own actions are `p @ maps[k]`."""

    def __init__(
        self, parts: Sequence[Pitfalls], maps: Sequence[Floats], answer: Answer, label: str = ""
    ) -> None:
        self.parts, self.maps, self.answer, self.label = list(parts), maps, answer, label
        self.actions = len(maps[0])

    @classmethod
    def side_by_side(cls, parts: Sequence[Pitfalls], label: str) -> Self:
        """Parts with as many actions each, which are ours in turn. The answer lists theirs."""
        maps = np.split(np.eye(len(parts) * parts[0].actions), len(parts), axis=1)
        return cls(parts, maps, [part.answer for part in parts], label)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def describe(self, x: int, names: Names = None) -> str:
        starts = self._starts()
        k = int(np.searchsorted(starts, x, side="right")) - 1
        words = self.parts[k].describe(x - int(starts[k]), names)
        return f"in {self.label} {k}, {words}" if self.label else words

    def evaluate(self, p: ArrayLike) -> DenseEvaluation:
        p = validation.weights(p, self.actions)
        each = [(part.evaluate(p @ to), to) for part, to in zip(self.parts, self.maps, strict=True)]

        def hessian(mu: Floats) -> Floats:
            shares = np.split(mu, self._starts()[1:])
            bent = [to @ at.hessian(own) for (at, to), own in zip(each, shares, strict=True)]
            return np.hstack(bent) @ np.hstack(self.maps).T

        # An arm with no weight can have an infinite slope, which must not spoil the zeros of a map.
        gradients = np.vstack([np.minimum(at.gradients, 1e200) @ to.T for at, to in each])
        return DenseEvaluation(p, np.concatenate([at.values for at, _ in each]), gradients, hessian)

    def rate(self, p: ArrayLike) -> float:
        p = validation.weights(p, self.actions)
        return min(part.rate(p @ to) for part, to in zip(self.parts, self.maps, strict=True))

    def guess(self) -> Floats:
        total = np.zeros(self.actions)
        for part, to in zip(self.parts, self.maps, strict=True):
            if len(part):
                own = part.guess()
                total += to @ (own / part.rate(own) / to.sum(axis=0).clip(1e-300) ** 2)
        return np.maximum(total, 1e-9 * total.max())

    def shortlist(self) -> Self:
        return self._each(lambda k, part: part.shortlist())

    def review(self, shortlist: Self, p: Floats, mu: Floats, rate: float) -> tuple[float, Self]:
        weights = np.split(mu, shortlist._starts()[1:])
        reviews = [
            part.review(short, p @ to, own, rate)
            for part, short, to, own in zip(
                self.parts, shortlist.parts, self.maps, weights, strict=True
            )
        ]
        return min(lowest for lowest, _ in reviews), shortlist._each(lambda k, _: reviews[k][1])

    def choice(self) -> Choice | None:
        """That of a lone part whose answer is ours. Its arms are not sampled one at a time."""
        own = self.parts[0].choice() if self.answer is self.parts[0].answer else None
        return own and own._replace(divergences=None)

    def smoothed(self, p: Floats, *, pinned: bool = False) -> Self:
        return self._each(lambda k, part: part.smoothed(p @ self.maps[k], pinned=pinned))

    def listing(self, shortlist: Self) -> tuple[Self, Ints]:
        lists = [part.listing(s) for part, s in zip(self.parts, shortlist.parts, strict=True)]
        shown = self._each(lambda k, _: lists[k][0])
        places = [start + own for start, (_, own) in zip(shown._starts(), lists, strict=True)]
        return shown, np.concatenate(places)

    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.parts[:-1])])

    def _each(self, change: Callable[[int, Pitfalls], Pitfalls]) -> Self:
        """With every part changed; but this very object if none was, which the solver notices."""
        parts = [change(k, part) for k, part in enumerate(self.parts)]
        if all(new is old for new, old in zip(parts, self.parts, strict=True)):
            return self
        changed = copy.copy(self)
        changed.parts = parts
        return changed


def refuse_wide(actions: int) -> None:
    if actions > MOST_ACTIONS:
        raise ValueError(f"this model takes up to {MOST_ACTIONS:,} actions, not {actions:,}")
