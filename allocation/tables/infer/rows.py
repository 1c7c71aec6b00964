"""A table's rows as numbers, on their way to a summary."""

from typing import Any, NamedTuple, Self

import numpy as np

from allocation.core.interface import Floats
from allocation.tables.read.arrays import Codes
from allocation.tables.summary import pool


class Rows(NamedTuple):
    """Each row is one outcome or, with `sizes`, a batch: its mean and the squared deviations."""

    arms: Codes
    means: Floats
    sizes: Floats | None = None
    squares: Floats | None = None
    periods: Codes | None = None

    def only(self, chosen: Any) -> Self:
        parts: Any = (None if part is None else part[chosen] for part in self)
        return type(self)(*parts)

    def merged(self, keys: Codes) -> Self:
        """One batch for each arm and key. It lies in the period of its first row."""
        pairs = keys.astype(np.int64) * (int(self.arms.max(initial=0)) + 1) + self.arms
        _, first, groups = np.unique(pairs, return_index=True, return_inverse=True)
        n, means, sds = pool(len(first), groups, self.means, self.sizes, self.squares)
        squares = np.nan_to_num((n - 1) * sds**2)
        merged = self.only(first)._replace(means=means, sizes=n, squares=squares)
        return merged.only(np.argsort(first))

    def averaged(self, units: Codes) -> Self:
        """One outcome for each arm and unit: the mean of its rows."""
        return self.merged(units)._replace(sizes=None, squares=None)


class Remark(NamedTuple):
    """What one step of reading has to say: what it assumed, or why there can be no stop yet."""

    assumed: str = ""
    doubt: str = ""


def assumptions(periods: Remark, units: Remark, totals: Remark) -> tuple[dict[str, str], list[str]]:
    """What was assumed, by the label that a report gives it, and the doubts."""
    remarks = {"Periods": periods, "Units": units, "Totals": totals}
    assumed = {label: remark.assumed for label, remark in remarks.items() if remark.assumed}
    return assumed, [remark.doubt for remark in remarks.values()]
