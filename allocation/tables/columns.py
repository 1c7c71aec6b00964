"""Decide which column is which. A guess is made only where there is one plausible reading."""

from dataclasses import dataclass

from allocation.tables import clues
from allocation.tables.numbers import possible_values
from allocation.tables.table import Column, Table
from allocation.wording import listing


@dataclass(frozen=True)
class Columns:
    """The columns in use. The outcome is an observation, or successes with `trials`, or a
    mean with `trials` and `sd`."""

    arm: Column
    outcome: Column
    trials: Column | None = None
    sd: Column | None = None

    def __str__(self) -> str:
        if self.sd:
            return (
                f"arms in {self.arm}; means in {self.outcome}, sd in {self.sd}, n in {self.trials}"
            )
        if self.trials:
            return f"arms in {self.arm}; successes in {self.outcome} out of {self.trials}"
        return f"arms in {self.arm}; single observations in {self.outcome}"


def choose_columns(
    table: Table,
    *,
    arm: str | None = None,
    outcome: str | None = None,
    trials: str | None = None,
    sd: str | None = None,
) -> Columns:
    """Look up the columns that are named, and guess the others."""
    named = [None if name is None else table.column(name) for name in (arm, outcome, trials, sd)]
    for column in filter(None, named):
        if named.count(column) > 1:
            raise ValueError(f"column {column} is named by two options: it can have only one role")
    free = [column for column in table.columns if column not in named]
    arms, outcomes, sizes, sds = named

    arms = arms or _guess_arm(free)
    free = [c for c in free if c is not arms and (clues.is_numeric(c) or clues.has_units(c))]
    sds = sds or _at_most_one([c for c in free if clues.is_named(c, clues.SD)], "--sd-column")
    sizes = sizes or _guess_trials(free, arms, outcomes, sds)
    free = [column for column in free if column not in (sds, sizes)]
    outcomes = outcomes or _guess_outcome(free, sizes, sds)

    columns = Columns(arms, outcomes, sizes, sds)
    _check_shape(columns, trials_guessed=trials is None)
    return columns


def _guess_arm(free: list[Column]) -> Column:
    text = [c for c in free if clues.varies(c) and not clues.is_numeric(c)]
    if not any(clues.is_numeric(c) and not clues.is_label(c) for c in free):
        text = [c for c in text if not clues.has_units(c)]  # the outcome must be among those
    # An ID that repeats may mark separate experiments, so it keeps the question open.
    candidates = [c for c in free if clues.is_named(c, clues.ARM)] or [
        c for c in text if not (clues.is_label(c) and clues.is_unique(c))
    ]
    if len(candidates) == 1 and (
        clues.is_named(candidates[0], clues.ARM) or not clues.is_label(candidates[0])
    ):
        return candidates[0]
    raise ValueError(
        f"which column names the arms? Pass --arm with one of "
        f"{listing(candidates if len(candidates) > 1 else free)} "
        "(tables of pairwise results, or with a column for each arm, are not supported)"
    )


def _guess_trials(
    free: list[Column], arm: Column, outcome: Column | None, sd: Column | None
) -> Column | None:
    if outcome and not (sd or clues.is_unique(arm) or clues.is_named(outcome, clues.SUCCESSES)):
        return None  # arms repeat, and the user chose what each row observes
    sizes = [c for c in free if clues.is_named(c, clues.TRIALS, clues.SIZE)]
    if sd and not sizes:
        sizes = [c for c in free if c.key in ("count", "size")]
    return _at_most_one(sizes, "--trials")


def _guess_outcome(free: list[Column], trials: Column | None, sd: Column | None) -> Column:
    labels = [c for c in free if clues.is_label(c) or clues.is_named(c, clues.UNNAMED)]
    candidates = [
        c
        for c in free
        if c not in labels or clues.is_named(c, clues.SUCCESSES, clues.MEAN, clues.OUTCOME)
    ]
    if sd:
        likely = [c for c in candidates if clues.is_named(c, clues.MEAN)]
    elif trials:
        likely = [c for c in candidates if clues.is_whole(c)]
    else:
        likely = [c for c in candidates if clues.is_named(c, clues.OUTCOME)]
    outcome = _at_most_one(likely or candidates, "--outcome")
    if outcome is None:
        skipped = f" (IDs, indices and dates are not guessed: {listing(free)})" if free else ""
        raise ValueError(f"found no column of outcomes{skipped}: name one with --outcome")
    if possible_values(outcome.name):
        raise ValueError(
            f"the table seems to have no header, as a column is called {outcome}: "
            "add one, or confirm that name with --outcome"
        )
    return outcome


def _at_most_one(candidates: list[Column], option: str) -> Column | None:
    if len(candidates) > 1:
        raise ValueError(f"columns {listing(candidates)} are all plausible: pick one with {option}")
    return candidates[0] if candidates else None


def _check_shape(columns: Columns, trials_guessed: bool) -> None:
    """Refuse summaries that lack a part, and those that may not be successes out of trials."""
    outcome, trials = columns.outcome, columns.trials
    if columns.sd and not trials:
        raise ValueError(f"column {columns.sd} needs the sample sizes: name them with --trials")
    if columns.sd or not trials:
        return
    if clues.is_named(outcome, clues.MEAN) or not clues.is_whole(outcome):
        raise ValueError(
            f"column {outcome} holds means or rates, not successes out of {trials}: name a count "
            "with --outcome, or a standard deviation (not a standard error) with --sd-column"
        )
    plain = clues.is_named(trials, clues.TRIALS) and clues.is_unique(columns.arm)
    if trials_guessed and not (plain or clues.is_named(outcome, clues.SUCCESSES)):
        raise ValueError(
            f"does {outcome} count successes out of {trials}? If so, name both with --outcome "
            "and --trials; if each row is one observation, pass --outcome alone"
        )
