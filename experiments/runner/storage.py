"""Results as strict JSON. Arrays, estimates, claims and non-finite numbers come back as they were.

Tuples and iterators come back as lists.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from allocation.core.storage import check_header, replacing
from dynamics.simulation.results import Estimate
from experiments.claims import Claim

VERSION = 1
RECORDS: dict[str, Any] = {"$estimate": Estimate, "$claim": Claim}


def write(path: Path, format: str, fields: dict[str, Any]) -> None:
    text = json.dumps({"format": format, "version": VERSION} | pack(fields), ensure_ascii=False)
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


def read(path: Path, format: str) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes(), object_hook=_unpack)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is damaged") from error
    check_header(fields, path, format, VERSION)
    return fields


def pack(value: Any) -> Any:
    for tag, kind in RECORDS.items():
        if isinstance(value, kind):
            return {tag: pack(value._asdict())}
    match value:
        case np.ndarray():
            return {"$array": pack(value.tolist())}
        case np.generic():
            return pack(value.item())
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | str() | int() | float():
            return value
        case list() | tuple() | Iterator():
            return [pack(each) for each in value]
        case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: pack(each) for key, each in value.items()}
        case dict():
            raise TypeError(f"stored keys must be text that doesn't start with $: {list(value)}")
    raise TypeError(f"a {type(value).__name__} can't be stored: return its numbers or arrays")


def _unpack(fields: dict[str, Any]) -> Any:
    match list(fields.items()):
        case [("$array", items)]:
            return np.array(items)
        case [("$float", text)]:
            return float(text)
        case [(tag, parts)] if tag in RECORDS:
            return RECORDS[tag](**parts)
    return fields
