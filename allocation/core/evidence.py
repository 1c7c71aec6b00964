"""The result of a stopping rule, as numbers. Its words are made only when they are read."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from allocation.core.interface import Answer, Floats, Names, Pitfalls

MOST_RIVALS = 10_000  # to list; there can be millions, and nobody reads so many


class Remaining(NamedTuple):
    """The pitfalls that are not yet ruled out, likeliest first. The functions take a place."""

    margins: Floats
    arms: Callable[[int], tuple[int, ...]]
    describe: Callable[[int], str]


@dataclass(frozen=True)
class Evidence:
    """How sure the data make their own answer.

    `Evidence.against` makes it from numbers, and leaves the words until `rivals` is read. Made from
    words, it has NaN for `margins` and no `arms`.
    """

    answer: Answer | None
    """The answer so far, or None if the data give none yet."""
    margin: float
    """By how many nats the best-supported pitfall is ruled out. It is negative if one is not."""
    rivals: tuple[str, ...]
    """The pitfalls that remain, likeliest first."""

    @classmethod
    def against(cls, pitfalls: Pitfalls, margins: ArrayLike, names: Names = None) -> Self:
        """The evidence for `pitfalls.answer`, from the nats by which each pitfall is ruled out.

        A margin of NaN rules out nothing.
        """
        nats, names = np.fmax(np.asarray(margins, float), -np.inf), copy.copy(names)
        if nats.shape != (len(pitfalls),):
            raise ValueError(f"margins must have the shape ({len(pitfalls)},), not {nats.shape}")
        left = np.argsort(nats, kind="stable")[: min(np.count_nonzero(nats < 0), MOST_RIVALS)]
        remaining = Remaining(
            nats[left],
            lambda k: pitfalls.arms_in(int(left[k])),
            lambda k: pitfalls.describe(int(left[k]), names),
        )
        return cls._lazy(pitfalls.answer, float(nats.min(initial=np.inf)), remaining)

    @classmethod
    def of_parts(cls, parts: Sequence[Evidence], label: str) -> Self:
        """The evidence for all the answers of separate parts, each called `label` and a number."""
        order = np.argsort([part.margin for part in parts]).tolist()
        answers, each = [part.answer for part in parts], [part._remaining for part in parts]
        places = [(part, k) for part in order for k in range(len(each[part].margins))]
        remaining = Remaining(
            np.concatenate([each[part].margins for part in order]),
            lambda k: each[places[k][0]].arms(places[k][1]),
            lambda k: f"in {label} {places[k][0]}, {each[places[k][0]].describe(places[k][1])}",
        )
        return cls._lazy(None if None in answers else answers, parts[order[0]].margin, remaining)

    def renumbered(self, answer: Answer | None, arms: Sequence[int]) -> Self:
        """With another answer, and with `arms[i]` for each arm i. The words stay."""
        own = self._remaining
        remaining = own._replace(arms=lambda k: tuple(arms[arm] for arm in own.arms(k)))
        return self._lazy(answer, self.margin, remaining)

    @property
    def stop(self) -> bool:
        return self.margin >= 0

    @property
    def margins(self) -> Floats:
        """The margin of each of `rivals`, which is negative."""
        return self._remaining.margins

    @cached_property
    def arms(self) -> tuple[tuple[int, ...], ...]:
        """The arms of each of `rivals`, as `Pitfalls.arms_in` gives them."""
        return tuple(map(self._remaining.arms, range(len(self.margins))))

    @cached_property
    def _remaining(self) -> Remaining:
        return Remaining(np.full(len(self.rivals), np.nan), lambda _: (), self.rivals.__getitem__)

    @classmethod
    def _lazy(cls, answer: Answer | None, margin: float, remaining: Remaining) -> Self:
        """Without `rivals`, which `__getattr__` fills in."""
        found = cls.__new__(cls)
        vars(found).update(answer=answer, margin=margin, _remaining=remaining)
        return found

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> tuple[str, ...]:
            if name != "rivals" or "_remaining" not in vars(self):
                raise AttributeError(f"'Evidence' object has no attribute {name!r}")
            vars(self)[name] = tuple(map(self._remaining.describe, range(len(self.margins))))
            return self.rivals

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the words and numbers, and not the pitfalls behind them."""
        remaining = Remaining(self.margins, self.arms.__getitem__, self.rivals.__getitem__)
        return vars(self) | {"_remaining": remaining}
