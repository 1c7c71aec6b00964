"""Pictures of flows."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from allocation.core.interface import Floats
from allocation.plots import (
    Names,
    arm_labels,
    draw_simplex,
    legend_above,
    new_axes,
    shorten,
    simplex_grid,
    to_plane,
)
from allocation.style import ACCENT, COLOURS, DARK, FAINT, GREY, SHADES, line, save
from dynamics.flows.fields import TwoPlayers
from dynamics.flows.flow import Flow
from dynamics.flows.lyapunov import OwnFunction

SYMBOLS = {
    "kl": "KL(p*‖p)",
    "two-player-kl": "KL(p*‖p) + KL(μ*‖μ)",
    "shortfall": "Γ* − Γ(p)",
    "duality-gap": "duality gap",
    "kkt-residual": "KKT residual",
    "logit-gap": "logit gap",
}


def plot_portrait(
    flows: Flow | Sequence[Flow],
    names: Names = None,
    *,
    arrows: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """For three arms: paths over the contours of Γ/Γ*, with the lines on which pitfalls tie.

    The arrows are the direction of the first flow's field, unless that depends on μ too.
    """
    flows = [flows] if isinstance(flows, Flow) else list(flows)
    if not flows or any(each.p.shape[1] != 3 for each in flows):
        raise ValueError("a portrait takes one or more flows on three arms")
    first = flows[0]
    if any(abs(each.gamma / first.gamma - 1) > 1e-6 for each in flows):
        raise ValueError("the flows in one portrait must be on one problem")
    ax = draw_simplex(names, ax=ax)
    _draw_contours(ax, first)
    if arrows and not isinstance(first.field, TwoPlayers):
        _draw_arrows(ax, first)

    kinds = list(dict.fromkeys(each.kind for each in flows))
    for number, kind in enumerate(kinds):
        style: dict[str, Any] = line(number) | {"color": COLOURS[(number + 1) % len(COLOURS)]}
        for count, path in enumerate(to_plane(each.p) for each in flows if each.kind == kind):
            ax.plot(*path.T, lw=1.6, label=None if count else kind, **style)
            ax.plot(*path[0], "o", ms=4, mfc="white", color=style["color"])
            ax.plot(*path[-1], "o", ms=4, color=style["color"])
    ax.plot(*to_plane(first.optimum), "*", color=ACCENT, mec="white", ms=13, label="p*")
    legend_above(ax, columns=4)
    return ax


def plot_shares(flow: Flow, names: Names = None, *, ax: Axes | None = None) -> Axes:
    """p(t), with each arm's optimal share as a mark on the right."""
    labels, ax = arm_labels(names, flow.p.shape[1]), ax or new_axes()
    for number, arm in enumerate(_draw_series(ax, flow, flow.p, labels.__getitem__, "share p")):
        edge = ax.get_yaxis_transform()
        ax.plot(1, flow.optimum[arm], "<", color=COLOURS[number], transform=edge, clip_on=False)
    ax.set_ylim(0, 1.05 * max(flow.p.max(), flow.optimum.max()))
    return ax


def plot_weights(flow: Flow, names: Names = None, *, ax: Axes | None = None) -> Axes:
    """μ(t), with a faint line wherever the active set changes."""
    labels, ax = None if names is None else arm_labels(names, flow.p.shape[1]), ax or new_axes()
    for switch in flow.switches[1:]:
        ax.axvline(switch.t, color=FAINT, lw=0.6, zorder=0)
    _draw_series(
        ax, flow, flow.mu, lambda x: shorten(flow.pitfalls.describe(x, labels), 32), "weight μ"
    )
    return ax


def plot_lyapunov(
    flow: Flow, functions: Sequence[str | OwnFunction] = (), *, ax: Axes | None = None
) -> Axes:
    """Candidate functions on a log scale. By default: the flow's own, and 1 − Γ(p)/Γ*."""
    curves = {d.name: d.values for d in map(flow.diagnose, functions)}
    curves = curves or {flow.field.lyapunov: flow.lyapunov, "1 − Γ(p)/Γ*": flow.gap}
    ax = ax or new_axes()
    ax.set_yscale("log")
    for number, (name, values) in enumerate(curves.items()):
        visible = np.isfinite(values) & (
            values > 1e-10 * values[np.isfinite(values)].max(initial=0)
        )
        ax.plot(
            flow.t,
            np.where(visible, values, np.nan),
            label=SYMBOLS.get(name, name),
            **line(number),
        )
    low, high = np.log10(ax.get_ylim())
    ax.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    _finish(ax, "value", len(curves))
    return ax


def save_overview(flow: Flow, path: str | Path, names: Names = None) -> None:
    """Write one image with every plot that applies. It needs no display."""
    panels: list[Callable[..., Axes]] = [
        partial(plot_shares, names=names),
        partial(plot_weights, names=names),
        plot_lyapunov,
    ]
    if flow.p.shape[1] == 3:
        panels.insert(0, partial(plot_portrait, names=names))
    rows, columns = (2, 2) if len(panels) == 4 else (1, 3)
    figure = Figure(figsize=(5.4 * columns, 4.4 * rows), layout="constrained")
    for panel, part in zip(
        panels, figure.subfigures(rows, columns, squeeze=False).flat, strict=True
    ):
        panel(flow, ax=part.subplots())
    save(figure, path, dpi=150)


def _draw_contours(ax: Axes, flow: Flow) -> None:
    problem, grid = flow.landscape, np.maximum(simplex_grid(90), 1e-9)
    values = np.array([problem.evaluate(problem.spending(p)).values for p in grid])
    x, y = to_plane(grid).T
    efficiency, levels = np.minimum(values.min(axis=1) / flow.gamma, 1), np.linspace(0, 1, 11)
    filled = ax.tricontourf(x, y, efficiency, levels, cmap=SHADES, vmax=1.7, zorder=0)
    ax.figure.colorbar(filled, ax=ax, label="Γ(p)/Γ*", shrink=0.7)

    logs, lowest = np.log(values), np.unique(values.argmin(axis=1))
    for piece in lowest[:-1]:  # the last one's border is made of the others'
        rest = np.delete(logs, piece, axis=1).min(axis=1)
        ax.tricontour(x, y, rest - logs[:, piece], [0], colors=DARK, linewidths=0.8, zorder=1)
    if len(lowest) > 1:
        ax.plot([], [], color=DARK, lw=0.8, label="pitfalls tie")


def _draw_arrows(ax: Axes, flow: Flow) -> None:
    problem, grid = (
        flow.landscape,
        (simplex_grid(13) * 13 + 1 / 3 * np.array([1.03, 1, 0.97])) / 14,
    )
    ahead = []
    for p in grid:
        state = np.log(problem.spending(p))
        velocity = flow.field.switched(state).point(state).velocity
        ahead.append(p * (velocity - p @ velocity))
    moves = to_plane(ahead)
    moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
    ax.quiver(*to_plane(grid).T, *moves.T, color=GREY, pivot="mid", scale=34, width=0.003, zorder=1)


def _draw_series(
    ax: Axes, flow: Flow, rows: Floats, label: Callable[[int], str], meaning: str
) -> list[int]:
    """The few largest columns in colour, which it returns, and the rest in grey."""
    t = flow.t
    if rows is flow.mu and flow.switches:  # μ jumps there: hold it until then
        jumps = np.searchsorted(t, [switch.t for switch in flow.switches[1:]]).astype(int)
        t, rows = np.insert(t, jumps, t[jumps]), np.insert(rows, jumps, rows[jumps - 1], axis=0)
    order = np.argsort(-rows[-1] - rows.mean(axis=0), kind="stable")
    named, others = sorted(order[: len(COLOURS)].tolist()), order[len(COLOURS) : 200]
    if len(others):
        ax.plot(t, rows[:, others], color=FAINT, lw=0.6)
    for number, column in enumerate(named):
        ax.plot(t, rows[:, column], label=label(column), **line(number))
    ax.set_ylim(bottom=0)
    _finish(ax, meaning, len(named))
    return named


def _finish(ax: Axes, meaning: str, named: int) -> None:
    """Label the axes, and give the last few lines a legend."""
    ax.set(xlabel="time, the log of the number of samples", ylabel=meaning)
    ax.margins(x=0)
    ax.spines[["top", "right"]].set_visible(False)
    legend_above(ax, handles=ax.lines[-named:])
