"""The entry point of `icpe`. It is outside `learned`, which can't be imported without its extra."""

import sys


def main() -> None:
    try:
        from learned import cli
    except ModuleNotFoundError as error:
        print(f"icpe: {error}", file=sys.stderr)
        sys.exit(2)
    cli.main()
