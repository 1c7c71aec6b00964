"""What the user says about a table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Hints:
    """The columns that the user named. docs/files.md explains each."""

    arm: str | None = None
    outcome: str | None = None
    trials: str | None = None
    sd_column: str | None = None
    se_column: str | None = None
    pair: str | None = None
    levels: Mapping[str, float] | None = None
    arm_columns: Sequence[str] | None = None
    unpaired: bool = False
    versus: str | None = None
    wins: Sequence[str] | None = None

    def allow(self, shape: str, *options: str) -> None:
        """Refuse any other option, which the table's shape would silently ignore."""
        for field in fields(self):
            if getattr(self, field.name) and field.name not in options:
                raise ValueError(f"{flag(field.name)} has no meaning for a table of {shape}")


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
