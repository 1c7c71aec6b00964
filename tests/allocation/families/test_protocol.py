"""What a family leaves out is refused by name, and no other file asks which family it has."""

import ast
from typing import NamedTuple

import pytest

import allocation as al
import dynamics
from tests.paths import ROOT


class Bare(NamedTuple):
    def divergence(self, arm, mean, base, step):
        shift = base - mean + step
        return shift * shift, 2 * shift, 2.0


class Undeclared(al.Poisson):
    def family(self, objective):
        return Bare()


class Lawless(al.Poisson):
    def law(self):
        return Bare()


@pytest.mark.parametrize("query", [al.BestArm(), al.BestK(2)])
def test_a_divergence_is_not_taken_as_convex(query):
    with pytest.raises(ValueError, match="least_curvature, and Bare has none"):
        al.solve(Undeclared([3, 2, 1]), query)


def test_a_law_borrows_no_stopping_rule():
    with pytest.raises(ValueError, match="log_ratio, and Bare has none"):
        al.evidence(Lawless([2, 1]), None, [9, 9])


@pytest.mark.parametrize("family", [Undeclared, Lawless])
def test_half_a_family_is_not_sampled(family):
    with pytest.raises(ValueError, match=f"{family.__name__} must define both family and law"):
        dynamics.Experiment(family, 2)


def test_no_other_file_tests_for_a_family():
    home = ROOT / "allocation" / "arms" / "families"
    trees = {
        path: ast.parse(path.read_bytes())
        for package in ("allocation", "dynamics")
        for path in (ROOT / package).rglob("*.py")
    }
    own = {
        node.name
        for path in home.glob("*.py")
        for node in trees.pop(path).body
        if isinstance(node, ast.ClassDef)
    }
    assert {"Gaussian", "PoissonKL", "UnknownSdLaw"} <= own
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchClass)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"))
        if own & {getattr(part, "id", getattr(part, "attr", "")) for part in ast.walk(node)}
    ]
    assert found == []
