"""The questions that can be asked about the means of independent arms.

A query finds its right answers, lays out an answer's pitfalls as a `Table`, and words them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from allocation import validation
from allocation.arms.terms import Records, Table, make_rows, make_terms
from allocation.errors import TieError
from allocation.interface import Answer, Floats, Ints
from allocation.wording import arms_in_words

Names = Sequence[str] | None

ROUNDING = np.finfo(float).eps
"""0.7 + 0.3 is 1 to whoever typed it. A margin within this share of its operands is a tie."""


class Query(ABC):
    """A question with a right answer at the true means."""

    @abstractmethod
    def answers(self, means: Floats) -> Sequence[Answer]:
        """The right answers to solve for, likeliest first. Raises `TieError` if there is none."""

    @abstractmethod
    def table(self, means: Floats, answer: Any) -> Table:
        """The pitfalls of an answer. The means decide only the order in which they are laid out."""

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        """One pitfall in words."""
        margin = f" by {challenger['offset']:g}" if challenger["offset"] else ""
        return f"{_name(challenger, names)} overtakes {_name(defenders[0], names)}{margin}"

    def blank(self, arms: int) -> Any:
        """What stands for the answer in a tied row of a batch."""
        return None

    @property
    def note(self) -> str:
        """A caveat on what is solved for."""
        return ""


@dataclass(frozen=True)
class OrderQuery(Query):
    """A query that tells better means from worse ones."""

    _: KW_ONLY
    lower_is_better: bool = False

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0

    def ranked(self, means: Floats) -> Ints:
        """The arms, best first."""
        return np.argsort(-self.sign * means, kind="stable")

    def split(self, means: Floats, chosen: Sequence[int]) -> tuple[Ints, Ints]:
        """The chosen arms and the others, each best first."""
        order, inside = self.ranked(means), np.zeros(len(means), bool)
        inside[chosen] = True
        return order[inside[order]], order[~inside[order]]


@dataclass(frozen=True)
class BestArm(OrderQuery):
    """Name an arm within `epsilon` of the best.

    Of several right answers `solve` takes the easiest to prove, unless `answer` fixes one.
    """

    epsilon: float = 0.0
    _: KW_ONLY
    answer: int | None = None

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

    def table(self, means: Floats, answer: int) -> Table:
        arms = np.arange(len(means))
        terms = make_terms(means, (arms, self.sign, np.where(arms == answer, 0, self.epsilon)))
        return Table(terms, make_rows(arms[arms != answer], answer, 1))

    def blank(self, arms: int) -> int:
        return -1


@dataclass(frozen=True)
class ChoiceQuery(OrderQuery):
    """A query answered by k arms: the k best, unless `answer` gives others."""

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

    @property
    def note(self) -> str:
        if self.answer is not None:
            return ""
        return f"Solved for the {self.k} best arms. Another right answer may be easier to prove."


@dataclass(frozen=True)
class BestK(ChoiceQuery):
    """Name k arms such that no other beats one of them by more than `epsilon`."""

    epsilon: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("epsilon", self.epsilon, validation.NON_NEGATIVE)

    def answers(self, means: Floats) -> list[list[int]]:
        inside, outside = self.choose(means)
        last, rival = self.sign * means[inside[-1]], self.sign * means[outside[0]]
        if last == rival and self.epsilon == 0:
            raise TieError(np.flatnonzero(means == means[outside[0]]), f"tied for place {self.k}")
        if last < rival and not _clears(last, rival, self.epsilon):
            raise ValueError(
                f"answer is wrong: arm {outside[0]} beats arm {inside[-1]} by epsilon or more"
            )
        return [np.sort(inside).tolist()]

    def table(self, means: Floats, answer: list[int]) -> Table:
        inside, outside = self.split(means, answer)
        terms = make_terms(means, (inside, self.sign, 0), (outside, self.sign, self.epsilon))
        return Table(terms, NO_ROWS, grid=(range(self.k, len(means)), range(self.k)))

    @property
    def note(self) -> str:
        return super().note if self.epsilon else ""


@dataclass(frozen=True)
class Subset(ChoiceQuery):
    """Name k arms among which is the best."""

    def answers(self, means: Floats) -> list[list[int]]:
        inside, outside = self.choose(means)
        best, rival = self.sign * means[inside[0]], self.sign * means[outside[0]]
        if best == rival:
            tied = np.flatnonzero(means == means[outside[0]])
            raise TieError(tied, "tied for best, inside the subset and outside it")
        if best < rival:
            raise ValueError(f"answer is wrong: it leaves out the best, arm {outside[0]}")
        return [np.sort(inside).tolist()]

    def table(self, means: Floats, answer: list[int]) -> Table:
        inside, outside = self.split(means, answer)
        terms = make_terms(means, (inside, self.sign, 0), (np.sort(outside), self.sign, 0))
        return Table(terms, make_rows(np.arange(self.k, len(means)), 0, self.k))

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        return f"{_name(challenger, names)} overtakes the whole subset"


@dataclass(frozen=True)
class AllGood(OrderQuery):
    """Name every arm within `epsilon` of the best."""

    epsilon: float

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

    def table(self, means: Floats, answer: list[int]) -> Table:
        # A good arm is left behind if any other overtakes it by epsilon. A bad arm joins the good
        # if it overtakes all the others, each handicapped by epsilon.
        (good, bad), count = self.split(means, answer), len(means)
        groups = (self.ranked(means), self.sign, self.epsilon), (good, self.sign, 0)
        terms = make_terms(means, *groups, (bad, self.sign, 0))
        first_bad = count + len(good)
        joins = make_rows(np.arange(first_bad, 2 * count), 0, count)
        return Table(terms, joins, grid=(range(count), range(count, first_bad)))

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        if challenger["offset"]:
            return super().words(challenger, defenders, names)
        return f"{_name(challenger, names)} comes within {self.epsilon:g} of the best"


@dataclass(frozen=True)
class Threshold(OrderQuery):
    """Name the arms above `threshold` (below it, if lower is better)."""

    threshold: float

    def __post_init__(self) -> None:
        validation.number("threshold", self.threshold, validation.FINITE)

    def answers(self, means: Floats) -> list[list[int]]:
        _refuse_at(means, self.threshold)
        return [np.flatnonzero(self.sign * means > self.sign * self.threshold).tolist()]

    def table(self, means: Floats, answer: list[int]) -> Table:
        signs = np.full(len(means), self.sign)
        signs[answer] *= -1
        return _crossings(means, signs, self.threshold)

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        return _crossing_words(challenger, self.threshold, names)


@dataclass(frozen=True)
class AnyBelow(Query):
    """Say whether some mean is below `threshold`."""

    threshold: float

    def __post_init__(self) -> None:
        validation.number("threshold", self.threshold, validation.FINITE)

    def answers(self, means: Floats) -> list[bool]:
        if means.min() < self.threshold:
            return [True]
        _refuse_at(means, self.threshold)
        return [False]

    def table(self, means: Floats, answer: bool) -> Table:
        if not answer:
            return _crossings(means, np.full(len(means), -1.0), self.threshold)
        lowest, others = np.split(np.argsort(means), [1])
        terms = make_terms(means, (lowest, 1, self.threshold), (others, -1, -self.threshold))
        return Table(terms, make_rows(np.zeros(1, int), 1, len(others)), floor=0.0, ceiling=0.0)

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

    def table(self, means: Floats, answer: int) -> Table:
        # An arm's distance from the threshold is the larger of two scores, one for each sign.
        arms = np.repeat(np.arange(len(means)), 2)
        signs = np.outer(np.where(means >= self.threshold, 1, -1), [1, -1]).ravel()
        terms = make_terms(means, (arms, signs, signs * self.threshold))
        others = np.flatnonzero(arms != answer)
        return Table(terms, make_rows(2 * answer + others % 2, others - others % 2, 2), floor=0.0)

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        side = "above" if challenger["sign"] > 0 else "below"
        return (
            f"{_name(challenger, names)} is further {side} {self.threshold:g} "
            f"than {_name(defenders[0], names)} is from it"
        )

    def blank(self, arms: int) -> int:
        return -1


@dataclass(frozen=True)
class Ranking(OrderQuery):
    """Put all the arms in order, best first."""

    def answers(self, means: Floats) -> list[list[int]]:
        _need_rivals(means)
        order = self.ranked(means)
        repeated = means[order[1:]][np.diff(means[order]) == 0]
        if len(repeated):
            raise TieError(np.flatnonzero(means == repeated[0]), "tied")
        return [order.tolist()]

    def table(self, means: Floats, answer: list[int]) -> Table:
        places = np.arange(1, len(means))
        terms = make_terms(means, (np.array(answer), self.sign, 0))
        return Table(terms, make_rows(places, places - 1, 1))

    def blank(self, arms: int) -> list[int]:
        return [-1] * arms


@dataclass(frozen=True)
class BeatsControl(OrderQuery):
    """Name the arms that are better than the arm `control`."""

    control: int = 0

    def __post_init__(self) -> None:
        validation.integer("control", self.control, 0)

    def answers(self, means: Floats) -> list[list[int]]:
        _need_rivals(means)
        standard = means[validation.integer("control", self.control, 0, len(means) - 1)]
        if np.count_nonzero(means == standard) > 1:
            raise TieError(np.flatnonzero(means == standard), "tied, and one is the control")
        return [np.flatnonzero(self.sign * means > self.sign * standard).tolist()]

    def table(self, means: Floats, answer: list[int]) -> Table:
        arms = np.arange(len(means))
        others = arms[arms != self.control]
        better = np.isin(others, answer)
        ahead, behind = (
            np.where(better, others, self.control),
            np.where(better, self.control, others),
        )
        return Table(make_terms(means, (arms, self.sign, 0)), make_rows(behind, ahead, 1))


NO_ROWS = make_rows(np.zeros(0, int), 0, 0)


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


def _crossings(means: Floats, signs: Floats, threshold: float) -> Table:
    """Each arm crosses the threshold by itself: upward where its sign is 1."""
    arms = np.arange(len(means))
    terms = make_terms(means, (arms, signs, signs * threshold))
    return Table(terms, make_rows(arms, 0, 0), floor=0.0, ceiling=0.0)


def _crossing_words(term: np.void, threshold: float, names: Names) -> str:
    return f"{_name(term, names)} is {'above' if term['sign'] > 0 else 'below'} {threshold:g}"


def _name(term: np.void, names: Names) -> str:
    return arms_in_words([term["arm"]], names)
