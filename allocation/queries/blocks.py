"""Blocks of pitfalls over ranks: the parts from which every query is written.

Each block names some ways in which an answer could be wrong, by the ranks that the answer gives
the arms. docs/stopping.md proves the counts of `statements`.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from allocation.core import validation
from allocation.queries import layouts
from allocation.queries.layouts import RUN, Shape
from allocation.queries.ranks import INSIDE, OUTSIDE, RANKS, CutRule, Ranks, Top

Run = tuple[Ranks, float, float]
"""Some ranks, and the sign and the offset of their terms."""


class Block(ABC):
    """Some pitfalls of one form."""

    join: ClassVar[int]
    pools: ClassVar[bool] = False
    """Whether the evidence against one pitfall can come from more than two arms."""
    compares: ClassVar[bool] = True
    """Whether it compares arms with each other, and not with a fixed level."""
    pairwise: ClassVar[bool] = True
    """Whether each pitfall is one arm overtaking another, or crossing a fixed level."""
    levels: ClassVar[tuple[float, float] | None] = -math.inf, math.inf
    """The range of the level. A block with no defenders has none, and goes with any other."""
    if_empty: bool = False

    @abstractmethod
    def runs(self, sign: float) -> tuple[Run, Run]:
        """The defenders and the challengers, if a better arm has a higher sign * mean."""

    @abstractmethod
    def statements(self, arms: int) -> tuple[Hashable, int]:
        """A name for the null hypotheses that it tests, and the most that can be true at once."""

    def leaders(self, arms: int) -> int:
        """How many terms could be the leading defender of one statement."""
        return 1

    def encoded(self, sign: float) -> list[tuple[Any, ...]]:
        """Its two `RUN` records."""
        return [
            (ranks.from_cut, ranks.to_cut, ranks.start, ranks.stop, *term, self.join, self.if_empty)
            for ranks, *term in self.runs(sign)
        ]


@dataclass(frozen=True)
class Comparison(Block):
    """Arms of `lower` overtake arms of `upper` by `epsilon`, which may be negative."""

    upper: Ranks
    lower: Ranks
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        _check_ranks(self, self.upper, self.lower)
        validation.number("epsilon", self.epsilon, validation.FINITE)

    def runs(self, sign: float) -> tuple[Run, Run]:
        handicaps = max(0.0, -self.epsilon), max(0.0, self.epsilon)
        return (self.upper, sign, handicaps[0]), (self.lower, sign, handicaps[1])

    def statements(self, arms: int) -> tuple[Hashable, int]:
        return ("pairs", self.epsilon), arms * (arms - 1) // (2 if self.epsilon > 0 else 1)


class Pairs(Comparison):
    """A pitfall for each pair: an arm of `lower` overtakes one of `upper` by `epsilon`."""

    @property
    def join(self) -> int:  # type: ignore[override]
        one_challenger = self.lower.single and not self.upper.single
        return layouts.BY_DEFENDER if one_challenger else layouts.BY_CHALLENGER


class Grid(Comparison):
    """As `Pairs`, where both sides may be long: the solver searches them, and lists only a few."""

    join = layouts.GRID


class Pool(Comparison):
    """A pitfall for each arm of `lower`: it overtakes all of `upper` at once, by `epsilon`."""

    join, pools, pairwise = layouts.POOL, True, False

    def statements(self, arms: int) -> tuple[Hashable, int]:
        return ("pools", self.epsilon), arms

    def leaders(self, arms: int) -> int:
        return arms - 1


@dataclass(frozen=True)
class Neighbours(Block):
    """A pitfall for each of these ranks but the first: it overtakes the one before it."""

    ranks: Ranks
    join = layouts.NEIGHBOURS

    def __post_init__(self) -> None:
        _check_ranks(self, self.ranks)

    def runs(self, sign: float) -> tuple[Run, Run]:
        return (self.ranks, sign, 0.0), (self.ranks, sign, 0.0)

    def statements(self, arms: int) -> tuple[Hashable, int]:
        return Pairs(self.ranks, self.ranks).statements(arms)


@dataclass(frozen=True)
class Crossings(Block):
    """Arms cross a fixed level. With `if_empty`, only while no arm is inside the cut."""

    ranks: Ranks
    threshold: float
    _: KW_ONLY
    if_empty: bool = False
    way: ClassVar[float]
    join, compares, levels = layouts.LEVEL, False, None

    def __post_init__(self) -> None:
        _check_ranks(self, self.ranks)
        validation.number("threshold", self.threshold, validation.FINITE)

    def runs(self, sign: float) -> tuple[Run, Run]:
        way = self.way * sign
        return (RANKS[:0], way, 0.0), (self.ranks, way, way * self.threshold)

    def statements(self, arms: int) -> tuple[Hashable, int]:
        return ("crossings", self.way, self.threshold), arms


class Rises(Crossings):
    """A pitfall for each of these ranks: its arm is at least as good as `threshold`."""

    way = 1.0


class Falls(Crossings):
    """A pitfall for each of these ranks: its arm is no better than `threshold`."""

    way = -1.0


@functools.lru_cache(256)
def make_shape(blocks: tuple[Block, ...], cut: CutRule, sign: float, centre: float | None) -> Shape:
    """A query, for compiled code. With a `centre`, arms are ranked by their distance from it."""
    runs = np.array([block.encoded(sign) for block in blocks], RUN)
    joins = [block.join for block in blocks]
    ranges = {block.levels for block in blocks if block.levels} or {(0.0, 0.0)}
    if joins.count(layouts.GRID) > 1:
        raise ValueError("a query may have only one Grid: write the others as Pairs")
    if len(ranges) > 1:
        raise ValueError(f"the levels of these blocks have different ranges: {blocks}")
    floor, ceiling = ranges.pop()

    fields, tolerance = cut.encoded(), max(getattr(block, "epsilon", 0.0) for block in blocks)
    if fields.cut == layouts.FIXED:
        fields = fields._replace(epsilon=max(float(tolerance), 0.0))
    if centre is not None:
        fields = fields._replace(threshold=float(centre))
    return Shape(
        sign=float(sign),
        floor=floor,
        ceiling=ceiling,
        folded=centre is not None,
        by_rank=layouts.GRID in joins or layouts.NEIGHBOURS in joins,
        star=cut == Top(1) and blocks == (Pairs(INSIDE, OUTSIDE, fields.epsilon),),
        runs=runs,
        **fields._asdict(),
    )


def _check_ranks(block: Block, *sides: Any) -> None:
    for side in sides:
        if not isinstance(side, Ranks):
            raise ValueError(f"{type(block).__name__} takes ranks such as RANKS[0], not {side!r}")
