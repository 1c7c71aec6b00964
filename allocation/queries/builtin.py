"""The nine questions that come with the package, each from a file of its own."""

from allocation.queries.all_good import AllGood
from allocation.queries.any_below import AnyBelow
from allocation.queries.beats_control import BeatsControl
from allocation.queries.best_arm import BestArm
from allocation.queries.best_k import BestK
from allocation.queries.closest import Closest
from allocation.queries.query import OrderQuery, Query
from allocation.queries.ranking import Ranking
from allocation.queries.subset import Subset
from allocation.queries.threshold import Threshold

__all__ = [
    "AllGood",
    "AnyBelow",
    "BeatsControl",
    "BestArm",
    "BestK",
    "Closest",
    "OrderQuery",
    "Query",
    "Ranking",
    "Subset",
    "Threshold",
]
