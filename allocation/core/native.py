"""A user's function of two arguments, as an address that compiled code can call.

Were it a type, every loop would be compiled again for it in each process. An address is data, so
one cached loop serves all such functions. One that numba can't compile is called back in Python.
"""

import ctypes
import math
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.cgutils import ir
from numba.extending import intrinsic, is_jitted, overload

from allocation.core.compiled import OPTIONS
from allocation.core.generators import GENERATOR
from allocation.core.interrupts import CALLBACKS

Function = Callable[[float, Any], float]
Trial = Callable[[Function], list[float]]
"""Calls a function a few times, in the same way whenever it is asked."""

FLOAT = numba.float64
COMPILING = 0.5  # seconds: about what numba takes for a short function, with its own imports
EXACTLY = 1e-13


class Native(NamedTuple):
    address: int
    compiled: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing to another process."""
        if not self.address:  # it stands for no function
            return Native, tuple(self)
        entry = _BY_ADDRESS[self.address]
        return native, (entry.function, entry.draws)


class FunctionError(ValueError):
    """For compiled code to raise when a call gave NaN. It adds what the function raised."""

    def __init__(self, message: str) -> None:
        cause = getattr(_FAILURE, "error", None)
        super().__init__(message if cause is None else f"{message}: it raised {cause!r}")
        self.__cause__ = cause


class _Entry(NamedTuple):
    function: Function
    draws: bool
    native: Native
    code: Any
    """What owns the address."""
    twin: Any = None
    """The compiled function, as Python can call it."""


_BY_ADDRESS: dict[int, _Entry] = {}  # none is ever dropped, since a tracker may hold its address
_BY_FUNCTION: dict[int, _Entry] = {}
_UNCOMPILABLE: set[int] = set()
_OWED: dict[int, float] = {}
_FAILURE = threading.local()


def native(function: Function, draws: bool, trial: Trial | None = None) -> Native:
    """The second argument is a random generator if it `draws`, and otherwise a float.

    Given a `trial`, it is compiled if the two versions agree on that. numba takes globals as
    constants, so it is compiled again if they no longer do.
    """
    key = id(function)
    entry = _BY_FUNCTION.get(key) or _called_back(function, draws)
    if trial and key not in _UNCOMPILABLE and not (entry.twin and _agrees(entry, trial)):
        if found := _compiled(function, draws, trial):
            entry = found
        else:
            entry = _called_back(function, draws)
            _UNCOMPILABLE.add(key)
    _BY_FUNCTION[key] = _BY_ADDRESS[entry.native.address] = entry
    if not entry.native.compiled:
        CALLBACKS.add(entry.native.address)
    return entry.native


def worth_compiling(function: Function, trial: Trial, seconds: float) -> Native | None:
    """The compiled function, once the `seconds` of its uses in Python add up to a compile's time.

    A certificate rests on it, so on the trial it must give Python's values to their last digits.
    """

    def exact() -> Native | None:
        entry = _BY_FUNCTION.get(key)
        return entry.native if entry and entry.twin and _agrees(entry, trial, EXACTLY) else None

    key = id(function)
    if found := exact():
        return found
    _OWED[key] = _OWED.get(key, 0.0) + seconds
    if _OWED[key] >= COMPILING:
        _BY_FUNCTION.pop(key, None)  # any earlier compile took other values of its globals
        native(function, False, trial)
        _OWED[key] = 0.0 if (found := exact()) else -math.inf
    return found


def call(function: Native, first: float, second: Any) -> float:
    """The function's value, or NaN if it raises."""
    return _guarded(_BY_ADDRESS[function.address].function, first, second)


def _guarded(function: Function, first: float, second: Any) -> float:
    _FAILURE.error = None
    try:
        with np.errstate(all="ignore"):
            return float(function(float(first), second))
    except BaseException as error:  # nothing can be raised through compiled code
        _FAILURE.error = error
        return math.nan


def _called_back(function: Function, draws: bool) -> _Entry:
    double = ctypes.c_double
    kind = ctypes.CFUNCTYPE(double, double, ctypes.py_object if draws else double)
    code = kind(lambda first, second: _guarded(function, first, second))
    address = ctypes.cast(code, ctypes.c_void_p).value or 0
    return _Entry(function, draws, Native(address, False), code)


def _compiled(function: Function, draws: bool, trial: Trial) -> _Entry | None:
    if vars(numba.config)["DISABLE_JIT"]:
        return None

    def guarded(first: float, second: Any) -> float:
        try:
            return twin(first, second)
        except Exception:
            return math.nan

    try:
        with warnings.catch_warnings(action="ignore"):
            twin: Any = function if is_jitted(function) else numba.njit(function, **OPTIONS)
            code = numba.cfunc(FLOAT(FLOAT, GENERATOR if draws else FLOAT), **OPTIONS)(guarded)
        entry = _Entry(function, draws, Native(code.address, True), code, twin)
        return entry if _agrees(entry, trial) else None
    except Exception:  # numba has many ways to refuse
        return None


def _agrees(entry: _Entry, trial: Trial, tolerance: float = 1e-6) -> bool:
    pairs = zip(trial(entry.twin), trial(entry.function), strict=True)
    return all(math.isclose(ours, theirs, rel_tol=tolerance) for ours, theirs in pairs)


@intrinsic
def _jump(_: Any, address: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values[1:]])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return FLOAT(address, FLOAT, second), emit


@intrinsic
def _for_python(_: Any, value: Any) -> Any:
    """A float as it is, and a generator as the Python object that it came from."""
    if value == FLOAT:
        return FLOAT(FLOAT), lambda context, builder, signature, values: values[0]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_helper(builder, value, values[0]).parent

    return numba.types.voidptr(value), emit


@overload(call, strict=False, jit_options={"forceinline": True, **OPTIONS})
def _call(function: Any, first: Any, second: Any) -> Any:
    jump: Any = _jump
    for_python: Any = _for_python
    return lambda function, first, second: (
        jump(function.address, first, second)
        if function.compiled
        else jump(function.address, first, for_python(second))
    )
