"""A progress bar on standard error, shown only to a person."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the amount just done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)
