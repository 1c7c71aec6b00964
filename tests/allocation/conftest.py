import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from allocation.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def words(self):
        """The output, whatever the terminal's width."""
        return " ".join(self.out.split())

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def of_arms(self, key):
        return [arm[key] for arm in self.json["arms"]]


@pytest.fixture
def allocate(monkeypatch, capsys, tmp_path):
    """Run the command in an empty folder, on `table` if given. ` / ` separates its rows."""
    monkeypatch.chdir(tmp_path)

    def run(options="", table=None):
        if table:
            Path("results.csv").write_text(table.replace(" / ", "\n"), encoding="utf-8")
            options += " results.csv"
        monkeypatch.setattr(sys, "argv", ["allocate", *shlex.split(options)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Run(stopped.value.code or 0, *capsys.readouterr())

    return run
