"""Pictures of where an agent looks. Each takes `ax=None` and returns the axes that it drew on."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Wedge
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter
from scipy.stats import chi2_contingency

from allocation.core.interface import Floats
from allocation.plots import new_axes
from allocation.style import DARK, SHADES
from learned.agent.evaluation import Evaluation
from learned.tasks.digits import GRID


class Contrast(NamedTuple):
    """A chi-squared test of whether two hypotheses lead to the same counts of actions."""

    first: int
    second: int
    p_value: float
    strength: float  # Cramér's V: 0 for the same shares, 1 for no action in common


def contrasts(evaluation: Evaluation) -> list[Contrast]:
    """Each pair's test. It takes queries to be independent, which within an episode they aren't."""
    found = []
    for pair in combinations(np.unique(evaluation.truth).tolist(), 2):
        table = np.array([evaluation.counts[evaluation.truth == h].sum(0) for h in pair])
        test = chi2_contingency(table[:, table.any(0)], correction=False)
        found.append(Contrast(*pair, test.pvalue, np.sqrt(test.statistic / table.sum())))
    return found


def plot_patches(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """For each digit, the share of its episodes in which each patch was revealed."""
    if evaluation.counts.shape[1] != GRID**2 or evaluation.truth.max() > 9:
        raise ValueError("plot_patches needs an evaluation on Digits")
    ax = ax or new_axes()
    for digit in np.unique(evaluation.truth):
        shares = evaluation.counts[evaluation.truth == digit].mean(0).reshape(GRID, GRID)
        left, top = 1.1 * (digit % 5), 1.3 * (digit // 5)
        extent = left, left + 1, top + 1, top
        image = ax.imshow(shares, cmap=SHADES, vmin=0, vmax=1, extent=extent)
        ax.text(left + 0.5, top - 0.04, str(digit), ha="center", va="bottom")
    ax.set(xlim=(0, 5.4), ylim=(2.3, -0.25))
    ax.set_axis_off()
    bar = ax.inset_axes((1.02, 0, 0.02, 0.9))
    ax.figure.colorbar(image, bar, label="revealed in", format=PercentFormatter(1))
    return ax


def plot_chords(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Join two hypotheses if their actions differ, at 5% with Bonferroni's correction.

    The greater the difference, the wider and darker the chord.
    """
    tests, hypotheses = contrasts(evaluation), np.unique(evaluation.truth).tolist()
    chords = [test for test in tests if test.p_value < 0.05 / len(tests)]
    count, strongest = len(hypotheses), max((chord.strength for chord in chords), default=1)

    def angle(hypothesis: int, toward: int | None = None) -> float:
        """The middle of an arc, or the place on it that keeps its chords from crossing."""
        place = hypotheses.index(hypothesis)
        lean = 0.5 if toward is None else (hypotheses.index(toward) - place) % count / count
        return 90 - 360 / count * (place + 0.9 * (0.5 - lean))

    ax = ax or new_axes()
    for first, second, _, strength in sorted(chords, key=lambda chord: chord.strength):
        start, end = _on_circle(angle(first, second)), _on_circle(angle(second, first))
        curve = Path([start, (start + end) / 8, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        share = strength / strongest
        colour = colormaps[SHADES](0.15 + 0.85 * share**2)
        ax.add_patch(PathPatch(curve, fill=False, edgecolor=colour, linewidth=0.5 + 4 * share**2))
    for hypothesis in hypotheses:
        middle, half = angle(hypothesis), 0.45 * 360 / count
        ax.add_patch(Wedge((0, 0), 1.05, middle - half, middle + half, width=0.06, color=DARK))
        x, y = 1.16 * _on_circle(middle)
        ax.text(x, y, str(hypothesis), ha="center", va="center")
    caption = f"{len(chords)} of {len(tests)} pairs differ"
    if chords:
        weakest = min(chord.strength for chord in chords)
        caption += f"; Cramér's V from {weakest:.2f} (thin) to {strongest:.2f}"
    ax.text(0, -1.35, caption, ha="center", va="center", fontsize="small")
    ax.set(aspect="equal", xlim=(-1.3, 1.3), ylim=(-1.45, 1.3))
    ax.set_axis_off()
    return ax


def _on_circle(degrees: float) -> Floats:
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
