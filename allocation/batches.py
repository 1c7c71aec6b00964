"""Solve each row of a batch, on threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from allocation.errors import ConvergenceError, TieError
from allocation.interface import Pitfalls
from allocation.problem import Problem
from allocation.solution import Solution

CHUNK = 50_000  # means that a thread takes at a time


class BatchPitfalls:
    """The pitfalls of each row of a batch, by the row's index."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def __getitem__(self, index: Any) -> Pitfalls:
        # Solving is deterministic, so these match the row's `mu`, and needn't be kept.
        row = self._problem.row(index)
        row.refuse_batch("pitfalls[index]")
        return row.solve().pitfalls

    def __repr__(self) -> str:
        return f"<index by row: {self._problem.model.batch_shape}>"


def solve_batch(problem: Problem) -> Solution:
    shape, arms, query = problem.model.batch_shape, problem.model.actions, problem.query
    flat = problem.row(np.ones(shape, bool))
    count = flat.model.batch_shape[0]
    blank = np.array(query.blank(arms))
    answers = np.full((count, *blank.shape), blank)
    p, bounds, tied = np.empty((count, arms)), np.zeros((count, 2)), np.zeros(count, bool)
    reduce = (
        arms > 1
        and problem.reducible
        and query.answer is None
        and (query.epsilon == 0 or problem.symmetric)
    )
    mu = np.zeros((count, arms - 1 if reduce else 0))
    weights = {}

    def solve_chunk(rows: slice) -> None:
        if reduce:
            chunk = flat.row(rows)
            answers[rows] = arms - 1 - (query.sign * chunk.model.means[:, ::-1]).argmax(axis=1)
            p[rows], mu[rows], bounds[rows] = chunk.reduce(answers[rows])
        gamma, upper = bounds[rows].T
        certified = (gamma > 0) & (abs(upper - gamma) <= problem.tol * gamma)
        for row in rows.start + np.flatnonzero(~certified):
            try:
                one = flat.row(row).solve()
            except TieError:
                answers[row], p[row], bounds[row], tied[row] = blank[()], np.nan, np.nan, True
            except (ValueError, ConvergenceError) as error:
                place = ", ".join(map(str, np.unravel_index(row, shape)))
                raise type(error)(f"in row {place}: {error}") from None
            else:
                answers[row], p[row], weights[row] = one.answer, one.p, one.mu
                bounds[row] = one.gamma, one.upper

    size = max(1, CHUNK // arms) if reduce else 8
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(solve_chunk, (slice(row, row + size) for row in range(0, count, size))))

    if weights:
        mu = np.pad(mu, [(0, 0), (0, max(0, max(map(len, weights.values())) - mu.shape[1]))])
    for row, one_mu in weights.items():
        mu[row] = np.pad(one_mu, (0, mu.shape[1] - len(one_mu)))
    mu[tied] = np.nan
    gamma, upper = bounds[:, 0].copy(), bounds.max(axis=1)
    gap = np.divide(upper, gamma, out=np.ones(count), where=upper != gamma) - 1

    def shaped(rows: np.ndarray) -> np.ndarray:
        return rows.reshape(*shape, *rows.shape[1:])

    numbers = map(shaped, (gamma, upper, gap, p, mu))
    return Solution(*numbers, BatchPitfalls(problem), shaped(answers), query.note, shaped(tied))
