import sys
from pathlib import Path

import pytest

from dynamics.cli import main


@pytest.fixture
def explore(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(options):
        monkeypatch.setattr(sys, "argv", ["explore", "flow", *options.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            "--means 0.5,0.45,0.43,0.4 --family bernoulli",
            "p at the end 0.4165, 0.3903, 0.1362, 0.05699",
        ),
        ("--means 1,0,0,0,0,0,0,0,0,0 --kind greedy", "greedy stalls 20% below Γ*"),
        ("--means 1,0.5,0 --query best-k --k 2 --costs 1,2,3 --search", "kl rose nowhere"),
        ("--means 1,0 --kind smoothed", "Eigenvalues -2"),
        ("--payoff 3,1;1,2 --kind replicator", "is still moving"),
    ],
)
def test_it_prints_diagnostics_and_saves_a_figure(explore, options, words):
    status, out = explore(f"{options} --plot flow.png")
    assert status == 0
    assert words in out
    assert "never rises" in out
    assert Path("flow.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "give either --means"),
        ("--payoff 1,2;2,1 --k 2 --query best-k", "--payoff alone"),
        ("--payoff 1,2;2", "payoff must be a rectangular array"),
        ("--means 1,0 --kind fast", "not 'fast'"),
        ("--means 1,0 --p0 0.2,0.2", "p0 is off the simplex"),
        ("--means 1,0 --min-share 0.1", "--min-share has no meaning"),
        ("--means 1,0 --plot flow.txt", "--plot takes a file"),
    ],
)
def test_bad_input_gets_one_line(explore, options, words):
    status, out = explore(options)
    assert status == 2
    assert out.startswith("explore: ")
    assert words in out
