"""The figure that --plot saves."""

import warnings
from pathlib import Path

from allocation.cli.plan import Plan

FORMATS = (".png", ".svg", ".pdf")


def check_destination(path: Path, source: Path | None) -> None:
    """Refuse a bad --plot before any work is done."""
    if source and path.exists() and path.samefile(source):
        raise ValueError("--plot would overwrite the input: choose another file")
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"--plot takes a file that ends in one of {', '.join(FORMATS)}")
    if not path.parent.is_dir():
        raise ValueError(f"--plot: there is no folder {path.parent}")


def save_figure(plan: Plan, path: Path) -> None:
    if plan.optimum is None:
        raise ValueError("there are no shares to plot, so --plot wrote nothing")
    from allocation.plots import save_overview

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        save_overview(plan.optimum.solution, path, plan.optimum.labels, costs=plan.optimum.costs)
