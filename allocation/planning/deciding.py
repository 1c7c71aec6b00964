"""Put the verdict, the forecast, the batch and the long-run shares together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from allocation import validation
from allocation.errors import ConvergenceError, TieError
from allocation.interface import Floats, Ints, Objective
from allocation.planning.batch import apportion, next_batch
from allocation.planning.contrasts import nearest_contrasts
from allocation.planning.design import Design, Optimum, Verdict, amended, restricted
from allocation.planning.duelling import DuelModel, duelling
from allocation.planning.forecast import forecast
from allocation.planning.independent import Independent
from allocation.planning.outcomes import choose_outcomes
from allocation.planning.paired import Paired
from allocation.planning.rated import Rated
from allocation.planning.result import Arm, Duel, Plan, Tolerance, finite
from allocation.planning.words import describe
from allocation.queries import BestArm, BestK, Query
from allocation.stopping.verdicts import open_query
from allocation.tables.families import Family
from allocation.tables.summary import Summary
from allocation.wording import counted, listing, quoted

PerArm = ArrayLike | Mapping[str, float] | None
MAX_BATCH = 10**12


@dataclass(frozen=True)
class Settings:
    """What to ask of any table. `plan` documents each."""

    query: Query
    control: str | None = None
    confidence: float = 0.95
    delta: float | None = None
    batch: int | None = None
    family: Family | None = None
    sd: PerArm = None
    duel_model: DuelModel | None = None
    costs: PerArm = None
    min_share: float = 0.0
    objective: Objective = "fixed-confidence"
    forecast: bool = True

    def __post_init__(self) -> None:
        if self.delta is not None:
            validation.number("delta", self.delta, validation.RISK)
        elif not 0.5 <= self.confidence < 1:
            raise ValueError(
                f"--confidence must be from 0.5 to below 1, such as 0.95, not {self.confidence:g}; "
                "for one very near 1, give the chance of error with --delta"
            )
        if self.batch is not None:
            validation.integer("--batch", self.batch, 1, MAX_BATCH)
        validation.number("--min-share", self.min_share, validation.PROBABILITY)
        if self.sd is not None and self.family and not self.family.has_sd:
            raise ValueError(f"--sd has no meaning for --family {self.family}")
        if self.control is not None and not hasattr(self.query, "control"):
            raise ValueError("--control has no meaning unless the query is beats-control")

    @property
    def risk(self) -> float:
        return self.delta or 1 - self.confidence


def decide(arms: Summary, settings: Settings, assumed: dict[str, str]) -> Plan:
    """The plan for some arms. If they have no counts at all, their means are taken as true."""
    names, query, delta = arms.names, _query(settings, arms.names), settings.risk
    design, sampled = _design(arms, settings), not np.isnan(arms.n).all()
    if settings.min_share * len(design.counts) > 1 + 1e-15:
        most = f"{counted(len(design.counts), design.action)} allow {1 / len(design.counts):.3g}"
        raise ValueError(f"--min-share {settings.min_share:g} can't be met: {most} at most")
    assumed = {**assumed, "Family": design.words}
    if arms.left_out:
        assumed["Left out"] = "; ".join(arms.left_out)
    assumed["Question"] = describe(query, names)

    notes, seen = [*arms.notes, *design.notes(query)], ~np.isnan(arms.means)
    if not seen.all():
        empty = listing([quoted(names[i]) for i in np.flatnonzero(~seen)], limit=5)
        notes.append(f"No data for {empty}: sample there first. The answer covers the other arms.")
    alone = len(names) <= _fewest_arms(query) - 1
    answer, optimum = (None, None) if alone else _solve(design, query, names, settings, notes)
    if alone:
        notes.append(f"With {counted(len(names), 'arm')} there is nothing to compare.")
    verdict = design.verdict(query, delta) if sampled and not alone else Verdict(-math.inf, [])
    stop = verdict.margin >= 0 and answer is not None

    needed = None
    tolerances: tuple[Tolerance, ...] = ()
    if settings.forecast and design.knows_noise and not alone:
        margin = None if not sampled else verdict.margin if stop else min(verdict.margin, -1e-9)
        needed = forecast(design, query, delta, margin)
        tolerances = () if stop or not sampled else _tolerances(design, query, delta)

    shares = np.full(len(names), np.nan) if optimum is None else optimum.shares
    if optimum is None and sampled and design.knows_noise and not alone:
        doubling = next_batch(
            design, query, settings.risk, max(int(design.counts.sum()), 1000), settings.min_share
        )
        shares = design.by_arm(doubling) / design.by_arm(doubling).sum()
    batch = _batch(design, query, settings, None if sampled and not alone else shares)
    single = isinstance(answer, list) and isinstance(query.lead(design.means), int)
    leader = answer[0] if isinstance(answer, list) and single else None
    return Plan(
        answer=answer,
        stop=bool(stop) if sampled else None,
        confidence=1 - delta if settings.delta else settings.confidence,
        rivals=tuple(
            names[arm]
            for arm in _closest_first(design, query, verdict.doubtful)
            if names[arm] != leader
        ),
        samples_needed=needed,
        tolerances=tolerances,
        arms=_arms(arms, design, design.intervals(delta) if sampled else None, shares, batch),
        duels=None if batch is None else _duels(design, names, batch),
        assumed=assumed,
        notes=tuple(notes),
        optimum=optimum,
    )


def for_each_arm(given: PerArm, option: str, names: Sequence[str]) -> Floats | None:
    """Positive numbers: one for all arms, one for each in order, or one for each by name."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        if missing := [quoted(name) for name in names if name not in given]:
            raise ValueError(f"{option} has no number for {listing(missing, 5)}")
        given = [given[name] for name in names]
    values = np.ravel(validation.array(option, given, validation.FINITE))
    if len(values) not in (1, len(names)):
        raise ValueError(f"{option} has {len(values)} numbers for {counted(len(names), 'arm')}")
    if values.min() <= 0:
        raise ValueError(f"{option} must be positive, but it has {values.min():g}")
    return np.resize(values, len(names))


def place_of_control(control: str, names: Sequence[str]) -> int:
    if control not in names:
        arms = listing([quoted(name) for name in names])
        raise ValueError(f"--control {quoted(control)} is not among the arms {arms}")
    return names.index(control)


def _query(settings: Settings, names: Sequence[str]) -> Query:
    query = settings.query
    if settings.control is not None:
        query = amended(query, control=place_of_control(settings.control, names))
    return open_query(query, max(len(names), _fewest_arms(query)))


def _fewest_arms(query: Query) -> int:
    return getattr(query, "k", int(query.compares)) + 1


def _design(arms: Summary, settings: Settings) -> Design:
    costs = for_each_arm(settings.costs, "--costs", arms.names)
    if arms.wins is not None:
        if settings.family or settings.sd is not None:
            raise ValueError("--family and --sd have no meaning for duels: see --duel-model")
        return duelling(arms, settings.duel_model, settings.query, costs)
    if settings.duel_model:
        raise ValueError("--duel-model is for tables of pairwise results, and this is not one")
    outcomes = choose_outcomes(arms, settings.family, for_each_arm(settings.sd, "--sd", arms.names))
    if arms.paired is not None:
        return Paired(arms, outcomes, costs)
    rated = arms.laws is not None and outcomes.is_bounded and not settings.family
    return (Rated if rated else Independent)(arms, outcomes, costs)


def _solve(
    design: Design, query: Query, names: Sequence[str], settings: Settings, notes: list[str]
) -> tuple[list[str] | bool | None, Optimum | None]:
    """The answer and the long-run shares for the arms with data. Any caveat joins the notes."""
    seen, control = design.seen, getattr(query, "control", None)
    if seen.sum() < _fewest_arms(query) or not (control is None or seen[control]):
        notes.append("The arms with data cannot settle the question.")
        return None, None
    known = [name for name, has_data in zip(names, seen, strict=True) if has_data]
    try:
        answer = restricted(query, seen).answers(design.means[seen])[0]
    except TieError as tie:
        notes.append(_tie_note(tie, known, query))
        return None, None

    optimum = None
    try:
        if design.knows_noise:
            optimum = design.optimum(query, settings.min_share, settings.objective)
    except (ConvergenceError, ValueError) as error:
        if not design.counts.any():  # typed means have nothing else to show
            raise
        notes.append(f"The long-run rate could not be found: {error}.")
    if not design.counts.any() and optimum:
        answer = optimum.solution.answer
    elif isinstance(query, BestArm):
        answer = query.lead(design.means[seen])
    if optimum and optimum.solution.note:
        notes.append(optimum.solution.note)
    return answer if isinstance(answer, bool) else [known[i] for i in np.ravel(answer)], optimum


def _tie_note(tie: TieError, names: Sequence[str], query: Query) -> str:
    tied = listing([quoted(names[arm]) for arm in tie.arms], limit=5)
    if _may_tolerate(query):
        remedy = "Sample them further, or pass --epsilon to accept any arm that near the best."
    else:
        remedy = "Sample further, or change the question."
    verb = "is" if len(tie.arms) == 1 else "are"
    return f"{tied} {verb} {tie.how}, so there is no single answer yet. {remedy}"


def _may_tolerate(query: Query) -> bool:
    return isinstance(query, BestArm | BestK) and not query.epsilon


def _closest_first(design: Design, query: Query, arms: Sequence[int]) -> list[int]:
    if not arms:
        return []
    contrasts, z = nearest_contrasts(query, design.means), np.full(len(design.means), np.inf)
    sds = np.sqrt(design.budget(contrasts, design.means).variances)
    for side in contrasts.arms:
        np.minimum.at(z, side, design.gaps(contrasts) / sds)
    return sorted(arms, key=z.__getitem__)


def _tolerances(design: Design, query: Query, delta: float) -> tuple[Tolerance, ...]:
    """Two round tolerances, of about one and three standard errors of the closest contest."""
    if not (_may_tolerate(query) and design.takes_epsilon):
        return ()
    contrasts = nearest_contrasts(query, design.means)
    known = np.flatnonzero(design.seen[contrasts.arms].all(axis=0))
    if not len(known):
        return ()
    closest = known[contrasts.gaps(design.means)[known].argmin()]
    error = math.sqrt(design.budget(contrasts, design.means).variances[closest])
    found = []
    for epsilon in (float(f"{multiple * error:.1g}") for multiple in (1, 3)):
        tolerant = amended(query, epsilon=epsilon)
        margin = design.verdict(tolerant, delta).margin
        found.append(
            Tolerance(epsilon, margin >= 0, forecast(design, tolerant, delta, margin, 0.5))
        )
    return tuple(found)


def _batch(design: Design, query: Query, settings: Settings, shares: Floats | None) -> Ints | None:
    if settings.batch is None:
        return None
    if shares is not None:
        return apportion(np.nan_to_num(shares), settings.batch)
    return next_batch(design, query, settings.risk, settings.batch, settings.min_share)


def _arms(
    arms: Summary, design: Design, intervals: Floats | None, shares: Floats, batch: Ints | None
) -> tuple[Arm, ...]:
    nothing = [None] * len(arms.names)
    ends = np.full((2, len(shares)), np.nan) if intervals is None else intervals.T
    scores = [] if arms.wins is None else [design.means]
    n, mean, low, high, share, *score = (
        list(map(finite, values.tolist()))
        for values in (arms.n, arms.means, *ends, shares, *scores)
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
