"""Measure claims, and write each one's table, figure and record."""

import argparse
import importlib
import sys
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from experiments.catalogue import GROUPS, module_of
from experiments.runner import provenance

if TYPE_CHECKING:
    from experiments.runner.results import Results

HELD, FAILED, NOT_RUN, INTERRUPTED = 0, 1, 2, 130
STATUS = "The exit status is 1 if a claim failed, and 2 if an experiment could not be run."


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    if not options.names:
        print(listing())
        return HELD
    from experiments.runner.results import Results  # slow, so not for the listing

    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    now, endings = provenance.current(options.seed, options.quick), {}
    try:
        for name, claim in options.chosen.items():
            console.print(f"\n{name}: {claim}", style="bold")
            endings[name] = _attempt(Results(options.output, name, now), claim, options, console)
    except KeyboardInterrupt:
        print("\nInterrupted. Run it again, without --fresh, to resume.", file=sys.stderr)
        return INTERRUPTED
    finally:
        console.print()
        for name, (_, words) in endings.items():
            console.print(f"{name:22}{words}", soft_wrap=True)
    return max(status for status, _ in endings.values())


def listing() -> str:
    lines = ["python -m experiments NAME... runs experiments or groups. --help has the options."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}: {group.about}"]
        lines += [f"  {name:21}{claim}" for name, claim in group.claims.items()]
    return "\n".join(lines)


def _attempt(
    results: "Results", claim: str, options: argparse.Namespace, console: Console
) -> tuple[int, str]:
    """An exit status and a summary. Whatever goes wrong, the next experiment gets its turn."""
    from experiments.lab import Unavailable

    try:
        return _run(results, claim, options, console)
    except (Unavailable, ModuleNotFoundError, OSError) as error:
        return NOT_RUN, f"NOT RUN: {error}"
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        first_line = str(error).partition("\n")[0]
        return NOT_RUN, f"CRASHED: {type(error).__name__}: {first_line}"


def _run(
    results: "Results", claim: str, options: argparse.Namespace, console: Console
) -> tuple[int, str]:
    from experiments.runner.tables import for_terminal

    module = importlib.import_module(module_of(results.name))
    if options.fresh:
        results.forget_steps()
    notes = []
    if not options.draw and (reused := results.measure(module, claim, _announce)):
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


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__, epilog=STATUS)
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("names", nargs="*", metavar="NAME", help="an experiment or a group; none lists them")
    add("--quick", action="store_true", help="fewer runs and cases, kept in a folder of their own")
    add("--seed", type=int, default=0, help="default: 0")
    add("--output", type=Path, default=Path("results"), metavar="FOLDER", help="default: results")
    either("--draw", action="store_true", help="redo tables and figures from the stored data")
    either("--fresh", action="store_true", help="measure again, even the steps that have finished")
    options = parser.parse_intermixed_args(arguments)

    if options.seed < 0:
        parser.error("--seed must be at least 0")
    if options.output.exists() and not options.output.is_dir():
        parser.error(f"--output must be a folder, but {options.output} is a file")
    choices = {title: group.claims for title, group in GROUPS.items()}
    choices |= {name: {name: claim} for g in GROUPS.values() for name, claim in g.claims.items()}
    options.chosen = {}
    for name in options.names:
        if name not in choices:
            parser.error(f"there is no experiment {name!r}, only {', '.join(choices)}")
        options.chosen |= choices[name]
    return options
