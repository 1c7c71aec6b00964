"""The answers to an `allocation` query as hypotheses, judged in tensor code.

An answer is right where the means lie in none of its pitfalls. Those come from the query's own
table, so no query is defined a second time here.
"""

import functools
import math
from collections.abc import Iterable
from itertools import chain, combinations, islice, permutations, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

import allocation as al
from allocation.queries.k_arms import ChoiceQuery

MOST_ANSWERS = 1024
MOST_SCORES = 2**24  # in memory at once


def check_query(query: al.Query, arms: int) -> None:
    if not isinstance(query, al.Query):
        raise ValueError(f"query must be an allocation query, such as BestArm(), not {query!r}")
    if getattr(query, "answer", None) is not None:
        raise ValueError("a query with a fixed answer leaves nothing to learn")
    query.answers(np.random.default_rng(0).random(arms))  # refuses a k or a control out of range
    all_answers(query, arms)


@functools.cache
def all_answers(query: al.Query, arms: int) -> list[Any]:
    """Every answer that the query could have, in the order of the hypotheses."""
    found = list(islice(_candidates(query, range(arms)), MOST_ANSWERS + 1))
    if len(found) > MOST_ANSWERS:
        raise ValueError(
            f"{type(query).__name__} on {arms} arms has over {MOST_ANSWERS:,} answers, "
            "and the inference network needs an output for each"
        )
    return [list(answer) if isinstance(answer, tuple) else answer for answer in found]


def several_right(query: al.Query) -> bool:
    tolerant = isinstance(query, al.BestArm | al.BestK) and query.epsilon > 0
    return tolerant or isinstance(query, al.Subset)


def right_answers(query: al.Query, means: Tensor) -> Tensor:
    """Whether each answer is right at each row of means, as (rows, answers)."""
    arm, sign, offset, floor, ceiling = _pitfalls(query, means.shape[-1], means.device)

    def judge(rows: Tensor) -> Tensor:
        scores = sign * rows[:, arm] - offset
        challenger, defenders = scores[..., 0], scores[..., 1:].amax(-1)
        return (challenger.minimum(ceiling) <= defenders.maximum(floor)).all(-1)

    return torch.cat([judge(rows) for rows in means.split(1 + MOST_SCORES // arm.numel())])


def _candidates(query: al.Query, arms: range) -> Iterable[Any]:
    match query:
        case al.BestArm() | al.Closest():
            return arms
        case al.AnyBelow():
            return False, True
        case al.Ranking():
            return permutations(arms)
        case ChoiceQuery():
            return combinations(arms, query.k)
        case al.AllGood():
            return islice(_subsets(list(arms)), 1, None)
        case al.Threshold():
            return _subsets(list(arms))
        case al.BeatsControl():
            return _subsets([arm for arm in arms if arm != query.control])
    raise ValueError(f"the answers to {query!r} can't be listed: write a Task for it")


def _subsets(arms: list[int]) -> Iterable[tuple[int, ...]]:
    return chain.from_iterable(combinations(arms, size) for size in range(len(arms) + 1))


@functools.cache
def _pitfalls(query: al.Query, arms: int, device: torch.device) -> tuple[Tensor, ...]:
    """Each term's arm, sign and offset as (answers, pitfalls, terms), then the levels' ranges.

    A pitfall's challenger is its first term. Padding has an infinite offset, so it scores −∞.
    """
    tables = [query.table(np.zeros(arms), answer) for answer in all_answers(query, arms)]
    pitfalls = [
        [[row["challenger"], *range(row["first"], row["last"])] for row in table.rows]
        + [list(pair) for pair in product(*table.grid)]
        for table in tables
    ]
    longest = max(2, *(len(terms) for terms in chain(*pitfalls)))
    size = len(tables), max(map(len, pitfalls)), longest
    arm, sign, offset = np.zeros(size, int), np.zeros(size), np.full(size, math.inf)
    for answer, table in enumerate(tables):
        for pitfall, places in enumerate(pitfalls[answer]):
            terms, at = table.terms[places], (answer, pitfall, slice(len(places)))
            arm[at], sign[at], offset[at] = terms["arm"], terms["sign"], terms["offset"]
    # Lying in a pitfall is a strict inequality, so a fixed level is widened by a hair.
    floor = np.array([[table.floor] for table in tables])
    ceiling = np.array([[table.ceiling + 1e-30] for table in tables])
    reals = [torch.tensor(x, dtype=torch.float32) for x in (sign, offset, floor, ceiling)]
    return tuple(part.to(device) for part in (torch.tensor(arm), *reals))
