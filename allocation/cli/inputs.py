"""Turn typed means or a table into a study: arms, a family, and what was assumed."""

from dataclasses import dataclass

import numpy as np

from allocation.cli.problem import parse_model, parse_sd
from allocation.interface import Floats
from allocation.tables import Columns, Family, Summary, Table, summarise
from allocation.tables.families import pooled_sd
from allocation.wording import listing, quoted


@dataclass(frozen=True)
class Study:
    """`noise` is each arm's sd in the model, or None if the data give no estimate of it."""

    arms: Summary
    family: Family
    noise: Floats | None
    assumed: dict[str, str]
    notes: tuple[str, ...] = ()

    @property
    def is_sampled(self) -> bool:
        """Whether the means are estimates from data, rather than typed."""
        return not np.isnan(self.arms.n).all()


def study_of_means(means: str, family: Family | None, sd: str | None) -> Study:
    """Arms named 0, 1, ... with the given means. The default is Gaussian with sd 1."""
    family = family or Family.GAUSSIAN
    model = parse_model(means, family, sd)
    unknown = np.full(model.actions, np.nan)
    arms = Summary(tuple(map(str, range(model.actions))), unknown, model.means, unknown)
    words = f"{family}, sd {sd or 1}" if family.has_sd else str(family)
    return Study(arms, family, getattr(model, "sd", np.ones(model.actions)), {"Family": words})


def study_of_table(
    source: str, table: Table, columns: Columns, family: Family | None, sd: str | None
) -> Study:
    arms = summarise(table, columns, family)
    family, reason = (family, "") if family else _default_family(arms, sd)
    for name, mean in zip(arms.names, arms.means, strict=True):
        if family is Family.EXPONENTIAL and mean == 0:
            raise ValueError(f"arm {quoted(name)} has mean 0, which --family {family} rules out")

    noise, notes = parse_sd(sd, family, len(arms.names)), arms.notes
    if noise is not None:
        reason = f", sd {sd}"
    elif family.has_sd:
        noise, caveats = _estimate_noise(arms)
        notes += caveats
        reason += ", with each arm's sample sd"
    else:
        noise = np.ones_like(arms.means)

    assumed = {"Data": source, "Columns": str(columns), "Family": f"{family}{reason}"}
    if arms.left_out:
        assumed["Left out"] = "; ".join(arms.left_out)
    return Study(arms, family, noise, assumed, notes)


def _default_family(arms: Summary, sd: str | None) -> tuple[Family, str]:
    if sd is not None:
        return Family.GAUSSIAN, ""
    if arms.binary:
        return Family.BERNOULLI, ", as each outcome is a success or a failure"
    return Family.GAUSSIAN_UNKNOWN_SD, ""


def _estimate_noise(arms: Summary) -> tuple[Floats | None, tuple[str, ...]]:
    """Each arm's sample sd. An arm that shows no spread borrows that of the others."""
    pooled = pooled_sd(arms.n, arms.sds)
    if np.isnan(pooled):
        return None, (
            "No arm has two different values, so the noise is unknown and there are no shares. "
            "Add data or pass --sd; if rows are totals, name their sizes with --trials.",
        )
    flat = (arms.n > 0) & ~(arms.sds > 0)
    if not flat.any():
        return arms.sds, ()
    names = listing([quoted(arms.names[i]) for i in np.flatnonzero(flat)], limit=5)
    return np.where(flat, pooled, arms.sds), (
        f"One value or no spread in {names}: the other arms' pooled sd, {pooled:.4g}, stands in.",
    )
