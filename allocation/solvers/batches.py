"""Solve each row of a batch, on threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from allocation.core.errors import ConvergenceError, TieError
from allocation.core.interface import Floats, Pitfalls
from allocation.solvers import best_arm
from allocation.solvers.problem import Problem
from allocation.solvers.solution import Solution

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
    batch = _Batch(problem)
    size = max(1, CHUNK // problem.model.actions) if batch.reduce else 8
    chunks = (slice(row, row + size) for row in range(0, len(batch.p), size))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(batch.solve, chunks))
    return batch.solution()


class _Batch:
    """The results of a batch, one row for each instance. Threads fill different rows."""

    def __init__(self, problem: Problem) -> None:
        arms, query = problem.model.actions, problem.query
        costs = problem.costs if problem.costs.ndim == 1 else problem.costs.reshape(-1, arms)
        self.problem, self.flat = (
            problem,
            problem._replace(model=problem.model.flattened(), costs=costs),
        )
        self.reduce = problem.reducible and problem.best_is_easiest
        (count,), self.blank = self.flat.model.batch_shape, np.array(query.blank(arms))
        self.answers = np.full((count, *self.blank.shape), self.blank)
        self.gamma, self.upper, self.tied = np.zeros(count), np.zeros(count), np.zeros(count, bool)
        self.p, self.mu = np.empty((count, arms)), np.empty((count, arms - 1 if self.reduce else 0))
        self.other_mu: dict[int, Floats] = {}  # of rows solved one by one, whose lengths may differ
        self.note = query.note

    def solve(self, rows: slice) -> None:
        gamma, upper = self.gamma[rows], self.upper[rows]
        if self.reduce:
            model, query, costs, objective, *_ = self.flat.row(rows)
            given = model.means, costs.reshape(-1, model.actions), query.sign, float(query.epsilon)
            found = self.p[rows], self.mu[rows], gamma, upper, self.answers[rows]
            best_arm.solve_rows(model.family(objective), *given, *found)
        certified = (gamma > 0) & (abs(upper - gamma) <= self.problem.tol * gamma)
        for row in rows.start + np.flatnonzero(~certified):
            self._solve_one(row)

    def _solve_one(self, row: int) -> None:
        try:
            one = self.flat.row(row).solve()
        except TieError:
            self.gamma[row] = self.upper[row] = self.p[row] = np.nan
            self.answers[row], self.tied[row] = self.blank[()], True
        except (ValueError, ConvergenceError) as error:
            place = ", ".join(map(str, np.unravel_index(row, self.problem.model.batch_shape)))
            raise type(error)(f"in row {place}: {error}") from None
        else:
            self.gamma[row], self.upper[row], self.p[row] = one.gamma, one.upper, one.p
            self.answers[row], self.other_mu[row] = one.answer, one.mu
            if one.note:
                self.note = one.note

    def solution(self) -> Solution:
        gamma, upper, mu = self.gamma, np.maximum(self.upper, self.gamma), self.mu
        gap = np.divide(upper, gamma, out=np.ones(len(gamma)), where=upper != gamma) - 1
        if not self.reduce:
            mu = np.empty((len(gamma), max(map(len, self.other_mu.values()), default=0)))
        for row, weights in self.other_mu.items():
            mu[row, : len(weights)], mu[row, len(weights) :] = weights, 0
        mu[self.tied] = np.nan

        def shaped(rows: np.ndarray) -> Any:
            return rows.reshape(*self.problem.model.batch_shape, *rows.shape[1:])

        return Solution(
            gamma=shaped(gamma),
            upper=shaped(upper),
            gap=shaped(gap),
            p=shaped(self.p),
            mu=shaped(mu),
            pitfalls=BatchPitfalls(self.problem),
            answer=shaped(self.answers),
            note=self.note,
            tied=shaped(self.tied),
        )
