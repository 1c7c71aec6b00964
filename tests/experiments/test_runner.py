"""The command, on toy experiments."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from experiments import catalogue
from experiments.claims import at_most
from experiments.lab import Unavailable
from experiments.runner import provenance, storage
from experiments.runner.command import main
from tests.paths import ROOT


class Toy:
    """Three steps, each a random number below 1."""

    def __init__(self, target=1.0):
        self.target, self.done, self.trouble = target, [], {}

    def measure(self, lab):
        return [lab.step(name, self.work, name, lab) for name in "abc"]

    def work(self, name, lab):
        if name in self.trouble:
            raise self.trouble[name]
        self.done.append(name)
        return lab.rng(name).random(lab.size(4, 2))

    def claims(self, data):
        yield at_most("largest", max(part.max() for part in data), self.target)

    def draw(self, data, figure):
        if "draw" in self.trouble:
            raise self.trouble["draw"]
        figure.set_size_inches(0.2, 0.2)


@pytest.fixture
def register(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(provenance, "source_digest", lambda root: "first")
    monkeypatch.setitem(catalogue.GROUPS, "all", group := catalogue.Group("toys", {}))

    def add(name, module):
        group.claims[name] = f"The claim of {name}."
        monkeypatch.setitem(sys.modules, f"experiments.{name}", module)
        return module

    return add


@pytest.fixture
def toy(register):
    return register("toy", Toy())


def record(folder="seed-0", name="toy"):
    return json.loads(Path("results", folder, f"{name}.json").read_text(encoding="utf-8"))


def files():
    return sorted(path.name for path in Path("results/seed-0").glob("*.*"))


def test_the_listing_names_every_module_and_loads_none():
    code = "import sys; from experiments.runner.command import *; main([]); print(*sys.modules)"
    *listing, loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).splitlines()
    assert b"numba" not in loaded.split()
    for group in catalogue.GROUPS.values():
        for name in group.claims:
            assert any(line.split()[:1] == [name.encode()] for line in listing)
            source = ROOT / f"{catalogue.module_of(name).replace('.', '/')}.py"
            assert "\ndef measure(" in source.read_text(encoding="utf-8")


def test_a_run_writes_its_table_figure_and_record(toy):
    assert main(["toy"]) == 0
    assert files() == ["toy.csv", "toy.json", "toy.pdf", "toy.png", "toy.tex"]
    stored = record()
    assert (stored["version"], stored["verdict"], stored["provenance"]["seed"]) == (1, "held", 0)
    assert "numpy" in stored["provenance"]["versions"]
    (row,) = csv.DictReader(Path("results/seed-0/toy.csv").read_text().splitlines())
    assert float(row["measured"]) == max(max(part["$array"]) for part in stored["data"])
    for suffix in "csv", "tex", "pdf", "png":
        assert b"seed 0, full size" in Path(f"results/seed-0/toy.{suffix}").read_bytes()


def test_a_failed_claim_is_status_1(register, capsys):
    register("toy", Toy(target=0.01))
    assert main(["toy"]) == 1
    assert record()["verdict"] == "FAILED"
    assert "1 FAILED" in capsys.readouterr().out


def test_an_interrupted_run_resumes_to_the_same_result(toy):
    toy.trouble["c"] = KeyboardInterrupt()
    assert main(["toy"]) == 130
    assert files() == []
    toy.trouble.clear()
    assert main(["toy"]) == 0
    assert toy.done == list("abc")
    resumed = record()["data"]
    assert main(["toy", "--fresh"]) == 0
    assert toy.done == list("abcabc")
    assert record()["data"] == resumed


def test_an_interruption_among_the_files_leaves_no_verdict(toy, monkeypatch):
    main(["toy"])
    write = storage.write_bytes

    def until_the_figure(path, content):
        if path.suffix == ".pdf":
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(storage, "write_bytes", until_the_figure)
    assert main(["toy", "--draw"]) == 130
    assert record()["verdict"] is None
    assert files() == ["toy.csv", "toy.json", "toy.tex"]


@pytest.mark.parametrize(
    ("option", "folder"), [("--seed=1", "seed-1"), ("--quick", "seed-0-quick")]
)
def test_another_seed_or_size_shares_nothing(toy, option, folder):
    main(["toy"])
    before = record()
    Path("results", folder).mkdir()
    Path("results/seed-0/steps").rename(f"results/{folder}/steps")
    main(["toy", option])
    assert toy.done == list("abcabc")
    assert record() == before
    assert record(folder)["data"] != before["data"]


def test_changed_code_is_measured_again_or_drawn_with_a_warning(toy, monkeypatch, capsys):
    main(["toy"])
    monkeypatch.setattr(provenance, "source_digest", lambda root: "second")
    assert main(["toy", "--draw"]) == 0
    assert "measured with other code" in capsys.readouterr().out
    assert (toy.done, record()["provenance"]["source"]) == (list("abc"), "first")
    main(["toy"])
    assert (toy.done, record()["provenance"]["source"]) == (list("abcabc"), "second")


def test_the_digest_follows_code_and_agents(tmp_path):
    (tmp_path / "learned").mkdir()
    digests = []
    for name in "code.py", "agent.safetensors", "code.pyc":
        (tmp_path / "learned" / name).write_text("new")
        digests.append(provenance.source_digest(tmp_path))
    assert digests[0] != digests[1] == digests[2]


def test_a_damaged_step_is_done_again(toy):
    main(["toy"])
    next(Path("results/seed-0/steps/toy").iterdir()).write_text('{"format": "pure-expl')
    assert main(["toy"]) == 0
    assert len(toy.done) == 4


def test_a_broken_figure_keeps_the_data_for_drawing_again(toy):
    toy.trouble["draw"] = ZeroDivisionError()
    assert main(["toy"]) == 2
    assert (files(), record()["verdict"]) == (["toy.json"], None)
    toy.trouble.clear()
    assert main(["toy", "--draw"]) == 0
    assert toy.done == list("abc")


def test_drawing_needs_a_record(toy, capsys):
    assert main(["toy", "--draw"]) == 2
    assert "without --draw" in capsys.readouterr().out
    assert toy.done == []


@pytest.mark.parametrize(
    "trouble",
    [RuntimeError("oops"), SystemExit("oops"), Unavailable("oops"), ModuleNotFoundError("oops")],
)
def test_one_experiment_does_not_hide_the_others(register, capsys, trouble):
    register("broken", Toy()).trouble["b"] = trouble
    register("toy", Toy())
    assert main(["all"]) == 2
    broken, sound = capsys.readouterr().out.splitlines()[-2:]
    assert broken.startswith("broken")
    assert broken.endswith("oops")
    assert sound.split() == ["toy", "1", "held"]


def test_measuring_alone_is_enough(register):
    claims = [at_most("$ in time", 2, 3, "×"), at_most("failures", 1, 0)]
    register("toy", SimpleNamespace(measure=lambda lab: lab.step("only", iter, claims)))
    assert main(["toy"]) == 1
    assert len(record()["claims"]) == 2


@pytest.mark.parametrize(
    ("measure", "words"),
    [
        (lambda lab: [], "makes no claim"),
        (lambda lab: [lab.step("twice", int) for _ in range(2)], "two steps"),
        (lambda lab: lab.step("odd", object), "can't be stored"),
        (lambda lab: {0.1: 2}, "keys must be text"),
    ],
)
def test_mistakes_in_an_experiment_are_named(register, capsys, measure, words):
    register("toy", SimpleNamespace(measure=measure))
    assert main(["toy"]) == 2
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments", [["tyo"], ["--seed=-1"], ["--draw", "--fresh"], ["--output", __file__]]
)
def test_bad_arguments_run_nothing(toy, arguments):
    assert main(["toy", *arguments]) == 2
    assert toy.done == []
