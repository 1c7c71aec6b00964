"""What a family's `within_periods` e-value is built from. docs/periods.md has the proofs.

No result depends on the order of the periods.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from allocation.arms.streams import mixed
from allocation.core.interface import Floats
from allocation.stopping.cells import Cells

if TYPE_CHECKING:
    from allocation.arms.contrasts import Contrasts


class Sides(NamedTuple):
    """Some contrasts, period by period. Arrays run over periods, the two arms, and contrasts."""

    contrasts: "Contrasts"
    counts: Floats
    """1 stands in where a period lacks an arm."""
    means: Floats
    variances: Floats
    """Those of the cells' outcomes, with the divisor n."""
    shared: Floats
    """1 for a period that has both arms, or else 0."""

    @classmethod
    def of(cls, cells: Cells, contrasts: "Contrasts") -> "Sides":
        counts, means, squares = (part[:, contrasts.arms] for part in cells[:3])
        some = counts.clip(1)
        return cls(contrasts, some, means, squares / some, np.minimum(counts.min(axis=1), 1))

    @property
    def gaps(self) -> Floats:
        return (self.contrasts.signs * self.means).sum(axis=1) + self.contrasts.offsets

    def spread(self, variances: Floats) -> Floats:
        """The variance of each gap, if outcomes have these variances."""
        return (abs(self.contrasts.signs) * variances / self.counts).sum(axis=1)

    @property
    def sizes(self) -> Floats:
        """As how many outcomes of one arm a gap counts: mn/(m + n)."""
        return self.shared / self.spread(np.ones(1))


def is_order(contrasts: "Contrasts") -> Floats:
    """Whether a pitfall implies that its challenger's mean is at least its defender's."""
    return (contrasts.signs.sum(axis=0) == 0) & (contrasts.offsets >= 0)


def from_scores(scores: Floats, sides: Sides) -> Floats:
    """The normal mixture martingale, for scores that are sub-Gaussian in a pitfall."""
    sizes = sides.sizes
    total, size = (np.sqrt(sizes) * scores).sum(axis=0), sizes.sum(axis=0)
    return mixed(lambda effect: effect * total - effect**2 * size / 2)
