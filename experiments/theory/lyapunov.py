"""What docs/flows.md proves of each flow, checked along paths from random starts.

The control is a bilinear game, where the replicator's function must stay constant.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import allocation as al
import dynamics
from allocation import plots, style
from experiments.claims import Claim, at_most
from experiments.lab import Lab
from experiments.theory.five_arms import CASES, FiveArms

FUNCTIONS = {"ids": "KL(p*‖p)", "replicator": "two-player KL", "best-response": "logit gap"}
HORIZON = 10.0
THREE, GAME = al.Bernoulli([0.6, 0.5, 0.45]), [[3, 1], [1, 2]]
NOISE = 1e-6  # of the integrator and of the differences that give dV/dt


def measure(lab: Lab) -> dict[str, Any]:
    names, starts = lab.size((list(CASES), 4), (["Bernoulli best arm", "Gaussian best k"], 2))
    paths = [
        each for name in names for each in lab.step(name, flows, CASES[name], starts, lab.rng(name))
    ]
    return {"paths": paths, "pictures": lab.step("pictures", pictures)}


def flows(case: FiveArms, starts: int, rng: np.random.Generator) -> Iterator[dict[str, float]]:
    for p0 in rng.dirichlet(np.ones(case.model.actions), starts):
        ids = dynamics.flow(*case, p0=p0, gap=1e-7)
        replicator, reply = (
            dynamics.flow(*case, kind=kind, p0=p0, horizon=HORIZON)
            for kind in ("replicator", "best-response")
        )
        shortfall = 1 / (1 - ids.gap) - 1  # Γ*/Γ(p) − 1
        yield {
            "slope": ((ids.diagnose().derivative + shortfall) / (1 + shortfall)).max(),
            "rate": (shortfall * ids.t).max() / ids.lyapunov[0],
            "end": ids.gap[-1],
            "replicator": np.diff(replicator.lyapunov).max() / replicator.lyapunov[0],
            "reply": (reply.lyapunov / reply.lyapunov[0] - np.exp(-reply.t))[1:].max(),
        }


def pictures() -> dict[str, Any]:
    corners = [p for p in plots.simplex_grid(4) if p.min() == 0]
    portrait = [dynamics.flow(THREE, p0=0.94 * p + 0.02, gap=1e-4).p for p in corners]
    start: dict[str, Any] = {"p0": [0.1, 0.1, 0.8], "horizon": HORIZON}
    decays = {kind: dynamics.flow(THREE, kind=kind, **start) for kind in FUNCTIONS}
    decays["game"] = dynamics.flow(GAME, kind="replicator", p0=[0.8, 0.2], horizon=HORIZON)
    curves = {kind: np.array([f.t, f.lyapunov / f.lyapunov[0]]) for kind, f in decays.items()}
    return {"portrait": portrait, "optimum": al.solve(THREE).p, "curves": curves}


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    detail = f"the largest on {len(data['paths'])} paths"
    for key, work, target in [
        ("slope", "ids: dV/dt above 1 − Γ*/Γ(p), in units of Γ*/Γ(p)", NOISE),
        ("rate", "ids: Γ*/Γ(p) − 1, over its bound V(0)/t", 1),
        ("end", "ids: 1 − Γ(p)/Γ* at the end", 1e-6),
        ("replicator", "replicator: a step's rise in V/V(0)", NOISE),
        ("reply", "best-response: V/V(0) above exp(−t)", NOISE),
    ]:
        yield at_most(work, np.max([path[key] for path in data["paths"]]), target, detail=detail)
    drift = abs(data["pictures"]["curves"]["game"][1] - 1).max()
    yield at_most("replicator in a game: change in V/V(0)", drift, NOISE)


def draw(data: dict[str, Any], figure: Figure) -> None:
    (left, right), shown = figure.subplots(1, 2, width_ratios=[2, 3]), data["pictures"]
    plots.draw_simplex([f"{mean:g}" for mean in THREE.means], ax=left)
    for path in map(plots.to_plane, shown["portrait"]):
        left.plot(*path.T, marker="o", markevery=[0], mfc="white", lw=0.8, **style.line(0))
    best = plots.to_plane(shown["optimum"])
    left.plot(*best, "*", color=style.ACCENT, mec="white", mew=0.5, ms=11, label="p*")
    left.set_title("ids, on three Bernoulli arms")
    left.legend(loc="upper right", handlelength=1)

    labels = {kind: f"{kind}: {name}" for kind, name in FUNCTIONS.items()}
    labels["game"] = "replicator in a bilinear game"
    for number, (kind, curve) in enumerate(shown["curves"].items()):
        right.semilogy(*curve, label=labels[kind], **style.line(number))
    right.set(xlabel="time, the log of the number of samples", ylabel="V / V(0)")
    right.set(xlim=(0, HORIZON), ylim=(1e-10, 3))
    right.legend(loc="center right", bbox_to_anchor=(1, 0.47))
