"""Stored files: each names its format and version, and is written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is on the disk."""
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_header(header: Any, path: Path, format: str, version: int) -> None:
    if not isinstance(header, dict) or header.get("format") != format:
        raise ValueError(f"{path} is not a saved {format}")
    found = header.get("version")
    if type(found) is not int or found < 1:
        raise ValueError(f"{path} is damaged: its version is {found!r}")
    if found > version:
        raise ValueError(
            f"{path} has format version {found}, which is newer than this release's {version}: "
            "upgrade pure-exploration"
        )
