"""The disk cache of compiled kernels. It only saves time: if it can't be used, a kernel compiles.

numba's own cache watches just the kernel's file, so ours puts into each file's name a digest of
all the *compiled files*: those that name the module allocation.core.compiled. A file whose
functions, parts or constants reach compiled code must do so, and a test checks it.
"""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.types.containers import BaseNamedTuple, BaseTuple

PACKAGES = ("allocation", "dynamics")  # those with compiled code
CACHE_FILE = re.compile(r".+_(?P<digest>[0-9a-f]{12})-\d+\.py\w+(\.nbi|\.\d+\.nbc)(\.tmp\.\w+)?")


def _read_sources() -> tuple[str, str, list[Path]]:
    """A digest of all the source, one of the compiled files, and those files."""
    root = Path(__file__).parents[2]
    paths = sorted(path for package in PACKAGES for path in (root / package).rglob("*.py"))
    sources = {path: path.read_bytes() for path in paths if path.is_file()}
    compiled = {path: text for path, text in sources.items() if b"allocation.core.compiled" in text}
    return _digest(sources.values()), _digest(compiled.values()), list(compiled)


def _digest(sources: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def _stamps() -> list[tuple[int, int]]:
    return [(stat.st_mtime_ns, stat.st_size) for stat in map(Path.stat, COMPILED_FILES)]


# Read on import, so that they describe the code that is running, whatever is edited later.
SOURCE_DIGEST, COMPILED_DIGEST, COMPILED_FILES = _read_sources()
_STAMPS = _stamps()


def enable_cache(dispatcher: Any) -> None:
    """As numba's ``cache=True``, if some folder is writable."""
    dispatcher.py_func.__qualname__ += f"_{COMPILED_DIGEST}"
    with suppress(RuntimeError, OSError):
        dispatcher._cache = KernelCache(dispatcher.py_func)


class KernelCache(FunctionCache):
    """The files of one kernel. numba has an index, and a file for each signature."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context) if _is_covered(sig) else None
        except Exception:  # unpickling a damaged file can raise anything
            self._remove(f"{self._impl.filename_base}.*")
            return None
        # The index is written first, so after a failed write it can name another signature's file.
        return found if found is None or found.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._remove("*.nb[ic]*", keeping=COMPILED_DIGEST)
        with suppress(Exception):  # a full disk, or a damaged index that can't be removed
            if _is_covered(sig):
                super().save_overload(sig, data)

    def _remove(self, pattern: str, keeping: str | None = None) -> None:
        """numba gives each source folder its own cache folder, so no other install is touched."""
        with suppress(OSError):
            for path in Path(self.cache_path).glob(pattern):
                if (ours := CACHE_FILE.fullmatch(path.name)) and ours["digest"] != keeping:
                    path.unlink(missing_ok=True)


def _is_covered(signature: Any) -> bool:
    """Whether the digest stands for all the code that a kernel with these arguments runs.

    It doesn't for a user's own class, nor after an edit since this module was imported.
    """
    modules = [sys.modules.get(part.__module__) for part in _parts(signature)]
    files = {Path(getattr(module, "__file__", None) or "") for module in modules}
    return bool(COMPILED_FILES) and files <= set(COMPILED_FILES) and _stamps() == _STAMPS


def _parts(arguments: Any) -> Iterator[type]:
    """The NamedTuple classes among some numba types, at any depth."""
    for argument in arguments:
        if isinstance(argument, BaseNamedTuple):
            yield argument.instance_class
        if isinstance(argument, BaseTuple):
            yield from _parts(argument)
