"""Pictures of flows and simulations. Each plot takes `ax=None` and returns the axes it drew on."""

from dynamics.plots.flows import (
    plot_lyapunov,
    plot_portrait,
    plot_shares,
    plot_weights,
    save_overview,
)
from dynamics.plots.simulations import plot_error_curve, plot_paths, plot_stopping_times

__all__ = [
    "plot_error_curve",
    "plot_lyapunov",
    "plot_paths",
    "plot_portrait",
    "plot_shares",
    "plot_stopping_times",
    "plot_weights",
    "save_overview",
]
