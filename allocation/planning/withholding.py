"""Why a stop is held back, whatever the evidence. Each reason ends in the way forward."""

from dataclasses import replace

from allocation.planning.design import Design
from allocation.planning.designs import choose_design
from allocation.planning.settings import PlanSettings
from allocation.queries.builtin import Query
from allocation.tables.families import Family
from allocation.tables.summary import Bounds, Summary


def undeclared(arms: Summary, design: Design, query: Query, settings: PlanSettings) -> list[str]:
    """A stop rests only on a law that the user declared or the table shows."""
    level = getattr(query, "threshold", None)

    def holds_level(bounds: Bounds) -> bool:
        return level is None or bounds[0] <= level <= bounds[1]

    if design.declared:
        if arms.stated or settings.family or not arms.bounds or holds_level(arms.bounds):
            return []
        shown = "{:g} to {:g}".format(*arms.bounds)
        return [
            f"The threshold {level:g} lies outside the range that the table shows, {shown}: give "
            "the true range with --bounds."
        ]

    scale = arms.scale if arms.scale and holds_level(arms.scale) else None
    declarations = {"--family gaussian": design}
    if arms.whole and arms.paired is None:
        declarations["--family poisson"] = choose_design(
            arms, replace(settings, family=Family.POISSON)
        )
    if scale:
        bounded = choose_design(replace(arms, bounds=scale), settings)
        declarations["--bounds {:g},{:g}".format(*scale)] = bounded
    each = [f"{option} {_conclusion(it, query, settings)}" for option, it in declarations.items()]
    each += ["--bounds LOW,HIGH takes any law within that range"] * (not scale)
    return [f"No law is declared for the outcomes. Pass the one that is true: {'; '.join(each)}."]


def _conclusion(design: Design, query: Query, settings: PlanSettings) -> str:
    margin = design.verdict(query, settings.risk).margin
    if not design.fits(query, margin):
        return "would go on, as the data contradict it"
    return "would stop" if margin >= 0 else "would go on"
