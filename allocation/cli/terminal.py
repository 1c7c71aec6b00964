"""Run a command so that the terminal sees plain text, and every error is one line."""

import gc
import io
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

import allocation as al
from allocation.planning.words import literal

LABEL_WIDTH = 15


def panel(title: str, usual: str | None = None) -> Callable[..., Any]:
    """Make options that --help lists under this title. `usual` stands for their values there."""

    def option(help: str, metavar: str | None = usual, *names: str) -> Any:
        return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=title)

    return option


def print_facts(facts: dict[str, str]) -> None:
    wrapper = textwrap.TextWrapper(
        max(shutil.get_terminal_size().columns, 60),
        subsequent_indent=" " * LABEL_WIDTH,
        break_long_words=False,
        break_on_hyphens=False,
    )
    for label, fact in facts.items():
        print(wrapper.fill(label.ljust(LABEL_WIDTH) + literal(fact)))


class Command(TyperCommand):
    """It refuses a repeated option, of which only the last would count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, times in given.items():
            if times > 1 and not option.multiple:
                raise ValueError(f"{option.opts[0]} is given {times} times, but takes one value")
        return super().parse_args(ctx, args)


def run(name: str, command: Callable[..., None], *subcommands: Callable[..., None]) -> NoReturn:
    """Call a command with the process's arguments, and exit: 2 for bad input, 1 for a failure."""
    gc.freeze()  # else each collection, and the last at exit, would walk all that was imported
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    (app.callback() if subcommands else app.command(cls=Command))(command)
    for subcommand in subcommands:
        app.command(cls=Command)(subcommand)
    try:
        sys.exit(app(prog_name=name, standalone_mode=False))
    except typer.TyperException as error:
        message, status = error.format_message(), 2
    except ValueError as error:
        message, status = str(error), 2
    except OSError as error:
        message, status = f"{error.filename or 'output'}: {error.strerror}", 2
    except MemoryError:
        message, status = "the problem does not fit in memory", 1
    except al.ConvergenceError as error:
        message, status = str(error), 1
    except Exception as error:
        message, status = f"internal error, please report it: {error!r}", 1
    print(f"{name}: {literal(message)}", file=sys.stderr)
    sys.exit(status)
