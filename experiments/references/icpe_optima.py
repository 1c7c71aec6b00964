"""Exact figures for two small tasks: the optima by dynamic programming, and an agent's own."""

from functools import cache

import numpy as np
from scipy import stats

import learned

ArmRecords = tuple[tuple[int, int], ...]  # each arm's successes and failures, sorted


def search_optimum(size: int) -> float:
    """The least mean number of queries that finds any of `size` equally likely targets."""
    totals = [0, 0]  # summed over the targets; the last one left needs no query
    for left in range(2, size + 1):
        totals.append(left + min(totals[below] + totals[left - 1 - below] for below in range(left)))
    return totals[size] / size


def bernoulli_optimum(arms: int, budget: int) -> float:
    """The greatest chance of naming the best arm, with means uniform on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(budget + arms)  # exact for these polynomials

    @cache
    def posterior(successes: int, failures: int) -> np.ndarray:
        law = stats.beta(successes + 1, failures + 1)
        return np.array([law.pdf((nodes + 1) / 2), law.cdf((nodes + 1) / 2)])

    @cache
    def value(records: ArmRecords, left: int) -> float:
        if left == 0:
            density, below = np.stack([posterior(*record) for record in records], 1)
            return float((density / below * below.prod(0) @ weights).max() / 2)
        return max(pull(records, arm, left) for arm in range(arms))

    def pull(records: ArmRecords, arm: int, left: int) -> float:
        (wins, losses), others = records[arm], records[:arm] + records[arm + 1 :]
        chance = (wins + 1) / (wins + losses + 2)
        won, lost = (
            value(tuple(sorted((*others, record))), left - 1)
            for record in ((wins + 1, losses), (wins, losses + 1))
        )
        return chance * won + (1 - chance) * lost

    return value(((0, 0),) * arms, budget)


def search_every_target(agent: learned.Agent) -> tuple[np.ndarray, np.ndarray]:
    """Whether a live agent finds each target, and in how many queries. Nothing here is random."""
    found, queries = [], []
    for target in range(agent.task.shape.hypotheses):
        search = agent.start()
        while not search.done:
            query = search.ask()
            search.tell(query, np.sign(target - query))
        found.append(search.answer == target)
        queries.append(search.samples)
    return np.array(found), np.array(queries)
