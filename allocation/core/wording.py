"""Phrases for messages that quote the user's data and still fit on a line."""

from collections.abc import Sequence


def quoted(text: str, limit: int = 60) -> str:
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def listing(items: Sequence[object], limit: int = 12) -> str:
    """`a, b and c`, with a count in place of the items past the limit."""
    words = [str(item) for item in items[:limit]]
    if len(items) > limit:
        words.append(f"{len(items) - limit:,} more")
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def arms_in_words(arms: Sequence[int], names: Sequence[str] | None = None) -> str:
    """Such as "arm 3", "arms 0, 1 and 4" or, with names, "A, B and E"."""
    if names is not None:
        return listing([names[arm] for arm in arms], limit=10)
    return f"{'arm' if len(arms) == 1 else 'arms'} {listing(arms, limit=10)}"
