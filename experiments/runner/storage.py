"""Results as strict JSON. Arrays, estimates, claims and non-finite numbers come back as they were.

Tuples and iterators come back as lists.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from allocation.core.storage import as_json, check_header, replacing
from dynamics import Estimate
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
    return as_json(value, _tagged)


def _tagged(value: Any) -> Any:
    for tag, kind in RECORDS.items():
        if isinstance(value, kind):
            return {tag: value._asdict()}
    match value:
        case np.ndarray():
            return {"$array": value.tolist()}
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case tuple():
            return list(value)
        case dict() if not all(isinstance(key, str) and key[:1] != "$" for key in value):
            raise TypeError(f"stored keys must be text that doesn't start with $: {list(value)}")
    return value


def _unpack(fields: dict[str, Any]) -> Any:
    match list(fields.items()):
        case [("$array", items)]:
            return np.array(items)
        case [("$float", text)]:
            return float(text)
        case [(tag, parts)] if tag in RECORDS:
            return RECORDS[tag](**parts)
    return fields
