"""Digests of all that decides a result: the arguments, and the code that they would run.

An installed library counts by its version, and this package by its source. The user's own code
counts twice. The source of every module that it imports, at any depth, sees an edit on the disk.
Its bytecode and the values that it names see what is in memory, which differs from the disk after
a setting is changed, or until an edited module is loaded again.
"""

import functools
import hashlib
import io
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from modulefinder import ModuleFinder
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
from joblib.hashing import NumpyHasher
from numba.core.dispatcher import Dispatcher

from allocation.core.caching import PACKAGES, SOURCE_DIGEST

LIBRARIES = ("numpy", "scipy", "numba")  # those that draw and compute for this package
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
WRAPPERS: Any = (staticmethod, classmethod, type(functools.cache(len)), Dispatcher)
GLOBAL_STATE = np.random.mtrand._rand  # unseeded, and in each of SciPy's distributions
INERT = (io.IOBase, type(threading.Lock()), type(threading.RLock()))  # they decide no result


def digests(values: Iterable[Any]) -> Iterator[str]:
    modules = _Modules()
    for value in values:
        hasher = _Hasher(modules)
        in_memory = hasher.hash(value)
        on_disk = modules.versions({*hasher.imported, *LIBRARIES})
        whole = repr((in_memory, on_disk, SOURCE_DIGEST, sys.version_info[:2]))
        yield hashlib.sha256(whole.encode()).hexdigest()[:32]


class _Modules:
    """What is on the disk, read once for many digests."""

    def __init__(self) -> None:
        self.release = functools.cache(self._release)
        self.source = functools.cache(_source)
        self.distributions = functools.cache(metadata.packages_distributions)

    def is_own(self, name: str) -> bool:
        """Whether a module is the user's, which can change without a new version."""
        return self.release(name.partition(".")[0]) is None

    def versions(self, names: set[str]) -> list[tuple[str, str]]:
        """Of these modules, and of all that the user's own among them import."""
        found, waiting = dict[str, str](), list(names - {"__main__"})
        while waiting:
            name = waiting.pop()
            top = name.partition(".")[0]
            if (release := self.release(top)) is not None:
                found[top] = release
            elif name not in found:
                found[name], imported = self.source(name)
                waiting.extend({top, name.rpartition(".")[0] or top, *imported} - {"__main__"})
        return sorted(found.items())

    def _release(self, top: str) -> str | None:
        """The version of an installed library, or None if this is not one."""
        spec = _spec(top)
        origin = Path(spec.origin or "") if spec else Path()
        installed = {"site-packages", "dist-packages"} & set(origin.parts)
        # A user's file can have the name of a standard module, such as `statistics`.
        namesake = origin.suffix == ".py" and not origin.is_relative_to(STANDARD_LIBRARY)
        if top in PACKAGES or (top in sys.stdlib_module_names and not namesake):
            return ""
        if not installed:
            return None
        with suppress(metadata.PackageNotFoundError):  # the usual case, and much the quicker
            return metadata.version(top)
        return " ".join(map(metadata.version, sorted(self.distributions().get(top, ())))) or None


def _spec(name: str) -> ModuleSpec | None:
    """Where a module is, found without running it or its package."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return find_spec(name) if name else None
    package = _spec(name.rpartition(".")[0])
    folders = package and package.submodule_search_locations
    # Under its full name, a namespace package would look for its parent in `sys.modules`.
    return PathFinder.find_spec(name.rpartition(".")[2], list(folders)) if folders else None


def _source(name: str) -> tuple[str, set[str]]:
    """A digest of a module's file, and the modules that it imports."""
    if not ((spec := _spec(name)) and spec.origin and Path(spec.origin).is_file()):
        return "", set()
    text, imported = Path(spec.origin).read_bytes(), set()
    package = name if spec.submodule_search_locations is not None else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError):  # an extension module, say
        imported = set(_imports(compile(text, name, "exec", dont_inherit=True), package))
    return hashlib.sha256(text).hexdigest(), imported


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """Every name that import statements give, inside functions too. Some may not be modules."""
    for block in _blocks(code):
        for kind, given in ModuleFinder().scan_opcodes(block):
            if kind != "store":
                statement: Any = given if kind == "relative_import" else (0, *given)
                level, members, name = statement
                with suppress(ImportError):
                    yield (name := resolve_name("." * level + name, package))
                    yield from (f"{name}.{member}" for member in members or ())


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


class _Hasher(NumpyHasher):
    """joblib's hash of a pickle, in which the user's functions and classes are more than names."""

    def __init__(self, modules: _Modules) -> None:
        super().__init__()
        self.modules, self.imported = modules, set[str]()
        self.met: dict[int, tuple[int, Any]] = {}

    def save(self, part: Any) -> None:
        described = self._described(part)
        try:
            super().save(described)
        except Exception:  # it can't be pickled, so nothing shows that it is still the same
            super().save(uuid4().hex)

    def _described(self, part: Any) -> Any:
        if isinstance(part, ModuleType):
            self.imported.add(part.__name__)
            return part.__name__
        if isinstance(part, CodeType):
            return part.co_code, part.co_consts, part.co_names, part.co_exceptiontable
        if isinstance(part, frozenset):  # its order changes from one process to the next
            return set(part)
        if isinstance(part, MappingProxyType):
            return dict(part)
        if isinstance(part, INERT) or part is GLOBAL_STATE:
            return type(part).__name__
        if isinstance(part, FunctionType | type):
            if id(part) in self.met:
                return "as before", self.met[id(part)][0]
            self.met[id(part)] = len(self.met), part
            return self._class(part) if isinstance(part, type) else self._function(part)
        if isinstance(part, property | functools.cached_property):
            return (part.fget if isinstance(part, property) else part.func,)
        if isinstance(part, WRAPPERS):
            return type(part).__name__, part.__wrapped__
        return part

    def _class(self, kind: type) -> tuple[Any, ...]:
        self.imported.add(kind.__module__)
        if not self.modules.is_own(kind.__module__):
            return kind.__module__, kind.__qualname__
        members = {
            name: value
            for name, value in vars(kind).items()
            if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return kind.__qualname__, kind.__bases__, members

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        code, scope = function.__code__, function.__globals__
        self.imported.add(home := scope.get("__name__", "__main__"))
        own, values = self.modules.is_own(home), dict[str, Any]()
        if not own and scope.get(function.__name__) is function:  # a library's, by its name
            return home, function.__name__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the cell is empty
                values[name] = cell.cell_contents
        if own:
            self.imported.update(_imports(code, scope.get("__package__")))
            names = {name for block in _blocks(code) for name in block.co_names}
            named = {name: scope[name] for name in sorted(names & set(scope))}
            values = self._reached(named | values, names)
        defaults = function.__defaults__, function.__kwdefaults__
        return home, function.__qualname__, code, defaults, values, vars(function)

    def _reached(self, values: dict[str, Any], names: set[str]) -> dict[str, Any]:
        """Add each `module.name`, for the user's own modules among the values."""
        waiting, opened = sorted(values), set()
        for path in waiting:
            module = values[path]
            if isinstance(module, ModuleType) and module not in opened:
                opened.add(module)
                for name in sorted(names & set(vars(module))):
                    if self.modules.is_own(module.__name__):
                        values[f"{path}.{name}"] = vars(module)[name]
                        waiting.append(f"{path}.{name}")
        return values
