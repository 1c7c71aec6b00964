"""The `allocate` command."""

from allocation.cli.allocate import allocate
from allocation.cli.terminal import run


def main() -> None:
    run("allocate", allocate)
