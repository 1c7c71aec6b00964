"""Outcomes that share a question or a subject, as a matrix with a column for each arm."""

from dataclasses import replace

import numpy as np

from allocation.core.interface import Floats
from allocation.tables.infer.rows import Rows
from allocation.tables.infer.running import direction
from allocation.tables.limits import MAX_CELLS, MAX_PAIRED_ARMS, check_count
from allocation.tables.read.arrays import Codes
from allocation.tables.summary import Summary


def pivot(rows: Rows, keys: Codes, arms: int) -> Floats:
    """A row for each key, with the mean of each arm's outcomes for it; NaN where it has none."""
    items, places = np.unique(keys, return_inverse=True)
    check_count(arms, MAX_PAIRED_ARMS, "paired arms")
    check_count(arms * len(items), MAX_CELLS, "cells in the paired table")
    cells, size = places * arms + rows.arms, len(items) * arms
    counts = np.bincount(cells, minlength=size)
    means = np.bincount(cells, rows.means, size) / np.where(counts > 0, counts, np.nan)
    return means.reshape(-1, arms)


def are_sorted(values: Floats) -> bool:
    """Whether two columns run the same way, as they do once each is sorted by itself."""
    directions = [direction(column) for column in values.T]
    return max(directions.count(1), directions.count(-1)) > 1


def with_pairs(arms: Summary, values: Floats) -> Summary:
    """Pair the rows, unless no two arms share one, or sorting has made false pairs."""
    if arms.n.sum() <= np.count_nonzero(~np.isnan(values).all(axis=1)):
        return arms
    if not are_sorted(values):
        return replace(arms, paired=values)
    reason = "not paired after all, as the arms' outcomes are each in sorted order"
    return replace(arms, assumed=arms.assumed | {"Rows": reason})
