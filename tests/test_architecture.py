"""Imports run one way, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["allocation", "dynamics", "learned", "experiments", "tests"]


def imported(path):
    """The top-level packages that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_no_package_imports_a_later_one(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    imports = {(path, name) for path in (ROOT / layer).rglob("*.py") for name in imported(path)}
    assert imports
    assert {(path, name) for path, name in imports if name in later} == set()
