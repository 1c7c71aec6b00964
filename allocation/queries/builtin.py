"""The nine questions that can be asked about the means of independent arms."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from allocation.core import validation
from allocation.core.errors import TieError
from allocation.core.interface import Floats, Ints, Names
from allocation.queries import layouts
from allocation.queries.choices import Flags, Node, Partial
from allocation.queries.layouts import Shape
from allocation.queries.query import OrderQuery, Query, arm_of
from allocation.queries.terms import Records, Table

ROUNDING = np.finfo(float).eps
"""0.7 + 0.3 is 1 to whoever typed it. A margin within this share of its operands is a tie."""


@dataclass(frozen=True)
class BestArm(OrderQuery):
    """Name an arm within `epsilon` of the best.

    Of several right answers `solve` takes the easiest to prove, unless `answer` fixes one.
    """

    epsilon: float = 0.0
    _: KW_ONLY
    answer: int | None = None
    pairwise = True

    def __post_init__(self) -> None:
        validation.number("epsilon", self.epsilon, validation.NON_NEGATIVE)

    def answers(self, means: Floats) -> list[int]:
        _need_rivals(means)
        merit = self.sign * means
        right = np.flatnonzero(_clears(merit, merit.max(), self.epsilon) | (merit == merit.max()))
        if self.epsilon == 0 and len(right) > 1:
            raise TieError(right, "tied for best")
        if self.answer is None:
            return right[np.argsort(merit[right], kind="stable")[::-1]].tolist()
        if validation.integer("answer", self.answer, 0, len(means) - 1) not in right:
            raise ValueError(
                f"answer is wrong: arm {self.answer} is not within epsilon of the best"
            )
        return [int(self.answer)]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.BEST_ARM, self.sign, 1, float(self.epsilon))

    def statements(self, arms: int) -> int:
        return arms - 1 + (self.epsilon == 0)

    def read(self, inside: Ints) -> int:
        return int(inside[0])

    def blank(self, arms: int) -> int:
        return -1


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

    def choose(self, means: Floats) -> tuple[Ints, Ints]:
        _need_rivals(means)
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
        kind = type(self)
        ours = kind.answers is ChoiceQuery.answers and kind.table is ChoiceQuery.table
        return ours and self.answer is None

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


@dataclass(frozen=True)
class BestK(ChoiceQuery):
    """Name k arms such that no other beats one of them by more than `epsilon`."""

    epsilon: float = 0.0
    pairwise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("epsilon", self.epsilon, validation.NON_NEGATIVE)

    def refuse_wrong(self, means: Floats, inside: Ints, outside: Ints) -> None:
        last, rival = self.sign * means[inside[-1]], self.sign * means[outside[0]]
        if last == rival and self.epsilon == 0:
            raise TieError(np.flatnonzero(means == means[outside[0]]), f"tied for place {self.k}")
        if last < rival and not self._holds(last, rival):
            raise ValueError(
                f"answer is wrong: arm {outside[0]} beats arm {inside[-1]} by epsilon or more"
            )

    @property
    def shape(self) -> Shape:
        return Shape(layouts.BEST_K, self.sign, int(self.k), float(self.epsilon))

    def statements(self, arms: int) -> int:
        return self.k * (arms - self.k) + (self.epsilon == 0)

    @property
    def chooses(self) -> bool:
        return self.epsilon > 0 and super().chooses

    def forced(self, merits: Floats, best: Flags) -> tuple[Flags, Flags]:
        return ~self._holds(merits[best].min(), merits), ~self._holds(merits, merits[~best].max())

    def levels(self, merits: Floats, best: Flags) -> tuple[float, float]:
        return merits[~best].max() - self.epsilon, merits[best].min() + self.epsilon

    def relaxed(self, node: Node) -> Partial:
        return Partial(np.flatnonzero(node.inside), np.flatnonzero(node.outside))

    def cover(self, merits: Floats, order: Ints, most: int) -> Iterator[tuple[Partial, int]]:
        """If the kth arm is in, one of the first k + 1 is out. If not, a later one is in."""
        kth, later = order[self.k - 1 : self.k], order[self.k :]
        first = np.delete(order[: self.k + 1], self.k - 1)
        first = first[self._holds(merits[kth], merits[first])]
        later = later[self._holds(merits[later], merits[kth])]
        for start in range(0, len(first), most):
            yield Partial(kth, some := first[start : start + most]), len(some)
        for start in range(0, len(later), most):
            yield Partial(some := later[start : start + most], kth), len(some)

    def _holds(self, inside: Any, outside: Any) -> Any:
        """Whether an answer may have one merit inside it and the other outside."""
        return (inside >= outside) | _clears(inside, outside, self.epsilon)


@dataclass(frozen=True)
class Subset(ChoiceQuery):
    """Name k arms among which is the best."""

    pools = True

    def refuse_wrong(self, means: Floats, inside: Ints, outside: Ints) -> None:
        best, rival = self.sign * means[inside[0]], self.sign * means[outside[0]]
        if best == rival:
            tied = np.flatnonzero(means == means[outside[0]])
            raise TieError(tied, "tied for best, inside the subset and outside it")
        if best < rival:
            raise ValueError(f"answer is wrong: it leaves out the best, arm {outside[0]}")

    @property
    def shape(self) -> Shape:
        return Shape(layouts.SUBSET, self.sign, int(self.k))

    def statements(self, arms: int) -> int:
        return self.k + 1

    def contrast_statements(self, arms: int) -> int:
        return self.statements(arms) * (arms - 1)

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        return f"{arm_of(challenger, names)} overtakes the whole subset"

    def forced(self, merits: Floats, best: Flags) -> tuple[Flags, Flags]:
        return merits == merits.max(), np.zeros(len(merits), bool)

    def levels(self, merits: Floats, best: Flags) -> tuple[float, float]:
        return -np.inf, merits.max()

    def relaxed(self, node: Node) -> Partial:
        """A larger subset is harder to overtake, so it gets all the undecided arms."""
        return Partial(np.flatnonzero(~node.outside), np.flatnonzero(node.outside))

    def cover(self, merits: Floats, order: Ints, most: int) -> Iterator[tuple[Partial, int]]:
        """One of the first k + 1 arms is outside."""
        for rank in np.flatnonzero(merits[order[: self.k + 1]] < merits.max()):
            yield Partial(np.delete(order, rank), order[rank : rank + 1]), 1


@dataclass(frozen=True)
class AllGood(OrderQuery):
    """Name every arm within `epsilon` of the best."""

    epsilon: float
    pools = True

    def __post_init__(self) -> None:
        validation.number("epsilon", self.epsilon, validation.POSITIVE)

    def answers(self, means: Floats) -> list[list[int]]:
        _need_rivals(means)
        merit = self.sign * means
        good = _clears(merit, merit.max(), self.epsilon) | (merit == merit.max())
        borderline = ~good & ~_clears(merit.max(), merit, -self.epsilon)
        if borderline.any():
            raise TieError(np.flatnonzero(borderline), "exactly epsilon from the best")
        return [np.flatnonzero(good).tolist()]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.ALL_GOOD, self.sign, 1, float(self.epsilon))

    def contrast_statements(self, arms: int) -> int:
        return self.statements(arms) * (arms - 1)

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        if challenger["offset"]:
            return super().words(challenger, defenders, names)
        return f"{arm_of(challenger, names)} comes within {self.epsilon:g} of the best"


@dataclass(frozen=True)
class Threshold(OrderQuery):
    """Name the arms above `threshold` (below it, if lower is better)."""

    threshold: float
    pairwise = True
    compares = False

    def __post_init__(self) -> None:
        validation.number("threshold", self.threshold, validation.FINITE)

    def answers(self, means: Floats) -> list[list[int]]:
        _refuse_at(means, self.threshold)
        return [np.flatnonzero(self.sign * means > self.sign * self.threshold).tolist()]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.THRESHOLD, self.sign, 1, 0.0, float(self.threshold), 0.0, 0.0)

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        return _crossing_words(challenger, self.threshold, names)


@dataclass(frozen=True)
class AnyBelow(Query):
    """Say whether some mean is below `threshold`."""

    threshold: float
    compares, pools = False, True

    def __post_init__(self) -> None:
        validation.number("threshold", self.threshold, validation.FINITE)

    def answers(self, means: Floats) -> list[bool]:
        if means.min() < self.threshold:
            return [True]
        _refuse_at(means, self.threshold)
        return [False]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.ANY_BELOW, -1.0, 1, 0.0, float(self.threshold), 0.0, 0.0)

    def split(self, means: Floats, answer: bool) -> tuple[Ints, Ints]:
        order = self.ranked(means)
        return order[: int(answer)], order[int(answer) :]

    def read(self, inside: Ints) -> bool:
        return len(inside) > 0

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        if challenger["sign"] > 0:
            return f"every arm is at least {self.threshold:g}"
        return _crossing_words(challenger, self.threshold, names)

    def blank(self, arms: int) -> bool:
        return False


@dataclass(frozen=True)
class Closest(Query):
    """Name the arm whose mean is nearest `threshold`."""

    threshold: float

    def __post_init__(self) -> None:
        validation.number("threshold", self.threshold, validation.FINITE)

    def answers(self, means: Floats) -> list[int]:
        _need_rivals(means)
        sides = [means[means < self.threshold], means[means >= self.threshold]]
        below, above = sides[0].max(initial=-np.inf), sides[1].min(initial=np.inf)
        lean = (above - self.threshold) - (self.threshold - below)
        level = np.isfinite(lean) and abs(lean) <= 2 * ROUNDING * max(abs(below), abs(above))
        nearest = np.flatnonzero(
            np.isin(means, [below, above] if level else below if lean > 0 else above)
        )
        if len(nearest) > 1:
            raise TieError(nearest, f"equally near {self.threshold:g}")
        return [int(nearest[0])]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.CLOSEST, 1.0, 1, 0.0, float(self.threshold), 0.0)

    def statements(self, arms: int) -> int:
        return 2 * arms

    def contrast_statements(self, arms: int) -> int:
        return self.statements(arms) * 2

    def read(self, inside: Ints) -> int:
        return int(inside[0])

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        side = "above" if challenger["sign"] > 0 else "below"
        return (
            f"{arm_of(challenger, names)} is further {side} {self.threshold:g} "
            f"than {arm_of(defenders[0], names)} is from it"
        )

    def blank(self, arms: int) -> int:
        return -1


@dataclass(frozen=True)
class Ranking(OrderQuery):
    """Put all the arms in order, best first."""

    pairwise = True

    def answers(self, means: Floats) -> list[list[int]]:
        _need_rivals(means)
        order = self.ranked(means)
        repeated = means[order[1:]][np.diff(means[order]) == 0]
        if len(repeated):
            raise TieError(np.flatnonzero(means == repeated[0]), "tied")
        return [order.tolist()]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.RANKING, self.sign)

    def split(self, means: Floats, answer: list[int]) -> tuple[Ints, Ints]:
        return np.array(answer), np.zeros(0, int)

    def statements(self, arms: int) -> int:
        return arms * (arms - 1) // 2 + 1

    def read(self, inside: Ints) -> list[int]:
        return inside.tolist()

    def blank(self, arms: int) -> list[int]:
        return [-1] * arms


@dataclass(frozen=True)
class BeatsControl(OrderQuery):
    """Name the arms that are better than the arm `control`."""

    control: int = 0
    pairwise = True

    def __post_init__(self) -> None:
        validation.integer("control", self.control, 0)

    def answers(self, means: Floats) -> list[list[int]]:
        _need_rivals(means)
        standard = means[validation.integer("control", self.control, 0, len(means) - 1)]
        if np.count_nonzero(means == standard) > 1:
            raise TieError(np.flatnonzero(means == standard), "tied, and one is the control")
        return [np.flatnonzero(self.sign * means > self.sign * standard).tolist()]

    @property
    def shape(self) -> Shape:
        return Shape(layouts.CONTROL, self.sign, int(self.control))

    def statements(self, arms: int) -> int:
        return arms


BY_NAME: dict[str, Any] = {
    query.__name__: query
    for query in (
        BestArm,
        BestK,
        Subset,
        AllGood,
        Threshold,
        AnyBelow,
        Closest,
        Ranking,
        BeatsControl,
    )
}


def _need_rivals(means: Floats) -> None:
    if len(means) < 2:
        raise ValueError("means has one arm, but this query compares two or more")


def _clears(mean: Any, other: Any, epsilon: float) -> Any:
    """Whether mean + epsilon > other, by more than the rounding of the three."""
    size = np.maximum(np.maximum(abs(mean), abs(other)), abs(epsilon))
    return mean - other + epsilon > (ROUNDING * size if epsilon else 0)


def _refuse_at(means: Floats, threshold: float) -> None:
    if (means == threshold).any():
        raise TieError(
            np.flatnonzero(means == threshold), f"exactly at the threshold {threshold:g}"
        )


def _crossing_words(term: np.void, threshold: float, names: Names) -> str:
    return f"{arm_of(term, names)} is {'above' if term['sign'] > 0 else 'below'} {threshold:g}"
