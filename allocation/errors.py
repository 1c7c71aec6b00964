"""The two failures that are particular to this package."""

from collections.abc import Iterable, Sequence


class TieError(ValueError):
    """The query has no single answer at these means, so no number of samples would settle it."""

    def __init__(self, arms: Iterable[int], how: str) -> None:
        self.arms, self.how = sorted(map(int, arms)), how
        super().__init__(self.arms, how)

    def describe(self, names: Sequence[str] | None = None) -> str:
        """The message, with the arms' names if given."""
        verb = "is" if len(self.arms) == 1 else "are"
        return (
            f"{arms_in_words(self.arms, names)} {verb} {self.how}, so there is no single answer; "
            "ask for the best arm or the best k with a tolerance epsilon, or change the question"
        )

    def __str__(self) -> str:
        return self.describe()


class ConvergenceError(RuntimeError):
    """A numerical method could not reach the tolerance asked for."""


def arms_in_words(arms: Sequence[int], names: Sequence[str] | None = None) -> str:
    """Such as "arm 3", "arms 0, 1 and 4" or, with names, "A, B and E"."""
    words = [str(arm if names is None else names[arm]) for arm in arms[:10]]
    if len(arms) > 10:
        words.append(f"{len(arms) - 10:,} more")
    listed = words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
    if names is not None:
        return listed
    return f"arm {listed}" if len(arms) == 1 else f"arms {listed}"
