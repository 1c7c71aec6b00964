"""The posterior of a model whose actions reveal independent arms."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from allocation.arms.bounds import intervals_at
from allocation.arms.observations import ArmObservations
from allocation.arms.pitfalls import ArmPitfalls
from allocation.core.interface import Floats, Ints, Pitfalls
from allocation.core.posterior import Posterior
from allocation.families import laws
from allocation.structured.forms.combined import Combined
from allocation.structured.forms.payoffs import Payoffs


class ArmPosterior(Posterior):
    """Each part is some arms with a query, and action i reveals arm j of part k with the chance
    `maps[k][i, j]`. A draw has a row of means for each part.
    """

    def __init__(
        self, pitfalls: Pitfalls, counts: Floats, parts: Sequence[ArmObservations], maps: Any
    ) -> None:
        self.pitfalls, self.counts, self.parts, self.maps = pitfalls, counts.copy(), parts, maps
        self.models = [part.fitted() for part in parts]
        self.laws = [model.law() for model in self.models]
        self.estimates: list[Any] = [part.estimate() for part in parts]
        self.defended = [each.answer for each in self.estimates]
        self.listed = list(enumerate(self.estimates))
        """The pitfalls in runs, each with the number of its part."""

    def draw(self, rng: Generator) -> list[Floats]:
        def means(law: Any, fitted: Floats, counts: Floats) -> Floats:
            each = enumerate(zip(fitted.tolist(), counts.tolist(), strict=True))
            return np.array([laws.posterior(law, arm, mean, n, rng) for arm, (mean, n) in each])

        each = zip(self.laws, self.models, self.parts, strict=True)
        return [means(law, model.means, part.counts) for law, model, part in each]

    def depths(self, drawn: list[Floats]) -> Floats:
        return -np.concatenate([distances(run, drawn[k][:, None]) for k, run in self.listed])

    def answer(self, drawn: list[Floats]) -> Any:
        return [part.query.lead(means) for part, means in zip(self.parts, drawn, strict=True)]

    def defending(self, answer: Any) -> Self:
        other, valued = copy.copy(self), list[Pitfalls]()
        other.listed, other.defended = [], answer
        for k, (at, own) in enumerate(zip(self.estimates, answer, strict=True)):
            every = ArmPitfalls(at.family, at.means, at.query, own).unscreened()
            holding, rest = every.parted(distances(every, at.means[:, None]) <= 0)
            other.listed += [(k, holding), (k, rest)]
            valued += [Payoffs(np.zeros((len(holding), at.actions)), own, holding.describe), rest]
        other.pitfalls = Combined(valued, [self.maps[k] for k, _ in other.listed], answer)
        return other

    def top_two(self) -> tuple[Ints, Ints]:
        pairs = [self.maps[k].argmax(axis=0)[np.array(run.top_two())] for k, run in self.listed]
        challengers, leaders = np.hstack(pairs)
        return challengers, leaders

    def favourites(self, drawn: list[Floats]) -> Ints:
        each = zip(self.parts, drawn, self.maps, strict=True)
        return np.array([to[:, part.query.ranked(means)[0]].argmax() for part, means, to in each])

    def overlaps(self, counts: Floats, radius: float) -> Floats:
        ends = [
            intervals_at(at.family, at.means, part.counts + (counts - self.counts) @ to, radius)
            for at, part, to in zip(self.estimates, self.parts, self.maps, strict=True)
        ]
        return -np.concatenate([distances(run, ends[k]) for k, run in self.listed])


def distances(pitfalls: ArmPitfalls, ends: Floats) -> Floats:
    """By how much each pitfall is missed, if each arm may have any mean between its `ends`."""
    table, rows = pitfalls.table, pitfalls.rows
    terms = table.terms
    scores = terms["sign"][:, None] * ends[terms["arm"]] - terms["offset"][:, None]
    challengers, lows = scores.max(axis=1)[rows["challenger"]], scores.min(axis=1)
    runs = np.column_stack([rows["first"], rows["last"]]).ravel()
    defenders = np.maximum.reduceat(np.append(lows, -np.inf), runs)[::2]
    defenders[rows["first"] == rows["last"]] = -np.inf
    levels = np.where(rows["first"] < rows["last"], np.maximum(defenders, table.floor), 0.0)
    return np.fmax(levels - challengers, defenders - table.ceiling)
