"""Measure claims, and write each one's table, figure and record."""

import importlib
import sys
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from experiments.catalogue import GROUPS, module_of
from experiments.runner import provenance

if TYPE_CHECKING:
    from experiments.runner.results import ResultFiles

HELD, FAILED, NOT_RUN, INTERRUPTED = 0, 1, 2, 130
STATUS = "The exit status is 1 if a claim failed, and 2 if an experiment could not be run."

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return app(arguments, prog_name="python -m experiments", standalone_mode=False)
    except typer.TyperException as error:
        print(f"experiments: {error.format_message()}", file=sys.stderr)
        return NOT_RUN


@app.command(help=__doc__, epilog=STATUS)
def experiments(
    names: Annotated[
        list[str] | None, typer.Argument(help="Experiments or groups. With none, list them.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer runs and cases, in a folder of their own.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seeds all random numbers.")] = 0,
    output: Annotated[Path, typer.Option(file_okay=False, help="A folder.")] = Path("results"),
    draw: Annotated[
        bool, typer.Option("--draw", help="Redo tables and figures from the stored data.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Measure again, even the steps that have finished.")
    ] = False,
) -> int:
    if draw and fresh:
        raise typer.BadParameter("give --draw or --fresh, but not both")
    if not (chosen := _chosen(names or [])):
        print(listing())
        return HELD
    from experiments.runner.results import ResultFiles  # slow, so not for the listing

    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    now, endings = provenance.current(seed, quick), {}
    try:
        for name, claim in chosen.items():
            console.print(f"\n{name}: {claim}", style="bold")
            endings[name] = _attempt(ResultFiles(output, name, now), claim, draw, fresh, console)
    except KeyboardInterrupt:
        print("\nInterrupted. Run it again, without --fresh, to resume.", file=sys.stderr)
        return INTERRUPTED
    finally:
        console.print()
        for name, (_, words) in endings.items():
            console.print(f"{name:24} {words}", soft_wrap=True)
    return max(status for status, _ in endings.values())


def listing() -> str:
    lines = ["python -m experiments NAME... runs experiments or groups. --help has the options."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}: {group.about}"]
        lines += [f"  {name:24} {claim}" for name, claim in group.claims.items()]
    return "\n".join(lines)


def _attempt(
    results: "ResultFiles", claim: str, draw: bool, fresh: bool, console: Console
) -> tuple[int, str]:
    """An exit status and a summary. Whatever goes wrong, the next experiment gets its turn."""
    from experiments.lab import Unavailable

    try:
        return _run(results, claim, draw, fresh, console)
    except (Unavailable, ModuleNotFoundError, OSError) as error:
        return NOT_RUN, f"NOT RUN: {error}"
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        first_line = str(error).partition("\n")[0]
        return NOT_RUN, f"CRASHED: {type(error).__name__}: {first_line}"


def _run(
    results: "ResultFiles", claim: str, draw: bool, fresh: bool, console: Console
) -> tuple[int, str]:
    from experiments.runner.tables import for_terminal

    module = importlib.import_module(module_of(results.name))
    if fresh:
        results.forget_steps()
    notes = []
    if not draw and (reused := results.measure(module, claim, _announce)):
        notes.append(f"{reused} stored steps reused")
    claims, made = results.publish(module)
    if made != results.provenance:
        notes.append("measured with other code, libraries or hardware than these")
    console.print(for_terminal(claims))
    console.print(f"Wrote {results.path('{csv,tex,pdf,png,json}')} ({made})", soft_wrap=True)
    counts = Counter(each.verdict for each in claims)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    return FAILED if counts["FAILED"] else HELD, "; ".join([tally, *notes])


def _announce(step: str) -> None:
    if sys.stderr.isatty():
        print(f"  measuring {step}", file=sys.stderr)


def _chosen(names: Sequence[str]) -> dict[str, str]:
    """The claim of each experiment that is named, or is in a group that is."""
    choices = {title: group.claims for title, group in GROUPS.items()}
    choices |= {name: {name: claim} for g in GROUPS.values() for name, claim in g.claims.items()}
    for name in names:
        if name not in choices:
            raise typer.BadParameter(f"there is no experiment {name!r}, only {', '.join(choices)}")
    return {each: claim for name in names for each, claim in choices[name].items()}
