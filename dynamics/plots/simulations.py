"""Pictures of simulations."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

import allocation as al
from allocation.plots import Names, arm_labels, legend_above, new_axes
from allocation.style import ACCENT, COLOURS, MAIN, line, marked
from dynamics.flows.flow import Flow
from dynamics.simulation.results import Simulation, lower_bound


def plot_stopping_times(
    simulations: Simulation | Iterable[Simulation], solution: al.Solution, *, ax: Axes | None = None
) -> Axes:
    """A box for each simulation, against the least mean that any δ-correct rule can have.

    The whiskers hold 90% of the runs.
    """
    shown = _listed(simulations)
    if not shown or any(each.delta is None for each in shown):
        raise ValueError("stopping times need one or more simulations with a delta")
    ax, places = ax or new_axes(), np.arange(len(shown))
    times = [each.stopping_times for each in shown]
    ax.boxplot(
        times,
        positions=places,
        orientation="horizontal",
        whis=(5, 95),
        showfliers=False,
        widths=0.5,
        medianprops={"color": MAIN},
    )
    ax.plot([each.mean() for each in times], places, "D", color=MAIN, label="mean")
    bounds = [lower_bound(solution.gamma, each.delta or 0) for each in shown]
    ax.vlines(bounds, places - 0.5, places + 0.5, ACCENT, "--", label="kl(δ, 1−δ)/Γ*")
    several = len({each.delta for each in shown}) > 1
    labels = [
        each.rule
        + (f", δ={each.delta:g}" if several else "")
        + (f"\n{each.capped.sum():,} capped" if each.capped.any() else "")
        for each in shown
    ]
    ax.set_yticks(places, labels, parse_math=False)
    ax.set(xlabel="samples until stopping", xlim=(0, None), ylim=(len(shown) - 0.5, -0.5))
    _finish(ax)
    return ax


def plot_error_curve(simulations: Iterable[Simulation], *, ax: Axes | None = None) -> Axes:
    """Each rule's error against the budget, with 95% bands. A budget with no errors has no dot."""
    shown = _listed(simulations)
    if not shown or any(each.budget is None for each in shown):
        raise ValueError("an error curve needs simulations with budgets")
    ax = ax or new_axes()
    for number, rule in enumerate(dict.fromkeys(each.rule for each in shown)):
        points = sorted((each.budget, *each.error) for each in shown if each.rule == rule)
        budgets, errors, low, high = np.array(points).T
        style = marked(number)
        ax.plot(budgets, np.where(errors > 0, errors, np.nan), ms=4, label=rule, **style)
        ax.fill_between(budgets, low, high, color=style["color"], alpha=0.15, lw=0)
    ax.set(xlabel="budget", ylabel="chance of a wrong answer", yscale="log")
    ax.set_ylim(0.5 / max(len(each.correct) for each in shown), 1)
    _finish(ax)
    return ax


def plot_paths(
    simulation: Simulation,
    against: al.Solution | Flow,
    names: Names = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The median shares of the runs still going, with their quartiles, against p* or a flow too.

    The flow's time 0 is put at the first recorded time, so start it from the shares there.
    """
    if simulation.path is None:
        raise ValueError("the simulation has no path: give simulate some times to record")
    optimum = against.optimum if isinstance(against, Flow) else against.p
    if optimum.shape != simulation.counts.shape[1:]:
        raise ValueError("the simulation and the optimum have different numbers of arms")
    labels, ax = arm_labels(names, len(optimum)), ax or new_axes()
    going = ~np.isnan(simulation.path.correct).all(axis=0)
    if not going.any():
        raise ValueError("every run stopped before the first recorded time")
    t, shares = simulation.path.t[going], simulation.path.p[:, going]
    lines = []
    for number, arm in enumerate(np.sort(np.argsort(-optimum)[: len(COLOURS)])):
        low, middle, high = np.nanquantile(shares[..., arm], [0.25, 0.5, 0.75], axis=0)
        colour = COLOURS[number]
        lines += ax.plot(t, middle, label=labels[arm], **line(number))
        ax.fill_between(t, low, high, color=colour, alpha=0.15, lw=0)
        ax.plot(
            1, optimum[arm], "<", color=colour, transform=ax.get_yaxis_transform(), clip_on=False
        )
        if isinstance(against, Flow):
            ax.plot(t, np.interp(np.log(t / t[0]), against.t, against.p[:, arm]), "k-", lw=0.7)
    lines += ax.plot([], [], "k<", label="p*")
    lines += ax.plot([], [], "k-", lw=0.7, label="flow") if isinstance(against, Flow) else []
    ax.set(xlabel="samples", ylabel="share p", xscale="log", ylim=(0, None))
    ax.margins(x=0)
    _finish(ax, lines)
    return ax


def _listed(simulations: Simulation | Iterable[Simulation]) -> list[Simulation]:
    return [simulations] if isinstance(simulations, Simulation) else list(simulations)


def _finish(ax: Axes, handles: Iterable = ()) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    legend_above(ax, columns=3, handles=list(handles))
