"""Stored files: each names its format and version, and is written whole or not at all."""

import dataclasses
import errno
import io
import math
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

__all__ = ["as_json", "check_header", "replacing"]

_HELD: set[tuple[int, int, Path]] = set()
"""The process, thread and file of each lock that is held."""


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is on the disk.

    A symbolic link is followed. A pipe, a device or our own output can't be replaced, so it is
    sent the contents once they are complete.
    """
    try:
        with (_appending if is_stream(path) else _renaming)(path) as file:
            yield file
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(".part")):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait until no other process or thread is in such a block for this file. Blocks may nest."""
    from filelock import FileLock

    path = path.resolve()
    holder, marker = (os.getpid(), threading.get_ident(), path), path.parent / f".{path.name}.lock"
    if holder in _HELD:
        yield
        return
    while True:
        # Each holder removes the marker, so a lock counts only if its marker is still in place.
        with marker.open("ab") as pinned, FileLock(marker):
            if _is_open_as(marker, pinned.fileno()):
                _HELD.add(holder)
                try:
                    yield
                finally:
                    _HELD.remove(holder)
                    with suppress(OSError):  # Windows can't remove an open file
                        marker.unlink()
                return


def _finite_or_none(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: Any, convert: Callable[[Any], Any] = _finite_or_none) -> Any:
    """A value in JSON's types: dataclasses and named tuples become dicts, and arrays lists.

    `convert` sees each part first, and may replace it. By default, what is not finite becomes None.
    """
    match value := convert(value):
        case np.ndarray() if value.dtype.kind in "biuf" and np.isfinite(value).all():
            return value.tolist()
        case np.ndarray() | np.generic():
            return as_json(value.tolist(), convert)
        case None | str() | int() | float():
            return value
        case dict():
            fields = value
        case tuple() if hasattr(value, "_asdict"):
            fields = value._asdict()
        case list() | tuple() | Iterator():
            return [as_json(each, convert) for each in value]
        case _ if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case _:
            raise TypeError(f"a {type(value).__name__} can't be stored: give its numbers or arrays")
    return {name: as_json(each, convert) for name, each in fields.items()}


def check_header(header: Any, path: Path, format: str, version: int) -> None:
    """Refuse a file whose header names another `format`, or a later `version`."""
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


def subclasses_of(base: type) -> list[Any]:
    """A class, and all that are now defined below it: those that a stored name can stand for."""
    kinds = [base]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
    return kinds


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or the file to which our own output goes."""
    return path.exists() and (not path.is_file() or _is_open_as(path, 1) or _is_open_as(path, 2))


def _is_open_as(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


@contextmanager
def _appending(path: Path) -> Iterator[IO[bytes]]:
    yield (contents := io.BytesIO())
    with path.open("ab") as stream:
        stream.write(contents.getvalue())


@contextmanager
def _renaming(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not os.access(path, os.W_OK):  # a rename would ignore that
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with _drafting(draft) as file:
            if path.exists():
                mode = stat.S_IMODE(path.stat().st_mode)
                os.chmod(file.fileno() if os.chmod in os.supports_fd else draft, mode)
            yield file
            _flush(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _drafting(draft: Path) -> Iterator[IO[bytes]]:
    """On Linux the file has no name until it is complete, so even a killed process leaves none."""
    try:
        descriptor = os.open(draft.parent, os.O_TMPFILE | os.O_RDWR, 0o666)
    except (AttributeError, OSError):
        descriptor = None
    with draft.open("xb") if descriptor is None else open(descriptor, "w+b") as file:
        yield file
        if descriptor is not None:
            try:  # only with a src_dir_fd does Python ask the system to follow the link
                os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)
            except OSError:
                file.seek(0)
                with draft.open("xb") as named:
                    os.chmod(draft, stat.S_IMODE(os.fstat(descriptor).st_mode))
                    shutil.copyfileobj(file, named)
                    _flush(named)


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
