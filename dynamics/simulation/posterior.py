"""The posterior probability that the answer so far is wrong, in logs.

It soon falls far below what plain draws could see. So draw from the posterior as it would be if the
data had come from each pitfall's nearest point, and weigh the draws back.
"""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from allocation.arms.models import Arms
from allocation.arms.rows import deepest, likeliest
from allocation.arms.verdicts import counts_for, rivals_at
from allocation.core import validation
from allocation.core.compiled import kernel
from allocation.core.interface import Floats, Ints
from allocation.families.laws import Law, log_density, posterior
from allocation.queries.terms import Records

DRAWS = 4000
MOST_CENTRES = 32


def log_posterior_error(model: Arms, query: Any, counts: ArrayLike, seed: Any = 0) -> float:
    """log P(the answer at the sample means `model` is wrong | data), under a flat prior.

    It is a Monte Carlo estimate, good to about 0.1, or to a part in 10,000 if that is more.
    """
    from scipy.special import logsumexp

    counts = counts_for(model, counts, validation.Range(1, validation.LARGEST, "at least 1"))
    pitfalls, law, rng = rivals_at(model, query), model.law(), np.random.default_rng(seed)
    terms, rows, shape = pitfalls.table.terms, pitfalls.rows, pitfalls.query.shape
    values, levels = _levels(pitfalls.family, terms, rows, counts, shape).T
    near = np.argsort(values)[: min(MOST_CENTRES, np.count_nonzero(values < values.min() + 30))]
    if not len(near):
        return -math.inf

    centres = np.array([model.means, *(_nearest(model, terms, rows[x], levels[x]) for x in near)])
    centres = centres.clip(model.allowed.low, model.allowed.high)
    chances = np.exp(values.min() - values[near]) + 0.01
    shares = np.append(0.1, 0.9 * chances / chances.sum())
    sizes = np.ceil(DRAWS * shares).astype(np.int64)
    points = _draws(law, centres, sizes, counts, rng)
    points = points[_wrong(points, terms, rows, shape)]
    densities = np.array([log_density(law, points, centre, counts).sum(1) for centre in centres])
    weights = densities[0] - logsumexp(densities, axis=0, b=sizes[:, None])
    return min(float(logsumexp(weights)), 0.0) if len(points) else -math.inf


def path_errors(seen: Any, statistics: Floats, seed: int) -> Floats:
    """The same for each run and time of a simulation's path."""
    seen, errors = copy.copy(seen), np.full(statistics.shape[:2], math.nan)
    for run, mark in np.argwhere(~np.isnan(statistics[:, :, 0, 0])):
        seen.counts, seen.sums, seen.squares = statistics[run, mark].T
        errors[run, mark] = log_posterior_error(
            seen.fitted(), seen.query, seen.counts, [seed, run, 1]
        )
    return errors


def _nearest(model: Arms, terms: Records, row: Any, level: float) -> Floats:
    point, defenders = model.means.copy(), terms[row["first"] : row["last"]]
    for part, side in ((defenders, 1), (terms[[row["challenger"]]], -1)):
        moved = part[side * (part["sign"] * part["mean"] - part["offset"] - level) > 0]
        point[moved["arm"]] = moved["sign"] * (level + moved["offset"])
    return point


@kernel
def _levels(family: Any, terms: Records, rows: Records, counts: Floats, shape: Any) -> Floats:
    found = np.empty((len(rows), 2))
    for x in range(len(rows)):
        found[x, 0], found[x, 1] = likeliest(family, terms, rows[x], counts, shape)
    return found


@kernel
def _draws(law: Law, centres: Floats, sizes: Ints, counts: Floats, rng: Any) -> Floats:
    points, row = np.empty((sizes.sum(), len(counts))), 0
    for centre in range(len(sizes)):
        for _ in range(sizes[centre]):
            for arm in range(len(counts)):
                points[row, arm] = posterior(law, arm, centres[centre, arm], counts[arm], rng)
            row += 1
    return points


@kernel
def _wrong(points: Floats, terms: Records, rows: Records, shape: Any) -> Any:
    wrong = np.empty(len(points), np.bool_)
    for index in range(len(points)):
        wrong[index] = deepest(terms, rows, len(rows), shape, points[index]) >= 0
    return wrong
