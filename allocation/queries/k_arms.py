"""The queries that are answered by any k of the right arms."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from allocation.core import validation
from allocation.core.interface import Floats, Ints
from allocation.queries import ties
from allocation.queries.choices import Flags, Node, Partial
from allocation.queries.query import OrderQuery
from allocation.queries.subclasses import redefined
from allocation.queries.terms import Table


@dataclass(frozen=True)
class ChoiceQuery(OrderQuery):
    """A query answered by k arms.

    Of several right answers `solve` takes the easiest to prove, unless `answer` fixes one. The
    abstract methods serve that search. They take each arm's merit, which is `sign` times its mean.
    """

    k: int
    _: KW_ONLY
    answer: Sequence[int] | None = None

    def __post_init__(self) -> None:
        validation.integer("k", self.k, 1)

    def cut(self) -> int:
        return self.k

    def choose(self, means: Floats) -> tuple[Ints, Ints]:
        ties.need_rivals(means)
        validation.integer("k", self.k, 1, len(means) - 1)
        if self.answer is None:
            order = self.ranked(means)
            return order[: self.k], order[self.k :]
        given = np.ravel(self.answer).tolist()
        chosen = [validation.integer("each arm of answer", arm, 0, len(means) - 1) for arm in given]
        if not len(chosen) == len(set(chosen)) == self.k:
            raise ValueError(f"answer must list k={self.k} different arms, not {self.answer!r}")
        return self.split(means, chosen)

    def blank(self, arms: int) -> list[int]:
        return [-1] * self.k

    def answers(self, means: Floats) -> list[Any]:
        if isinstance(self.answer, Partial):
            return [self.answer]
        inside, outside = self.choose(means)
        self.refuse_wrong(means, inside, outside)
        return [np.sort(inside).tolist()]

    def table(self, means: Floats, answer: Any) -> Table:
        if not isinstance(answer, Partial):
            return super().table(means, answer)
        arms = np.concatenate(answer)
        table = super().table(means[arms], np.arange(len(answer.inside)))
        table.terms["arm"] = arms[table.terms["arm"]]
        return table

    @property
    def chooses(self) -> bool:
        """A subclass with answers or pitfalls of its own is solved for just those that it lists."""
        return self.answer is None and not redefined(self)

    @abstractmethod
    def refuse_wrong(self, means: Floats, inside: Ints, outside: Ints) -> None:
        """Raise unless this answer is right. Each side comes best first."""

    @abstractmethod
    def forced(self, merits: Floats, best: Flags) -> tuple[Flags, Flags]:
        """The arms that must be inside, and outside, any right answer no better than `best`."""

    @abstractmethod
    def levels(self, merits: Floats, best: Flags) -> tuple[float, float]:
        """The merits to which an arm inside can fall, or one outside rise, to make it wrong."""

    @abstractmethod
    def relaxed(self, node: Node) -> Partial:
        """A partial answer that is at least as easy as any in the node."""

    @abstractmethod
    def cover(self, merits: Floats, order: Ints, most: int) -> Iterator[tuple[Partial, int]]:
        """Partial answers, and how many pitfalls each has, up to `most`.

        Every right answer has one of all those pitfalls, or one that is harder to rule out.
        """
