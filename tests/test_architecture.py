"""Imports run one way, among the packages and among their folders: see docs/architecture.md."""

import ast

import pytest

from tests.paths import ROOT

LAYERS = {
    "": "allocation dynamics learned experiments tests",
    "allocation": "core families queries stopping arms solvers structured tables planning "
    "style plots cli",
    "allocation.tables": "limits families example options summary hints read infer",
    "dynamics": "flows rules simulation live plots cli",
    "learned": "requirements devices settings tasks networks agent training comparison plots cli",
}


def imported(node):
    """The modules that a file imports, inside functions too, but not those just for its types."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


@pytest.mark.parametrize("package", LAYERS)
def test_no_layer_imports_a_later_one(package):
    layers, folder = LAYERS[package].split(), ROOT.joinpath(*package.split("."))
    upward = set()
    for place, layer in enumerate(layers):
        files = [*folder.glob(f"{layer}.py"), *folder.glob(f"{layer}/**/*.py")]
        later = tuple(f"{package}.{name}.".lstrip(".") for name in layers[place + 1 :])
        assert files, layer
        for path in files:
            names = imported(ast.parse(path.read_bytes()))
            upward |= {(path, name) for name in names if f"{name}.".startswith(later)}
    assert upward == set()


@pytest.mark.parametrize("package", list(LAYERS)[1:])
def test_every_part_is_a_layer(package):
    folder = ROOT.joinpath(*package.split("."))
    parts = {path.relative_to(folder).parts[0].removesuffix(".py") for path in folder.rglob("*.py")}
    assert parts - {"__init__", "__main__"} == set(LAYERS[package].split())
