"""What a query must do: find its right answers, lay out their pitfalls, and word them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from allocation.core.interface import Answer, Floats, Ints, Names
from allocation.core.wording import arms_in_words
from allocation.queries import layouts
from allocation.queries.layouts import Shape
from allocation.queries.terms import ROW, TERM, Records, Table


class Query(ABC):
    """A question with a right answer at the true means."""

    pools: ClassVar[bool] = False
    """Whether the evidence against one pitfall can come from more than two arms."""
    compares: ClassVar[bool] = True
    """Whether it needs two arms or more."""
    pairwise: ClassVar[bool] = False
    """Whether each pitfall is one arm overtaking another, or crossing a fixed level."""

    @abstractmethod
    def answers(self, means: Floats) -> Sequence[Answer]:
        """The right answers to solve for, likeliest first. Raises `TieError` if there is none."""

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The query, for compiled code."""

    def statements(self, arms: int) -> int:
        """How many true statements a wrong answer could reject: see docs/stopping.md."""
        return arms + 1

    def contrast_statements(self, arms: int) -> int:
        """The same, if each pitfall is tested against its leading defender alone.

        Which defender leads depends on the data, so each that could lead counts.
        """
        return self.statements(arms)

    def ranked(self, means: Floats) -> Ints:
        """The arms, best first."""
        return np.argsort(-layouts.merit(self.shape, means), kind="stable")

    def split(self, means: Floats, answer: Any) -> tuple[Ints, Ints]:
        """The arms in an answer and the others, each best first."""
        order, inside = self.ranked(means), np.zeros(len(means), bool)
        inside[answer] = True
        return order[inside[order]], order[~inside[order]]

    def read(self, inside: Ints) -> Answer:
        """The answer that has these arms in it."""
        return np.sort(inside).tolist()

    def lead(self, means: Floats) -> Answer:
        """The answer at sample means, where a tie goes to the first arm."""
        standing = layouts.standing(self.ranked(means))
        return self.read(standing.order[: layouts.arrange(self.shape, _own(means), standing)])

    def table(self, means: Floats, answer: Any) -> Table:
        """The pitfalls of an answer. The means decide only the order in which they are laid out."""
        (inside, outside), shape = self.split(means, answer), self.shape
        standing = layouts.standing(np.concatenate([inside, outside]))
        terms, rows = np.zeros(2 * len(means), TERM), np.zeros(2 * len(means), ROW)
        used, listed, *ends = layouts.lay_out(
            shape, _own(means), standing, len(inside), terms, rows
        )
        grid = range(*ends[:2]), range(*ends[2:])
        return Table(terms[:used], rows[:listed], grid, shape.floor, shape.ceiling)

    def describe(self, terms: Records, row: Any, names: Names) -> str:
        """One pitfall of a table in words."""
        return self.words(terms[row["challenger"]], terms[row["first"] : row["last"]], names)

    def arms_in(self, terms: Records, row: Any) -> tuple[int, ...]:
        """`Pitfalls.arms_in` for one pitfall of a table."""
        arms = terms["arm"]
        challenger, defenders = int(arms[row["challenger"]]), arms[row["first"] : row["last"]]
        alone = len(defenders) and defenders[0] == defenders[-1]  # one arm may have two terms
        return (challenger, int(defenders[0])) if alone else (challenger,)

    def words(self, challenger: np.void, defenders: Records, names: Names) -> str:
        margin = f" by {challenger['offset']:g}" if challenger["offset"] else ""
        return f"{arm_of(challenger, names)} overtakes {arm_of(defenders[0], names)}{margin}"

    @property
    def chooses(self) -> bool:
        """Whether it names k arms, and `answers` gives just the likeliest of many right choices."""
        return False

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


def arm_of(term: np.void, names: Names) -> str:
    return arms_in_words([term["arm"]], names)


def _own(means: Floats) -> Floats:
    """A writable copy, as the samplers' means are, so that both use one compiled layout."""
    return np.array(means, dtype=float)
