"""The questions about some means, and the parts from which to write one's own."""

from allocation.queries.blocks import Block, Falls, Grid, Neighbours, Pairs, Pool, Rises
from allocation.queries.query import OrderQuery, Query
from allocation.queries.ranks import INSIDE, OUTSIDE, RANKS, Above, Ranks, Within

__all__ = [
    "INSIDE",
    "OUTSIDE",
    "RANKS",
    "Above",
    "Block",
    "Falls",
    "Grid",
    "Neighbours",
    "OrderQuery",
    "Pairs",
    "Pool",
    "Query",
    "Ranks",
    "Rises",
    "Within",
]
