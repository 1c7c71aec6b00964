"""What a proof costs: `kkt-ids` under each threshold, on Garivier and Kaufmann's instances."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from allocation import style
from experiments import charts, estimates
from experiments.claims import Claim, at_most
from experiments.lab import Lab
from experiments.theory.published import DELTA, INSTANCES, stopping

THRESHOLDS = {
    "heuristic": "heuristic\n(no proof)",
    "mixture": "the default",
    "kaufmann-koolen": "Kaufmann\nand Koolen",
}
PRICES = {"First": 2.0, "Second": 2.3}  # the most that the default may take, over the heuristic
WIDTH = "single"


def measure(lab: Lab) -> dict[str, Any]:
    def cell(name: str, threshold: str) -> dict[str, Any]:
        runs, seed = lab.size(4000, 400), lab.seed_for(step := f"{name} {threshold}")
        return lab.step(step, stopping, INSTANCES[name], "kkt-ids", threshold, runs, seed)

    return {name: {each: cell(name, each) for each in THRESHOLDS} for name in INSTANCES}


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, found in data.items():
        ours = found["mixture"]
        for other, target in ("heuristic", PRICES[name]), ("kaufmann-koolen", 1):
            ratio = estimates.ratio(ours["samples"], found[other]["samples"])
            detail = f"{ours['samples']:,.0f} against {found[other]['samples']:,.0f}"
            work = f"{name}: the default over {other}"
            yield at_most(work, ratio, target, "×", f"{detail}; the default's {ours['detail']}")


def draw(data: dict[str, Any], figure: Figure) -> None:
    figure.set_figheight(1.9)
    ax, rows = figure.subplots(), range(len(THRESHOLDS))
    for number, (name, found) in enumerate(data.items()):
        samples = [each["samples"] for each in found.values()]
        charts.dots(ax, rows, samples, number, f"{name.lower()} instance")
    ax.set_yticks(rows, THRESHOLDS.values())
    ax.set(xscale="log", xlabel=f"mean samples at δ = {DELTA}", ylim=(len(rows) - 0.5, -0.5))
    ax.set_xticks([1000, 3000, 10_000, 30_000], ["1,000", "3,000", "10,000", "30,000"])
    ax.grid(axis="y", color=style.FAINT, lw=0.4)
    figure.legend(loc="outside upper center", ncols=2)
