"""Every output is written whole or not at all, and replaces nothing but its own kind."""

import dataclasses
import errno
import math
import os
import shutil
import signal
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from allocation import BestK, style
from allocation.core.storage import as_json, replacing
from dynamics.cli import main as explore
from tests.paths import STORED

OUTPUTS = ["--batch 9 --output next.csv", "--report page.html", "--plot plot.svg"]
linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's files")


def full_disk(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


def ctrl_c(descriptor):
    raise KeyboardInterrupt


@pytest.mark.parametrize("fault", [full_disk, ctrl_c])
@pytest.mark.parametrize("option", OUTPUTS)
def test_a_failed_write_leaves_the_last_output(allocate, option, fault, monkeypatch):
    assert allocate(f"--means 1,0 {option}").status == 0
    path = Path(option.split()[-1])
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fault)
    run = allocate(f"--means 1,0,0.5 {option}")
    assert run.status != 0
    assert fault is ctrl_c or f"{path}: No space" in run.err
    assert (os.listdir(), path.read_bytes()) == ([path.name], before)


@pytest.mark.parametrize("command", ["flow", "compare --rules kkt-ids --runs 2"])
def test_so_does_one_of_explore(command, tmp_path, monkeypatch):
    (path := tmp_path / "plot.svg").write_text("before")
    monkeypatch.setattr(os, "fsync", full_disk)
    options = ["--means", "1,0", "--plot", str(path)]
    monkeypatch.setattr(sys, "argv", ["explore", *command.split(), *options])
    with pytest.raises(SystemExit, match="2"):
        explore()
    assert (os.listdir(tmp_path), path.read_text()) == (["plot.svg"], "before")


@pytest.mark.parametrize("text", ["<!DOCTYPE html><title>Experiment report</title>", "\nA,1\n"])
@pytest.mark.parametrize("option", OUTPUTS[:2])
def test_another_file_is_not_replaced(allocate, option, text):
    (path := Path(option.split()[-1])).write_text(text)
    assert "would replace" in allocate(f"--means 1,0 {option}").err
    assert path.read_text() == text


def test_a_report_of_any_release_is_replaced(allocate):
    shutil.copy(STORED / "report-1.html", "page.html")
    for means in "1,0,0.123", "1,0,0.456":
        assert allocate(f"--means {means} --report page.html").status == 0
        assert means[-5:] in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("lacks", [None, "O_TMPFILE", "link"])
def test_a_link_and_a_mode_survive(lacks, tmp_path, monkeypatch):
    def no_links(*args, **options):
        raise OSError(errno.EPERM, "no hard links here")

    if lacks == "link":
        monkeypatch.setattr(os, "link", no_links)
    elif lacks:
        monkeypatch.delattr(os, lacks, raising=False)
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert (target.stat().st_mode & 0o777, len(os.listdir(tmp_path))) == (0o600, 2)


def python(code, **options):
    """Run code that has `replacing`, without the time that importing the package takes."""
    storage = sys.modules[replacing.__module__].__file__
    start = f"import os, runpy, pathlib\nreplacing = runpy.run_path({storage!r})['replacing']\n"
    return subprocess.run([sys.executable, "-c", start + code], **options).returncode


@linux
def test_a_killed_process_leaves_nothing(tmp_path):
    (tmp_path / "out").write_text("before")
    code = (
        "with replacing(pathlib.Path('out')) as f: f.write(bytes(99999)); os.kill(os.getpid(), 9)"
    )
    assert python(code, cwd=tmp_path) == -signal.SIGKILL
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out", "before")]


@linux
def test_our_own_output_is_added_to(tmp_path):
    (log := tmp_path / "log").write_text("before ")
    with log.open("a") as out:
        python("with replacing(pathlib.Path('/dev/stdout')) as f: f.write(b'after')", stdout=out)
    assert log.read_text() == "before after"


@linux
def test_a_pipe_stays_a_pipe(allocate):
    os.mkfifo("next.csv")
    with open(os.open("next.csv", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert allocate("--means 1,0 --batch 4 --output next.csv").status == 0
        assert pipe.read() == "arm,next\n0,2\n1,2\n"
    assert Path("next.csv").is_fifo()


@pytest.mark.parametrize(("name", "options"), [("a", {}), ("a.PDF", {}), ("a", {"format": "svg"})])
def test_a_figure_is_named_as_matplotlib_would(name, options, tmp_path):
    (ours := tmp_path / "ours").mkdir(), (theirs := tmp_path / "theirs").mkdir()
    style.save(Figure(), str(ours / name), **options)
    Figure().savefig(theirs / name, **options)
    found = [[(p.name, p.read_bytes()[:4]) for p in each.iterdir()] for each in (ours, theirs)]
    assert found[0] == found[1]


def test_values_become_strict_json():
    point = namedtuple("point", "x y")(np.float32(0.5), math.inf)
    value = {"point": point, "query": BestK(2), "rows": iter([np.array([1, np.nan]), np.eye(1)])}
    assert as_json(value) == {
        "point": {"x": 0.5, "y": None},
        "query": dataclasses.asdict(BestK(2)),
        "rows": [[1.0, None], [[1.0]]],
    }
    assert as_json([math.inf], lambda part: part) == [math.inf]
    with pytest.raises(TypeError, match="a set can't be stored"):
        as_json([{1}])
