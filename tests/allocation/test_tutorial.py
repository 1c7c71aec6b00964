"""The tutorial's commands run in order, and print what it says."""

import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
FORECASTS = ("More samples", "Equal shares", "Tolerance")


def test_the_tutorial(allocate):
    printed = ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S):
        if kind == "sh":
            setup, _, options = block.partition("allocate ")
            subprocess.run(["sh", "-ec", setup], check=True)
            run = allocate(options)
            assert run.status == 0
            printed = run.words
        elif kind == "python":
            exec(block, {})
        else:
            for line in filter(None, block.splitlines()):
                expected = re.escape(" ".join(line.split()))
                if line.startswith(FORECASTS):  # their digits depend on NumPy's random numbers
                    expected = re.sub(r"\d[\d,]+\d", r"[\\d,]+", expected)
                assert re.search(expected, printed), line
    assert Path("next.csv").read_text().split()[-1] == "red,0"
    assert "Stop." in Path("report.html").read_text(encoding="utf-8")
