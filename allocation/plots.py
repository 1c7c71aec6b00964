"""Pictures of a solution. Each plot takes `ax=None` and returns the axes that it drew on."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter
from numpy.typing import ArrayLike

import allocation as al
from allocation.core.interface import Floats
from allocation.style import ACCENT, GREY, MAIN, SHADES, save

Names = Sequence[str] | None

MAX_BARS = 20
CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])


def plot_shares(solution: al.Solution, names: Names = None, *, ax: Axes | None = None) -> Axes:
    """The optimal shares p* beside equal shares: bars for a few arms, a curve for many."""
    p = _single(solution).p
    labels = arm_labels(names, len(p))
    ax = ax or new_axes()
    if len(p) <= MAX_BARS:
        bars = _draw_bars(ax, p, labels, "optimal, p*")
        percentages, backing = [f"{share:.1%}" for share in p], {"color": "white", "pad": 1}
        ax.bar_label(bars, percentages, padding=4, fontsize="small", bbox=backing)
        ax.axvline(1 / len(p), color=ACCENT, linestyle="--", label="equal", zorder=0)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set(xlabel="share of samples", xlim=(0, 1.15 * p.max()))
    else:
        _draw_ranked_shares(ax, p, labels)
    legend_above(ax)
    return ax


def plot_pitfalls(solution: al.Solution, names: Names = None, *, ax: Axes | None = None) -> Axes:
    """The hardest pitfalls: each one's weight μ*, and its rate C_x(p*) against Γ*.

    Rates are drawn as Γ*/C_x, which is 1 where a pitfall binds. Only there is μ* positive.
    """
    if math.isinf(_single(solution).gamma):
        raise ValueError("there are no pitfalls to plot: no other answer is possible")
    labels = None if names is None else arm_labels(names, len(solution.p))
    rates = solution.pitfalls.evaluate(solution.p).values
    tightness = rates.min() / rates
    shown = np.lexsort((-tightness, -solution.mu.round(9)))[:MAX_BARS]

    ax = ax or new_axes()
    words = [shorten(solution.pitfalls.describe(x, labels), 60) for x in shown.tolist()]
    _draw_bars(ax, solution.mu[shown], words, "weight μ*")
    ax.plot(
        tightness[shown], range(len(shown)), "o", color=ACCENT, mec="white", label="Γ* / Cₓ(p*)"
    )
    ax.tick_params("y", labelsize="x-small" if max(map(len, words)) > 40 else "medium")
    caption = f"Γ* = {solution.gamma:.4g}"
    if len(shown) < len(tightness):
        weight = solution.mu[shown].sum()
        caption += f"\n{len(shown)} of {len(tightness):,} pitfalls, with {weight:.0%} of μ*"
    ax.set(xlabel=caption, xlim=(0, 1.04))
    legend_above(ax)
    return ax


def plot_simplex(
    solution: al.Solution,
    names: Names = None,
    *,
    costs: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """For three arms, the rate Γ(p) of every allocation, with p* and equal shares marked.

    If the solution is for some `costs`, pass them here too.
    """
    if len(_single(solution).p) != 3:
        raise ValueError(f"the simplex shows three arms, not {len(solution.p)}")
    if math.isinf(solution.gamma):
        raise ValueError("there is no rate to plot: no other answer is possible")
    grid = np.vstack([simplex_grid(60), solution.p])
    prices = (grid * (1.0 if costs is None else np.asarray(costs))).sum(axis=1)
    rates = np.array([solution.pitfalls.rate(p) for p in grid]) / prices
    if not math.isclose(rates[-1], solution.gamma, rel_tol=1e-6):
        raise ValueError("costs must be those that the solution was found for")

    ax = draw_simplex(names, ax=ax)
    x, y = to_plane(grid).T
    filled = ax.tricontourf(x, y, rates, levels=14, cmap=SHADES, zorder=0)
    ax.figure.colorbar(filled, ax=ax, label="Γ(p)", shrink=0.7)
    ax.plot(*to_plane(solution.p), "*", color=ACCENT, mec="white", ms=16, label="optimal, p*")
    ax.plot(*to_plane(np.full(3, 1 / 3)), "o", color="white", mec="black", label="equal")
    legend_above(ax)
    return ax


def plot_frontier(frontier: al.Frontier, *, ax: Axes | None = None) -> Axes:
    """The least regret at each length of an experiment, with the limit of each."""
    ax = ax or new_axes()
    ax.semilogx(frontier.length, frontier.regret, color=MAIN, label="frontier")
    ax.axhline(frontier.lai_robbins, color=ACCENT, linestyle="--", label="Lai–Robbins regret")
    ax.axvline(frontier.shortest, color=GREY, linestyle=":", label="shortest length")
    ax.set(xlabel="samples / log(population)", ylabel="regret / log(population)")
    ax.set_ylim(bottom=0)
    narrow = frontier.length.max() < 300 * frontier.shortest
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter("")
    ax.spines[["top", "right"]].set_visible(False)
    legend_above(ax, columns=3)
    return ax


def save_overview(
    solution: al.Solution, path: str | Path, names: Names = None, *, costs: ArrayLike | None = None
) -> None:
    """Write one image with every plot that applies, side by side. It needs no display."""
    panels: list[Callable[..., Axes]] = [plot_shares]
    if math.isfinite(_single(solution).gamma):
        panels.append(plot_pitfalls)
        if len(solution.p) == 3:
            panels.append(partial(plot_simplex, costs=costs))
    figure = Figure(figsize=(6 * len(panels), 4.8), layout="constrained")
    for panel, part in zip(
        panels, figure.subfigures(1, len(panels), squeeze=False)[0], strict=True
    ):
        panel(solution, names, ax=part.subplots())
    save(figure, path, dpi=150)


def to_plane(p: ArrayLike) -> Floats:
    """Where allocations of shape (..., 3) lie in the triangle that `draw_simplex` draws."""
    return np.asarray(p, dtype=float) @ CORNERS


def simplex_grid(steps: int) -> Floats:
    """Every allocation of three arms whose shares are multiples of 1/steps, one in each row."""
    low, high = np.triu_indices(steps + 1)
    return np.column_stack([low, high - low, steps - high]) / steps


def draw_simplex(names: Names = None, *, ax: Axes | None = None) -> Axes:
    """An empty triangle, with each arm's name at the corner where it gets every sample."""
    labels = arm_labels(names, 3)
    ax = ax or new_axes()
    ax.fill(*CORNERS.T, fill=False, edgecolor="black", linewidth=0.8)
    for (x, y), label in zip(CORNERS, labels, strict=True):
        ax.text(x, y + (0.05 if y else -0.05), label, ha="center", va="center", parse_math=False)
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 0.97))
    ax.set_axis_off()
    return ax


def _draw_ranked_shares(ax: Axes, p: Floats, labels: list[str]) -> None:
    """Shares from largest to smallest on logarithmic axes, naming the first three."""
    order = np.argsort(-p, kind="stable")
    ax.loglog(np.arange(1, len(p) + 1), p[order], color=MAIN, label="optimal, p*")
    ax.axhline(1 / len(p), color=ACCENT, linestyle="--", label="equal")
    ax.set(xlabel=f"{len(p):,} arms, from the largest share", ylabel="share of samples")
    ax.set_ylim(max(p.min(), 1e-4 / len(p)) / 2, 2 * p.max())
    ax.spines[["top", "right"]].set_visible(False)
    leaders = "\n".join(f"{labels[arm]}: {p[arm]:.1%}" for arm in order[:3])
    ax.text(1, 1, leaders, transform=ax.transAxes, ha="right", va="top", parse_math=False)


def _draw_bars(ax: Axes, values: Floats, labels: list[str], meaning: str) -> BarContainer:
    bars = ax.barh(range(len(values)), values, height=0.6, color=MAIN, label=meaning)
    ax.set_yticks(range(len(values)), labels, parse_math=False)
    margin = max(0.6, (5 - len(values)) / 2)  # keeps one or two bars from filling the axes
    ax.set_ylim(len(values) - 1 + margin, -margin)
    ax.spines[["top", "right"]].set_visible(False)
    return bars


def legend_above(ax: Axes, columns: int = 2, handles: Sequence[Artist] = ()) -> None:
    """A legend in literal text. Give `handles` for users' labels, which may start with "_"."""
    handles = handles or ax.get_legend_handles_labels()[0]
    blanks, place = [""] * len(handles), (0.5, 1)
    legend = ax.legend(
        handles, blanks, loc="lower center", bbox_to_anchor=place, ncols=columns, frameon=False
    )
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False)


def new_axes() -> Axes:
    return plt.subplots(layout="constrained")[1]


def _single(solution: al.Solution) -> al.Solution:
    if solution.p.ndim != 1:
        raise ValueError("a plot shows one solution, not a batch")
    return solution


def arm_labels(names: Names, arms: int) -> list[str]:
    if names is None:
        return [f"arm {arm}" for arm in range(arms)]
    if len(names) != arms:
        raise ValueError(f"names has {len(names)} entries for {arms} arms")
    return [shorten(str(name), 24) for name in names]


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
