"""Quick looks at Arrow arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Codes = NDArray[np.integer[Any]]


def as_numpy(values: Any, dtype: type = np.float64) -> Any:
    """Numbers without nulls, as a new array. Arrow's own `to_numpy` would import pandas."""
    plain = pa.uint8() if dtype is bool else pa.from_numpy_dtype(dtype)
    return joined(_chunks(values), lambda chunk: np.from_dlpack(chunk.cast(plain)), dtype)


def indices(positions: Codes) -> pa.Array:
    """Whole numbers as an Arrow array. `pa.array` would import pandas."""
    numbers = pa.py_buffer(np.ascontiguousarray(positions, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, numbers])


def joined(chunks: list[pa.Array], convert: Callable[[pa.Array], Any], dtype: type) -> Any:
    """The converted chunks in one array. Only one is held at a time: fresh memory is slow."""
    whole: Any = np.empty(sum(map(len, chunks)), dtype)
    start = 0
    for chunk in filter(len, chunks):
        whole[start : start + len(chunk)] = convert(chunk)
        start += len(chunk)
    return whole


def as_floats(values: pa.Array) -> Any:
    """Numbers or plain numerals, with NaN for nulls."""
    numbers = values.cast(pa.float64(), safe=False)
    if not numbers.null_count:
        return as_numpy(numbers)
    floats = np.full(len(numbers), np.nan)
    floats[as_numpy(numbers.is_valid(), bool)] = as_numpy(numbers.drop_null())
    return floats


def holds(values: Any, letter: str) -> bool:
    """Whether some cell has this ASCII letter. Scanning the bytes beats searching each cell."""
    if values.type != pa.string():
        return False
    return any((_bytes(chunk) == ord(letter)).any() for chunk in _chunks(values))


def as_digits(cells: pa.Array) -> Any:
    """The values of cells that are one digit each, such as 0 and 1; or else None."""
    digits = _bytes(cells)
    if len(digits) != len(cells) or _is_empty(cells).any():
        return None
    digits = digits - np.uint8(ord("0"))
    return digits if (digits < 10).all() else None


def matches(values: Any, pattern: str) -> Mask:
    found = pc.match_substring_regex(values, pattern)
    return as_numpy(pc.and_kleene(pc.is_valid(values), found), bool)


def is_blank(values: Any) -> Mask:
    return joined(_chunks(values), _is_blank, bool)


def _is_blank(values: pa.Array) -> Mask:
    if values.type != pa.string():
        return as_numpy(values.is_null(), bool)
    if not (_bytes(values) <= ord(" ")).any():
        return _is_empty(values)
    return _is_empty(values) | as_numpy(
        pc.or_kleene(values.is_null(), pc.utf8_is_space(values)), bool
    )


def _is_empty(cells: pa.Array) -> Mask:
    offsets = _offsets(cells)
    empty = offsets[1:] == offsets[:-1]
    return empty | as_numpy(cells.is_null(), bool) if cells.null_count else empty


def _offsets(cells: pa.Array) -> Codes:
    """Where each cell starts among the bytes, and where the last one ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def _bytes(cells: pa.Array) -> Any:
    start, end = _offsets(cells)[[0, -1]] if len(cells) else (0, 0)
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)[start:end]


def _chunks(values: Any) -> list[pa.Array]:
    return values.chunks if isinstance(values, pa.ChunkedArray) else [values]
