"""The file in which an experiment is saved: JSON, with a version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from allocation import Observations
from allocation.storage import check_header, replacing

FORMAT, VERSION = "pure-exploration experiment", 1


def write(path: Path, state: dict[str, Any]) -> None:
    if path.exists() and path.stat().st_size:
        try:
            read(path)
        except ValueError as error:
            raise ValueError(f"{error}. It was left as it is: save under another name") from None
    try:
        state = json.loads(json.dumps(state, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ValueError(f"a rule's memory must be plain JSON data to be saved: {error}") from None
    document = {"format": FORMAT, "version": VERSION, **state, "checksum": _checksum(state)}
    with replacing(path) as file:
        file.write(json.dumps(document).encode())


def read(path: Path) -> dict[str, Any]:
    try:
        state = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved experiment: {error}") from None
    check_header(state, path, FORMAT, VERSION)
    del state["format"], state["version"]
    if state.pop("checksum", None) != _checksum(state):
        raise ValueError(f"{path} is damaged: its contents don't match their checksum")
    return dict(state)


def pack(seen: Observations) -> dict[str, Any]:
    return {"kind": type(seen).__name__, "state": seen.state()}


def unpack(packed: dict[str, Any]) -> Observations:
    """A file can only name a class that is already defined, so loading runs no code of its own."""
    kinds: list[Any] = [Observations]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
        if kind.__name__ == packed["kind"]:
            return kind.restore(packed["state"])
    raise ValueError(f"the experiment holds {packed['kind']}: import that class before loading it")


def _checksum(state: dict[str, Any]) -> str:
    """It ignores layout, the order of keys, and whether 70.0 is written as 70."""
    plain = json.loads(json.dumps(state), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
