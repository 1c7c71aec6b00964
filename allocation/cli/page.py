"""The page that --report saves: one file, with no script and nothing to fetch."""

from importlib import resources
from pathlib import Path
from typing import Any

from allocation.cli import phrases
from allocation.cli.report import Plans
from allocation.cli.saving import beginning, check_suffix
from allocation.core.storage import replacing
from allocation.planning.result import Arm, Plan
from allocation.planning.words import literal

SUFFIXES = (".html", ".htm")
MAX_ROWS = 100
MARKS = (
    '<link rel="icon" href="data:,">',
    "<title>Experiment report</title>",
    "default-src 'none'",
)
"""What the head of every page that we have ever written holds."""


def check_page_file(path: Path) -> None:
    """Refuse to replace anything but an earlier report."""
    check_suffix("--report", path, SUFFIXES)
    if (head := beginning(path)) and not all(mark in head for mark in MARKS):
        raise ValueError(f"--report would replace {path}, which is not a report: choose another")


def save_page(plans: Plans, path: Path) -> None:
    import jinja2

    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    engine = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: literal(value) if type(value) is str else value,
    )
    page = engine.from_string(source).render(sections=[_section(*each) for each in plans.items()])
    with replacing(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))


def _section(group: str | None, plan: Plan) -> dict[str, Any]:
    arms = phrases.arms_that_matter(plan, MAX_ROWS)
    chosen = set(plan.answer) if isinstance(plan.answer, list) else set()
    rivals = {name: place for place, name in enumerate(plan.rivals)}
    arms.sort(key=lambda arm: (arm.name not in chosen, rivals.get(arm.name, len(rivals))))
    columns = phrases.cells(plan, arms)
    rows = [
        {
            "name": arm.name,
            "kind": "answer" if arm.name in chosen else "rival" if arm.name in rivals else "other",
            "cells": cells,
            "bar": bar,
        }
        for arm, bar, *cells in zip(arms, _bars(arms), *columns.values(), strict=True)
    ]
    return {
        "group": group,
        "plan": plan,
        "verdict": (plan.verdict or "Nothing is sampled yet.").partition(". "),
        "outlook": phrases.outlook(plan, limit=10),
        "headings": list(columns),
        "rows": rows,
        "rest": phrases.the_rest(plan, arms),
        "size": sum(duel.next for duel in plan.duels) if plan.duels else sum(plan.batch.values()),
        "long_run": phrases.certificate(plan.optimum) if plan.optimum else {},
    }


def _bars(arms: list[Arm]) -> list[dict[str, float] | None]:
    """Each interval and mean, in percent of one axis. A very wide interval runs off its ends."""
    means = [arm.mean for arm in arms if arm.mean is not None]
    if not means:
        return [None] * len(arms)
    widths = sorted(a.high - a.low for a in arms if a.low is not None and a.high is not None)
    reach = 2 * widths[len(widths) // 2] if widths else 0.0
    ends = [end for arm in arms for end in (arm.low, arm.high) if end is not None]
    left = max(min(means + ends), min(means) - reach)
    right = min(max(means + ends), max(means) + reach)

    def place(value: float | None, default: float) -> float:
        share = default if value is None else (value - left) / (right - left or 1)
        return round(100 * min(max(share, 0), 1), 2)

    return [
        {"low": place(arm.low, 0), "mean": place(arm.mean, 0), "high": place(arm.high, 1)}
        if arm.n
        else None
        for arm in arms
    ]
