"""The file in which an experiment is saved: JSON, with a version, a history and a checksum."""

import errno
import hashlib
import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from allocation import Observations
from allocation.core.storage import check_header, is_stream, replacing, subclasses_of

FORMAT, VERSION = "pure-exploration experiment", 2
MOST_REVISIONS = 1000  # that a file lists: 20 kB, and years of daily saves


class History:
    """The revisions that an experiment has been loaded from or saved as, oldest first.

    A file may be replaced only if its own last revision is among them: then nothing in it is lost.
    A revision is random, since two processes that are told the same result hold different data.
    But a new experiment, like a file of version 1, is known by its contents.
    """

    def __init__(self, revisions: Sequence[str] = ()) -> None:
        self.revisions = list(revisions)
        self.changed = False
        """Whether the experiment has changed since the last of them."""

    def write(self, path: Path, state: dict[str, Any]) -> None:
        """Save a state as the latest revision. The caller holds the file's lock."""
        try:
            state = json.loads(json.dumps(state, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"a rule's memory must be plain JSON data to be saved: {error}"
            ) from None
        revisions = self.revisions or [_checksum(state)]
        if self.changed:
            revisions = [*self.revisions, secrets.token_hex(8)]
        if path.exists() and path.stat().st_size:
            _check_replaceable(path, revisions)
        state["history"] = revisions[-MOST_REVISIONS:]
        document = {"format": FORMAT, "version": VERSION, **state, "checksum": _checksum(state)}
        # First, or an interrupt just after the write would leave the file ahead of us.
        self.revisions, self.changed = revisions, False
        with replacing(path) as file:
            file.write(json.dumps(document).encode())


def checked_path(path: str | Path) -> Path:
    path = Path(path)
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if is_stream(path):
        raise ValueError(f"an experiment is kept in a file of its own, which {path} is not")
    return path


def read(path: Path) -> dict[str, Any]:
    """The state in a file of any version, as the present version has it."""
    try:
        state = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved experiment: {error}") from None
    check_header(state, path, FORMAT, VERSION)
    _, version = state.pop("format"), state.pop("version")
    if state.pop("checksum", None) != _checksum(state):
        raise ValueError(f"{path} is damaged: its contents don't match their checksum")
    if ("history" in state) != (version > 1):
        raise ValueError(f"{path} is damaged: its contents are not those of version {version}")
    return _from_version_1(state) if version == 1 else dict(state)


def pack(seen: Observations) -> dict[str, Any]:
    return {"kind": type(seen).__name__, "state": seen.state()}


def unpack(packed: dict[str, Any]) -> Observations:
    """A file can only name a class that is already defined, so loading runs no code of its own."""
    for kind in subclasses_of(Observations):
        if kind.__name__ == packed["kind"]:
            return kind.restore(packed["state"])
    raise ValueError(f"the experiment holds {packed['kind']}: import that class before loading it")


def _check_replaceable(path: Path, ours: list[str]) -> None:
    try:
        theirs = read(path)["history"]
    except ValueError as error:
        raise ValueError(f"{error}. It was left as it is: save under another name") from None
    if theirs[-1] in ours:
        return
    if set(theirs).isdisjoint(ours):
        raise ValueError(
            f"{path} holds an experiment that this one is not known to continue. It was left as it "
            "is: load it to go on with it, or save under another name"
        )
    raise ValueError(
        f"{path} holds changes that this copy of the experiment lacks. It was left as it is: go "
        "on from it with `Experiment.locked(path)`, or save this copy under another name"
    )


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It had no history, its arms never changed, and it kept no count of lost samples."""
    history, names, pending = [_checksum(state)], state.pop("names"), state.pop("pending")
    none = [0] * len(pending)
    tallies = {"pending": pending, "answered": none, "lost": none, "since": none}
    return state | {
        "roster": {"size": len(none), "names": names, "dropped": [], "added": 0, "changed": False},
        "backlog": tallies | {"asked": int(sum(pending)), "intact": False, "missing": None},
        "cutoff": {"awaited": None, "seen": None, "deadline": 0},
        "calendar": {"pending": [], "lost": [], "open": False},
        "history": history,
    }


def _checksum(state: dict[str, Any]) -> str:
    """It ignores layout, the order of keys, and whether 70.0 is written as 70."""
    plain = json.loads(json.dumps(state), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
