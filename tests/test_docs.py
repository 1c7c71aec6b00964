"""The Python examples in the manual run, each page from top to bottom."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/planning.md",
    "docs/solving.md",
    "docs/plots.md",
    "docs/flows.md",
    "docs/stopping.md",
    "docs/simulating.md",
    "docs/experiments.md",
    "docs/structured.md",
    "docs/structured-sampling.md",
    "docs/own-problems.md",
    "docs/costs.md",
    "docs/learned.md",
    "docs/learned-tasks.md",
    "docs/learned-results.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    assert blocks
    exec("\n".join(blocks), {})
    plt.close("all")
