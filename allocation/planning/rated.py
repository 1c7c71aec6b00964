"""Bounded outcomes that take a few values, such as ratings."""

import numpy as np

from allocation.core.interface import Floats, Ints
from allocation.planning.design import Verdict
from allocation.planning.independent import Independent
from allocation.planning.outcomes import Outcomes
from allocation.queries.builtin import Query
from allocation.structured.nonparametric import BoundedObservations
from allocation.tables.summary import Summary

STAKE = 0.2  # the part of δ for the test that reads the whole law
OVERHEAD = 1.3  # that test's threshold, over that of the test of means; tuned on replays


class Rated(Independent):
    """Two tests share δ, and either may stop.

    One reads only the means, and allows for the widest spread that the bounds do. The other reads
    how often each value came: it has a higher threshold, but gains where ratings mostly agree.
    """

    def __init__(self, arms: Summary, outcomes: Outcomes, costs: Floats | None) -> None:
        super().__init__(arms, outcomes, costs)
        self.overhead -= np.log1p(-STAKE)
        self.variance_ratio = max(outcomes.variance_ratio, 1 / OVERHEAD)

    def verdict(self, query: Query, delta: float) -> Verdict:
        by_means = super().verdict(query, (1 - STAKE) * delta)
        if (
            by_means.margin >= 0
            or OVERHEAD * self.outcomes.variance_ratio > 1
            or not self.seen.all()
        ):
            return by_means
        assert self.arms.laws is not None
        assert self.arms.bounds is not None
        record = BoundedObservations(len(self.means), self.arms.bounds, query)
        values, counts = self.arms.laws
        for arm, row in enumerate(counts):
            record.add_totals(arm, values, row)
        found = record.evidence(STAKE * delta)
        by_laws = Verdict(found.margin / OVERHEAD, Verdict.of(found).rival_arms)
        return (
            by_laws
            if found.answer == query.lead(self.means) and by_laws.margin > by_means.margin
            else by_means
        )

    def noise(self, arms: Ints, means: Floats, moves: Floats) -> Floats:
        widest, low = super().noise(arms, means, moves), self.outcomes.low
        room = np.where(moves > 0, low + self.outcomes.width - means, means - low)
        return np.minimum(
            widest, OVERHEAD * (self.outcomes.variance_ratio * widest + room * abs(moves) / 3)
        )
