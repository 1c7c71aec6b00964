"""ICPE on its own prior, against designed rules that are tuned to its accuracy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from allocation import style
from experiments import charts
from experiments.claims import Claim, at_most, noted
from experiments.icpe import studied
from experiments.lab import Lab

RIVALS = "kkt-ids", "kkt-ids+bayes", "track-and-stop", "uniform"
HEADLINE = "gaussian-5", "kkt-ids"


def measure(lab: Lab) -> dict[str, Any]:
    return {name: lab.step(name, race, name, lab) for name in studied.TITLES}


def race(name: str, lab: Lab) -> dict[str, Any]:
    """Each further rival is compiled for its family, so a quick run has few."""
    instances = lab.size(2000, 100) if name in studied.STRUCTURED else lab.size(20_000, 1000)
    rules = lab.size(RIVALS, RIVALS[:2])
    if name == HEADLINE[0]:
        instances = lab.size(40_000, 6000)
    found = studied.compare(name, lab, rules=rules, instances=instances, runs=1)
    return {
        rule.rule: {
            "ratio": rule.ratio,
            "samples": rule.samples,
            "detail": f"{rule.samples:.2f} samples, error {rule.error:.3f}; {rule.at_cap:.0%} of "
            f"{instances:,} instances at the cap of {rule.cap}",
        }
        for rule in found.rules.values()
    }


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, rules in data.items():
        for rule, found in rules.items():
            work, ratio, detail = (
                f"{name}: ICPE's samples over {rule}'s",
                found["ratio"],
                found["detail"],
            )
            if ratio is None:
                note = "" if rule == "icpe" else ", never as accurate"
                yield noted(f"{name}: samples of {rule}{note}", found["samples"], detail=detail)
            elif (name, rule) == HEADLINE:
                yield at_most(work, ratio, 1, "×", detail)
            else:
                yield noted(work, ratio, "×", detail)


def draw(data: dict[str, Any], figure: Figure) -> None:
    ax = figure.subplots()
    for number, rule in enumerate(RIVALS):
        ratios = [rules.get(rule, {}).get("ratio") for rules in data.values()]
        if rows := [row for row, ratio in enumerate(ratios) if ratio]:
            places = np.add(rows, 0.18 * (number - 1.5))
            charts.dots(ax, places, [ratios[row] for row in rows], number, rule)
    ax.axvline(1, color=style.DARK, linestyle="-", lw=0.6)
    ax.set_yticks(range(len(data)), [studied.TITLES[name] for name in data])
    ax.set(
        ylim=(len(data) - 0.5, -0.5), xlabel="ICPE's samples over the rival's, at equal accuracy"
    )
    ax.set_xlim(left=0)
    figure.legend(loc="outside upper center", ncols=len(RIVALS))
