"""The item that beats every other, with nothing else assumed about the duels."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.families.bernoulli import BernoulliKL
from allocation.core import validation
from allocation.core.interface import Floats, Ints, Names, Objective, Pitfalls
from allocation.core.posterior import DRAWS, Posterior
from allocation.core.wording import arms_in_words
from allocation.families.jets import jets
from allocation.structured.base import shaped
from allocation.structured.duels.pairs import DuelRecord, Duels, allowed_pairs
from allocation.structured.forms.payoffs import Payoffs


class Condorcet(Duels):
    """Item i beats item j with the chance `wins[i][j]`. What two such chances leave is a tie.

    The actions are `pairs`: by default all, in `itertools.combinations` order.
    """

    def __init__(self, wins: ArrayLike, *, pairs: ArrayLike | None = None) -> None:
        wins = shaped("wins", wins, validation.PROBABILITY, None, None)
        self.wins = shaped("wins", wins, validation.PROBABILITY, len(wins), len(wins))
        self.pairs = allowed_pairs(len(wins), pairs)
        won, lost = wins[*self.pairs.T], wins.T[*self.pairs.T]
        if (won + lost).max() > 1 + 1e-6:
            i, j = self.pairs[(won + lost).argmax()]
            raise ValueError(f"wins[{i}][{j}] and wins[{j}][{i}] add up to more than 1")
        self.chances = np.column_stack([won, lost, np.maximum(1 - won - lost, 0)])

    def pitfalls(self, query: Any, objective: Objective) -> Iterator[Pitfalls]:
        self.refuse_query(query)
        self.refuse_static_budget(objective)
        victories = (self.wins > self.wins.T).sum(axis=1)
        if victories[winner := int(victories.argmax())] < len(self.wins) - 1:
            spoilers = np.flatnonzero(self.wins[winner] <= self.wins[:, winner])
            raise ValueError(
                f"there is no Condorcet winner: arm {winner} beats the most others, "
                f"but not {arms_in_words(spoilers[spoilers != winner].tolist())}"
            )
        payoff = _defeats(len(self.wins), self.pairs, self.chances)
        unbeaten = np.flatnonzero(~payoff.any(axis=1))
        if len(unbeaten) > 1:
            raise ValueError(
                f"{arms_in_words(unbeaten.tolist())} lose none of the allowed duels, so no "
                "number of them shows which is the Condorcet winner"
            )
        return iter([_Unbeaten(payoff, winner)])

    def observations(self, query: Any) -> "CondorcetObservations":
        self.refuse_query(query)
        return CondorcetObservations(len(self.wins), pairs=self.pairs)


class CondorcetObservations(DuelRecord):
    """Duels, read for their Condorcet winner. The guarantee needs an item that loses to none."""

    offers = (DRAWS,)

    def __init__(self, items: int, *, pairs: ArrayLike | None = None) -> None:
        super().__init__(items, pairs)

    def fit(self) -> Condorcet:
        """The smoothed frequencies, which need not have a Condorcet winner."""
        wins, chances = np.full((self.items, self.items), 0.5), self._chances()
        wins[*self.pairs.T], wins[*self.pairs.T[::-1]] = chances.T[:2]
        return Condorcet(wins, pairs=self.pairs)

    def posterior(self, pitfalls: Pitfalls) -> Posterior:
        return _DuelPosterior(self, pitfalls)

    def estimate(self, leader: int | None = None) -> Pitfalls:
        """By default, the answer is the item with the least evidence of a defeat."""
        payoff = _defeats(self.items, self.pairs, self._chances())
        leader = int((payoff @ self.counts).argmin()) if leader is None else leader
        # An unbeaten rival is the limit of one that barely loses: to the leader, if they can meet.
        for rival in np.flatnonzero(~payoff.any(axis=1)):
            own = (self.pairs == rival).any(axis=1)
            direct = own & (self.pairs == leader).any(axis=1)
            payoff[rival] = 1e-12 * (direct if direct.any() else own)
        return _Unbeaten(payoff, leader)

    def margins(self, delta: float) -> tuple[Pitfalls, Floats] | None:
        # Each duel stakes a small part, so that an item's victories can't hide its one defeat.
        allowed = self.action_table() >= 0
        stake = 1 / allowed.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            factors = np.logaddexp(np.log1p(-stake), np.log(stake) + self.upsets())
        # Half of δ is for ruling out an unbeaten item, and half for a second one that ties with it.
        margins = np.where(allowed, factors, 0).sum(axis=1) + math.log(delta / 2)
        leader = int(margins.argmin())
        if margins[leader] >= 0 or not self.counts.any():
            return None
        return _Unbeaten(np.zeros((self.items, 0)), leader), np.delete(margins, leader)

    def _chances(self) -> Floats:
        smoothed = self.results + np.array([0.5, 0.5, 0])
        return smoothed / smoothed.sum(axis=1, keepdims=True)


class _DuelPosterior(Posterior):
    """Each chance of a decisive win has a flat prior. A draw is each item's worst chance."""

    def __init__(self, seen: CondorcetObservations, pitfalls: Pitfalls) -> None:
        self.seen, self.pitfalls, self.defended = seen, pitfalls, pitfalls.answer

    def draw(self, rng: np.random.Generator) -> Floats:
        chances, worst = rng.beta(*self.seen.results.T[:2] + 1), np.ones(self.seen.items)
        np.minimum.at(worst, self.seen.pairs.T, np.array([chances, 1 - chances]))
        return worst

    def depths(self, drawn: Floats) -> Floats:
        return np.delete(drawn, self.defended) - 0.5

    def answer(self, drawn: Floats) -> int:
        return int(drawn.argmax())

    def defending(self, answer: int) -> Self:
        return type(self)(self.seen, self.seen.estimate(answer))


def _defeats(items: int, pairs: Ints, chances: Floats) -> Floats:
    """For each item and pair, the divergence of levelling that duel if the item loses it."""
    won, lost, _ = chances.T
    share = np.divide(won, won + lost, out=np.full(len(won), 0.5), where=won + lost > 0)
    payoff, losers = np.zeros((items, len(pairs))), np.where(won > lost, pairs[:, 1], pairs[:, 0])
    payoff[losers, np.arange(len(pairs))] = (won + lost) * jets(BernoulliKL(), share, 0.5)[0]
    return payoff


class _Unbeaten(Payoffs):
    """Each item but the winner is a pitfall. A duel counts against one at most."""

    def __init__(self, payoff: Floats, winner: int) -> None:
        super().__init__(np.delete(payoff, winner, axis=0), winner, partial(self._words, winner))
        self.winner = winner

    @staticmethod
    def _words(winner: int, x: int, names: Names) -> str:
        return f"{arms_in_words([x + (x >= winner)], names)} loses to no one"

    def arms_in(self, x: int) -> tuple[int, ...]:
        return (x + (x >= self.winner),)

    def first_actions(self) -> Ints:
        """Each rival's clearest defeat."""
        return np.unique(self.payoff.argmax(axis=1))

    def among(self, actions: Ints) -> Self:
        part = copy.copy(self)
        part.payoff, part.actions = self.payoff[:, actions], len(actions)
        return part
