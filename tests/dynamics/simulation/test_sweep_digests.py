"""A stored sweep is read again just when the code that made it is the same."""

import importlib
import os
import subprocess
import sys
import textwrap
from importlib import metadata

import joblib
import pytest

import allocation as al
import dynamics
from dynamics.simulation import digests
from tests.paths import ROOT

MODEL = {"rows": al.Hypotheses(al.Bernoulli([[0.2, 0.2], [0.8, 0.8]]), 0)}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a user's module. With `restart`, forget all of them, as a new process would."""

    def forget():
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]

    def write(name, source, restart=True):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        if restart:
            forget()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    forget()


@pytest.fixture
def chosen(tmp_path):
    """The arm that `my_rules.rule` samples, by a stored sweep; and how many results are stored."""

    def chosen():
        rules, folder = [importlib.import_module("my_rules").rule], tmp_path / "runs"
        [result] = dynamics.sweep(MODEL, rules, budgets=[3], runs=1, folder=folder).results.values()
        return result.counts.argmax(), len(list(folder.iterdir()))

    return chosen


RULES = {
    "a module": "import my_helper\ndef rule(state, rng): return my_helper.arm()",
    "a function": "from my_helper import arm\ndef rule(state, rng): return arm()",
    "a late import": "def rule(state, rng):\n import my_helper\n return my_helper.arm()",
    "at a remove": "def rule(state, rng):\n from my_space.inner import a\n return a.arm()",
    "an object": """
        import my_helper
        class Rule:
            def __call__(self, state, rng): return self.arm
            @property
            def arm(self): return my_helper.arm()
        rule = Rule()
        """,
    "a partial": """
        import functools, my_helper
        def given(arm, state, rng): return arm()
        rule = functools.partial(given, functools.cache(my_helper.arm))
        functools.update_wrapper(rule, given)
        """,
}


@pytest.mark.parametrize("way", RULES)
def test_an_edit_to_an_imported_module_is_seen(write, chosen, way):
    write("my_space/inner/a.py", "from .b import arm")
    write("my_space/inner/b.py", "from my_helper import *")
    write("my_rules.py", RULES[way])
    for arm, stored in (0, 1), (0, 1), (1, 2), (0, 2):
        write("my_helper.py", f"def arm(): return {arm}")
        assert chosen() == chosen() == (arm, stored)


def test_a_module_that_was_edited_but_not_reloaded_is_not_taken_for_the_new_one(write, chosen):
    write("my_rules.py", RULES["a module"])
    write("my_helper.py", "def arm(): return 0")
    assert chosen()[0] == 0
    write("my_helper.py", "def arm(): return 1", restart=False)
    assert chosen()[0] == 0
    write("my_helper.py", "def arm(): return 1")
    assert chosen()[0] == 1


def test_a_setting_changed_in_memory_is_seen(write, chosen):
    write("my_helper.py", "import threading\nARM, LOCK = 0, threading.Lock()")
    write("my_rules.py", "import my_helper as h\ndef rule(state, rng):\n with h.LOCK: return h.ARM")
    assert chosen() == chosen() == (0, 1)
    sys.modules["my_helper"].ARM = 1
    assert chosen() == (1, 2)


def test_what_cannot_be_hashed_is_never_taken_as_fresh(write, chosen):
    write("my_rules.py", "arms = (0 for _ in range(99))\ndef rule(state, rng): return next(arms)")
    assert [chosen(), chosen()] == [(0, 1), (0, 2)]


def test_an_upgrade_of_the_package_or_a_library_is_seen(write, chosen, monkeypatch):
    write("my_rules.py", "import rich\ndef rule(state, rng): return 0")
    assert chosen() == (0, 1)
    monkeypatch.setattr(digests, "SOURCE_DIGEST", "another")
    assert chosen() == (0, 2)
    real = metadata.version
    for upgraded, stored in ("pandas", 2), ("numpy", 3), ("rich", 4):
        newer = {upgraded: "99"}
        monkeypatch.setattr(metadata, "version", lambda name, v=newer: v.get(name) or real(name))
        assert chosen() == (0, stored)


SCRIPT = """
import dataclasses, enum, typing
import numba
from numpy import arange, argmax
from scipy.special import logsumexp
from scipy.stats import norm
from dynamics.simulation.digests import digests

class Side(enum.Enum):
    LEFT = 0

class Pair(typing.NamedTuple):
    first: int = 1

@dataclasses.dataclass
class Rule:
    names: frozenset = frozenset("abcdef")

    def __call__(self, state, rng):
        return fast(WEIGHTS) if state in {"x", "y", "z"} else Pair(Side.LEFT), logsumexp, norm

WEIGHTS, fast = arange(3), numba.njit(lambda weights: argmax(weights))
print(*digests([Rule()]))
"""


def test_a_scripts_own_classes_have_one_digest_in_every_process():
    def digest(seed):
        variables = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=ROOT, env=variables)

    assert digest("1") == digest("2")


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_other_back_ends_give_the_same_results(backend, tmp_path):
    grid = {"rules": ["kkt-ids", lambda state, rng: state.t % 2], "budgets": [9, 20], "runs": 3}
    with joblib.parallel_config(backend=backend, n_jobs=2):
        spread = dynamics.sweep(MODEL, **grid, folder=tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    for cell, result in dynamics.sweep(MODEL, **grid).results.items():
        assert (spread.results[cell].counts == result.counts).all()


def test_on_multiprocessing_a_result_is_stored_before_the_rest_end(tmp_path):
    with (
        joblib.parallel_config(backend="multiprocessing", n_jobs=2),
        pytest.raises(ValueError, match="rule must be"),
    ):
        dynamics.sweep(MODEL, ["uniform", "kkt-ids", "none"], budgets=[9], runs=1, folder=tmp_path)
    assert list(tmp_path.glob("*.npz"))
