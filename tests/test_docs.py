"""Every code block in the README and the manual runs, each page in order in an empty folder.

A `text` block straight after a code block is part of what that code prints. `SHORTENED` and
`STAND_INS` list all that does not run as written, and why.
"""

import doctest
import importlib
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.M | re.S)
COMMAND = re.compile(r"^.*<<(\w+)\n(?s:.*?)^\1$|^(?:.*\\\n)*.+", re.M)
INTERVAL = re.compile(r" \([\d.,]+ to [\d.,]+\)")
NUMBER = re.compile(r"(\d+(?:[.,]\d+)*)")


class Block(NamedTuple):
    line: int
    language: str
    code: str
    output: str = ""


def blocks(page):
    text, found, end = (ROOT / page).read_text(encoding="utf-8"), [], 0
    for fence in FENCE.finditer(text):
        indent, language, code = fence.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        if language != "text":
            found.append(Block(text.count("\n", 0, fence.start()) + 1, language, code))
        elif found and text[end : fence.start()].isspace():
            found[-1] = found[-1]._replace(output=code)
        end = fence.end()
    return found


def commands(script):
    """Each simple command of a shell block, with its here-document if it has one."""
    for match in COMMAND.finditer(script):
        if match[1]:
            yield match[0]
        elif line := re.sub(r"(^|\s)#.*", "", match[0].replace("\\\n", "")).strip():
            yield from (part.removeprefix(".venv/bin/") for part in line.split(" && "))


def run(command):
    """Our commands run in this process, which saves their start-up and needs no PATH."""
    if command.startswith("cat "):
        print(subprocess.check_output(["sh", "-ec", command], encoding="utf-8"))
        return
    words = shlex.split(command)
    as_module = words[:2] == ["python", "-m"]
    words = words[2:] if as_module else words
    assert as_module or words[0] in PROJECT["scripts"], f"no way to run {command!r}"
    with mock.patch.object(sys, "argv", words), warnings.catch_warnings():
        try:
            if as_module:
                runpy.run_module(words[0], run_name="__main__")
            else:
                module, function = PROJECT["scripts"][words[0]].split(":")
                getattr(importlib.import_module(module), function)()
        except SystemExit as stopped:
            status = stopped.code
        else:
            status = 0
    assert not status, f"{command!r} exited with status {status}"


def parse_options(command):
    """Run one of our commands as far as the end of its parsing."""
    if command.startswith("python -m experiments"):  # it checks its names itself
        stop = mock.patch("experiments.runner.command._attempt", return_value=(0, ""))
    else:
        stop = mock.patch("typer.core.TyperCommand.invoke", return_value=None)
    with stop:
        run(command)


def parse_torchrun(command):
    from torch.distributed.run import parse_args

    launch = parse_args(shlex.split(command)[1:])
    parse_options(
        shlex.join(["python", "-m", launch.training_script, *launch.training_script_args])
    )


def check_extras(command):
    extras = re.fullmatch(r"\.(?:\[(.*)\])?", shlex.split(command)[-1])
    assert extras, "install from the clone"
    assert set(re.findall(r"\w+", extras[1] or "")) <= set(PROJECT["optional-dependencies"])


# Commands that can't run in a test, and what is checked instead.
STAND_INS = {
    r"python3 -m venv \.venv|pytest": None,  # .ci/run does both
    r"pip install .*": check_extras,  # needs the network
    r"torchrun .*": parse_torchrun,  # needs a device for each process
    r"icpe train .*rounds=800.*": parse_options,  # takes minutes
    # These take minutes too: the whole group, or an experiment at full size.
    r"python -m experiments (all .*|(?!.*--quick).+)": parse_options,
    r"mkdocs build": None,  # test_site.py builds it outside the clone
}

# Python that would take minutes, and what runs in its place.
SHORTENED = {
    "1000 + 10 * len(CASES)": "1002",  # two of the 1,190 instances
}

PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]


def run_shell(script):
    for command in commands(script):
        action = next((f for key, f in STAND_INS.items() if re.fullmatch(key, command)), run)
        if action:
            action(command)


def run_python(block, page, names):
    code = block.code
    for long, short in SHORTENED.items():
        code = code.replace(long, short)
    exec(compile("\n" * block.line + code, ROOT / page, "exec"), names)


def shows(printed, line):
    """Whether a line was printed, whatever the spacing.

    A line with "about" or an interval depends on random numbers, so its figures may be off by a
    quarter and its intervals are not compared.
    """
    printed, line = (" ".join(text.split()) for text in (printed, line))
    if "about" not in line and not INTERVAL.search(line):
        return f" {line} " in f" {printed} "
    pieces = NUMBER.split(INTERVAL.sub("", line))
    pattern = NUMBER.pattern.join(map(re.escape, pieces[::2]))
    return any(
        figures(match.groups()) == pytest.approx(figures(pieces[1::2]), rel=0.25)
        for match in re.finditer(pattern, INTERVAL.sub("", printed))
    )


def figures(numbers):
    return [float(number.replace(",", "")) for number in numbers]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_examples_run_and_print_what_the_page_shows(page, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {}
    with plt.rc_context():
        for block in blocks(page):
            assert block.language in ("python", "sh"), f"{page}:{block.line} can't be run"
            if block.language == "python":
                run_python(block, page, names)
            else:
                run_shell(block.code)
            printed = capsys.readouterr().out
            missing = [
                line for line in block.output.split("\n") if line and not shows(printed, line)
            ]
            assert not missing, f"{page}:{block.line} printed:\n{printed}"
            plt.close("all")


@pytest.mark.parametrize("package", ["allocation", "dynamics", "learned"])
def test_the_example_that_opens_an_api_page_holds(package):
    failed, attempted = doctest.testmod(importlib.import_module(package))
    assert attempted
    assert not failed


def test_every_exception_is_still_needed():
    every = [block for page in PAGES for block in blocks(page)]
    lines = [line for block in every if block.language == "sh" for line in commands(block.code)]
    assert [key for key in STAND_INS if not any(re.fullmatch(key, line) for line in lines)] == []
    assert [key for key in SHORTENED if not any(key in block.code for block in every)] == []


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("allocate absent.csv", "status 2"),
        ("icpe train 'Room()' --set rounds=800 --absent", "status 2"),
        ("torchrun --standalone -m learned train 'Room()' --delta small", "status 2"),
        ("python -m experiments absent", "status 2"),
        ("pip install '.[absent]'", "absent"),
        ("absent --help", "no way to run"),
    ],
)
def test_a_wrong_command_is_noticed(script, complaint):
    with pytest.raises(AssertionError, match=complaint):
        run_shell(script)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("rate 0.125", True),
        ("rate 0.12", False),
        ("samples 1,100 (1 to 2)", True),
        ("samples 2,000 (900 to 1,100)", False),
        ("errors 1,000 (900 to 1,100)", False),
    ],
)
def test_wrong_output_is_noticed(line, shown):
    assert shows("rate  0.125\nsamples  1,000 (900 to 1,100)\n", line) == shown
