"""Put the verdict, the forecast, the batch and the long-run shares together."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from allocation.arms.contrasts import nearest_contrasts
from allocation.core.interface import Answer, Floats, Ints, Objections
from allocation.core.wording import counted, listing, quoted
from allocation.planning.answers import Finding, find_answer
from allocation.planning.batch import apportion, next_batch
from allocation.planning.design import Design, Verdict
from allocation.planning.designs import choose_design
from allocation.planning.forecast import forecast
from allocation.planning.result import Arm, Duel, Plan, finite
from allocation.planning.settings import PlanSettings, fewest_arms
from allocation.planning.tolerances import tolerances
from allocation.planning.withholding import undeclared
from allocation.planning.words import describe
from allocation.queries.builtin import Query
from allocation.tables.summary import Summary


def decide(arms: Summary, settings: PlanSettings, assumed: dict[str, str]) -> Plan:
    """The plan for some arms. If they have no counts at all, their means are taken as true."""
    names, query, delta = arms.names, settings.query_for(arms.names), settings.risk
    design, sampled = choose_design(arms, settings), not np.isnan(arms.n).all()
    if settings.min_share * len(design.counts) > 1 + 1e-15:
        most = f"{counted(len(design.counts), design.action)} allow {1 / len(design.counts):.3g}"
        raise ValueError(f"--min-share {settings.min_share:g} can't be met: {most} at most")

    found, enough = find_answer(design, query, names, settings), len(names) >= fewest_arms(query)
    verdict, objections = Verdict(-math.inf, []), Objections([], np.zeros(len(design.counts)))
    caveats = list(arms.doubts)
    if sampled and enough:
        verdict = design.verdict(query, delta)
        objections = design.objections(query, delta, verdict.margin)
        caveats += undeclared(arms, design, query, settings)
    withheld, shortfall = (*caveats, *objections.reasons), objections.shortfall
    margin = -math.inf if found.answer is None and verdict.margin >= 0 else verdict.margin
    foresee = settings.forecast and design.knows_noise and enough

    def split(size: int) -> Ints:
        return next_batch(
            design, query, delta, size, settings.min_share, verdict.rival_arms, shortfall
        )

    shares, batch = _shares_and_batch(
        design, settings, found, split if sampled and enough else None
    )
    rivals = [
        arm for arm in _closest_first(design, query, verdict.rival_arms) if arm != found.answer
    ]
    left_out = {"Left out": "; ".join(arms.left_out)} if arms.left_out else {}
    return Plan(
        answer=_named(found.answer, names),
        stop=bool(margin >= 0 and not withheld) if sampled else None,
        withheld=withheld,
        premises=tuple(design.premises),
        looks=design.looks,
        confidence=1 - delta if settings.delta else settings.confidence,
        rivals=tuple(names[arm] for arm in rivals),
        samples_needed=forecast(design, query, delta, margin if sampled else None, shortfall)
        if foresee
        else None,
        tolerances=tolerances(design, query, delta, not caveats)
        if foresee and sampled and margin < 0
        else (),
        arms=_arms(arms, design, design.intervals(delta) if sampled else None, shares, batch),
        duels=None if batch is None else _duels(design, names, batch),
        assumed={**assumed, "Family": design.words, **left_out, "Question": describe(query, names)},
        notes=(*arms.notes, *design.notes(query), *_empty_arms(design, names), *found.notes),
        optimum=found.optimum,
    )


def _shares_and_batch(
    design: Design, settings: PlanSettings, found: Finding, adapt: Callable[[int], Ints] | None
) -> tuple[Floats, Ints | None]:
    """`adapt` splits a batch to suit the samples so far. Without it, a batch follows the shares."""
    shares = found.optimum.shares if found.optimum else np.full(len(design.means), np.nan)
    if adapt and design.knows_noise and not found.optimum:
        doubling = design.by_arm(adapt(max(int(design.counts.sum()), 1000)))
        shares = doubling / doubling.sum()
    if settings.batch is None:
        return shares, None
    return shares, adapt(settings.batch) if adapt else apportion(
        np.nan_to_num(shares), settings.batch
    )


def _closest_first(design: Design, query: Query, arms: Sequence[int]) -> list[int]:
    if not arms:
        return []
    contrasts, z = nearest_contrasts(query, design.means), np.full(len(design.means), np.inf)
    sds = np.sqrt(design.budget(contrasts, design.means).variances)
    for side in contrasts.arms:
        np.minimum.at(z, side, design.gaps(contrasts) / sds)
    return sorted(arms, key=z.__getitem__)


def _named(answer: Answer | None, names: Sequence[str]) -> list[str] | bool | None:
    if answer is None or isinstance(answer, bool):
        return answer
    return [names[arm] for arm in np.ravel(answer)]


def _empty_arms(design: Design, names: Sequence[str]) -> list[str]:
    empty = listing([quoted(names[arm]) for arm in np.flatnonzero(~design.seen).tolist()], limit=5)
    note = f"No data for {empty}: sample there first. The answer covers the other arms."
    return [note] if empty else []


def _arms(
    arms: Summary, design: Design, intervals: Floats | None, shares: Floats, batch: Ints | None
) -> tuple[Arm, ...]:
    nothing = [None] * len(arms.names)
    ends = np.full((2, len(shares)), np.nan) if intervals is None else intervals.T
    absent = np.full(len(shares), np.nan)
    scores = absent if arms.wins is None else design.means
    adjusted = np.where(design.seen, design.means, np.nan) if design.adjusts else absent
    n, mean, low, high, share, *score = (
        list(map(finite, values.tolist()))
        for values in (arms.n, arms.means, *ends, shares, scores, adjusted)
    )
    counts = [None if count is None else int(count) for count in n]
    following = nothing if batch is None else design.by_arm(batch).tolist()
    return tuple(map(Arm, arms.names, counts, mean, low, high, share, following, *score))


def _duels(design: Design, names: Sequence[str], batch: Ints) -> tuple[Duel, ...] | None:
    if design.pairs is None:
        return None
    order = np.argsort(-batch, kind="stable")[: np.count_nonzero(batch)]
    pairs = zip(design.pairs[order], batch[order].tolist(), strict=True)
    return tuple(Duel(names[i], names[j], count) for (i, j), count in pairs)
