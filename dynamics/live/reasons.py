"""Why a stop is withheld, in words. Each reason ends in the way forward."""

from typing import Any

from allocation.core.wording import arms_in_words, counted
from dynamics.live.backlog import Backlog
from dynamics.live.roster import Roster, can_change

OPEN = (
    "The results so far would settle it, but the last period may not be over: it counts once the "
    "next one begins, or once its last results are told as a list."
)


def periods(roster: Roster, seen: Any, delta: float) -> str:
    compared = (playing := roster.among(seen)).compared()
    found = compared.compare(playing.query, roster.level(delta, seen))
    return compared.obstacle(found, roster.labels, "give no periods if the means are constant")[0]


def pending(backlog: Backlog, roster: Roster) -> str:
    waiting = backlog.pending * roster.in_play
    return (
        "The results so far would settle it, but late ones may differ from early ones. Of "
        f"{roster.words(waiting)}, {counted(int(waiting.sum()), 'result')} must still come: "
        "tell them, or cancel any that never will."
    )


def uneven_losses(backlog: Backlog, roster: Roster, seen: Any) -> str | None:
    found = backlog.uneven(roster.in_play) if backlog.missing is None else None
    if found is None:
        return None
    arm, rate, others = found
    if not backlog.answered[arm] and (failing := failing_arms(backlog, roster, seen)):
        return failing
    return (
        f"{rate:.1%} of the samples of {arms_in_words([arm], roster.names)} were lost, against "
        f"{others:.1%} of the rest, which may bias the means: say what a lost sample is, with "
        "set_missing(outcome), or set_missing('random') if losses don't depend on outcomes."
    )


def failing_arms(backlog: Backlog, roster: Roster, seen: Any) -> str | None:
    failing = backlog.failing() & roster.in_play
    if not 0 < failing.sum() < len(roster.playing):
        return None
    way = "say what outcome a lost sample stands for, with set_missing(outcome)"
    if can_change(seen):
        way = f"go on with drop_arms({roster.named(failing.nonzero()[0].tolist())!r})"
    return f"Every recent sample of {roster.words(failing)} was lost: unless that is mended, {way}."
