"""The right answers of a query that names k arms, as a tree for branch and bound.

A node gives each arm a side: inside the answer, outside it, or undecided. docs/method.md proves
the two facts used here, that twins may be taken in order and that each arm has a need of its own.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocation.core.interface import Floats, Ints

Flags = NDArray[np.bool_]

Divergences = Callable[[float, float], Floats]
"""Given ±1 and a level, what each arm pays to bring ±mean up to it: ∞ if it can't."""


class Partial(NamedTuple):
    """Some arms inside an answer and some outside. Its pitfalls bound all the ways to finish it."""

    inside: Ints
    outside: Ints


class Node(NamedTuple):
    inside: Flags
    outside: Flags

    @property
    def undecided(self) -> Flags:
        return ~(self.inside | self.outside)

    def fixing(self, inside: Any = False, outside: Any = False) -> "Node":
        return Node(self.inside | inside, self.outside | outside)


class Choice(NamedTuple):
    """A `ChoiceQuery` at some means. Only independent arms have `divergences`."""

    query: Any
    means: Floats
    divergences: Divergences | None = None


class Tree:
    """Arms with one label in `twins` differ only in their means. A sample costs `costs`."""

    def __init__(self, choice: Choice, twins: Ints, costs: Floats) -> None:
        self.query, self.divergences = choice.query, choice.divergences
        self.merits, self.twins = choice.query.sign * choice.means, twins
        self.order = choice.query.ranked(choice.means)
        self.ranks, self.costs = np.argsort(self.order), costs
        root = self.settled(Node(*np.zeros((2, len(twins)), bool)))
        assert root is not None  # the k best are right
        self.root = root

    def settled(self, node: Node) -> Node | None:
        """With each arm fixed that has one side left; or None if no right answer is left."""
        count, k = len(self.ranks), self.query.k
        while True:
            inside, outside = node
            if (inside & outside).any() or inside.sum() > k or outside.sum() > count - k:
                return None
            last_inside, first_outside = np.full(count, -1), np.full(count, count)
            np.maximum.at(last_inside, self.twins[inside], self.ranks[inside])
            np.minimum.at(first_outside, self.twins[outside], self.ranks[outside])
            must_enter, must_leave = self.query.forced(self.merits, self.best_arms(node))
            must_enter |= self.ranks <= last_inside[self.twins]
            must_leave |= self.ranks >= first_outside[self.twins]
            must_enter |= ~outside & (outside.sum() == count - k)
            must_leave |= ~inside & (inside.sum() == k)
            if not ((must_enter & ~inside) | (must_leave & ~outside)).any():
                return node
            node = node.fixing(must_enter, must_leave)

    def best_arms(self, node: Node) -> Flags:
        """The answer that adds the best undecided arms. If any in the node is right, it is."""
        return self._filled(node, self.order)

    def needs(self, node: Node) -> Floats:
        """The least that each arm costs for each nat: in one row if inside, in another if outside.

        Arms that are not independent have no such bound. Theirs is 1/gap², to guide the search.
        """
        rows = []
        for way, level in zip(
            (-1, 1), self.query.levels(self.merits, self.best_arms(node)), strict=True
        ):
            gaps = way * (level - self.merits)
            if self.divergences is None or np.isinf(level):
                rates, costs = gaps**2, np.ones(len(gaps))
            else:
                rates, costs = self.divergences(way * self.query.sign, way * level), self.costs
            rows.append(np.where(gaps > 0, costs / rates.clip(1e-150), 0.0))
        return np.array(rows)

    def cheapest(self, node: Node, needs: Floats) -> Flags:
        """The k arms, right or not, with which the needs add up to the least."""
        return self._filled(
            node, self.order[np.argsort((needs[0] - needs[1])[self.order], kind="stable")]
        )

    def least_cost(self, node: Node, needs: Floats, among: Any = True) -> float:
        """A lower bound on what some of the arms cost for each nat, whatever the node's answer."""
        if self.divergences is None:
            return 0.0
        return float(np.where(self.cheapest(node, needs), needs[0], needs[1]).sum(where=among))

    def children(self, node: Node, needs: Floats) -> list[Node]:
        """Put the undecided arm that needs the most on each side in turn."""
        arm = np.lexsort((needs.sum(axis=0), needs.min(axis=0), node.undecided))[-1]
        chosen = np.arange(len(self.ranks)) == arm
        both = self.settled(node.fixing(inside=chosen)), self.settled(node.fixing(outside=chosen))
        return [child for child in both if child is not None]

    def leaves(self) -> Iterator[Flags]:
        """Every right answer that takes twins in order."""
        waiting, equal = [self.root], np.ones((2, len(self.ranks)))
        while waiting:
            if (node := waiting.pop()).undecided.any():
                waiting += self.children(node, equal)
            else:
                yield node.inside

    def _filled(self, node: Node, order: Ints) -> Flags:
        inside = node.inside.copy()
        inside[order[node.undecided[order]][: self.query.k - inside.sum()]] = True
        return inside
