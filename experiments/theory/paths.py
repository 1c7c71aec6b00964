"""The shares of `kkt-ids` against the `ids` flow, and the pitfalls that it detects against μ*.

Each run starts far from p*, with data drawn from the truth, and goes on to ten times its samples.
The flow is a law of large numbers: the mean path should be close to it, and a single run's distance
should shrink like 1/√samples, which is to a tenth over the starts here.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import rel_entr

import allocation as al
import dynamics
from allocation import style
from dynamics import Estimate
from experiments import charts, estimates
from experiments.claims import Claim, at_most
from experiments.lab import Lab
from experiments.theory.five_arms import CASES, MEANS, FiveArms

START = np.array([0.1, 0.1, 0.2, 0.2, 0.4])
SIZES = (1000, 10_000, 100_000)
GROWTH = np.geomspace(1, 10, 41)  # so each batch adds 6%
LONG, SHOWN = 10**6, "Bernoulli best arm"


def measure(lab: Lab) -> dict[str, Any]:
    names, runs = lab.size((list(CASES), 24), ([SHOWN, "Gaussian threshold"], 16))
    return {name: lab.step(name, follow, CASES[name], runs, lab.seed_for(name)) for name in names}


def follow(case: FiveArms, runs: int, seed: int) -> dict[str, Any]:
    rng, best, flow = np.random.default_rng(seed), al.solve(*case), dynamics.flow(*case, p0=START)
    long = dynamics.simulate(*case, budget=LONG, record=[LONG], runs=runs, seed=seed)
    return {
        "p*": best.p,
        "μ*": best.mu,
        "frequencies": long.frequencies,
        "flow": np.transpose([np.interp(np.log(GROWTH), flow.t, share) for share in flow.p.T]),
        "paths": np.array([[path(case, size, rng) for _ in range(runs)] for size in SIZES]),
    }


def path(case: FiveArms, size: int, rng: np.random.Generator) -> np.ndarray:
    """One run's shares at each growth. Only a batch's totals are drawn, which is far faster."""
    sd = getattr(case.model, "sd", None)
    batch = (size * START).round().astype(int)
    counts, sums, shares = np.zeros_like(batch), np.zeros(len(batch)), []
    while True:
        counts += batch
        sums += (
            rng.binomial(batch, MEANS) if sd is None else rng.normal(batch * MEANS, sd * batch**0.5)
        )
        shares.append(counts / counts.sum())
        if len(shares) == len(GROWTH):
            return np.array(shares)
        seed = int(rng.integers(2**32))
        so_far = dynamics.Experiment(
            type(case.model), len(batch), case.query, seed=seed, sd=sd, counts=counts, sums=sums
        )
        arms = so_far.ask(round(size * GROWTH[len(shares)]) - int(counts.sum()))
        batch = np.bincount(arms, minlength=len(batch))


def claims(data: dict[str, Any]) -> Iterator[Claim]:
    for name, found in data.items():
        longest = found["paths"][-1]
        runs, distances = f"{len(longest)} runs", _distances(found)
        means = list(map(estimates.mean, longest.reshape(len(longest), -1).T))
        off = estimates.farthest(means, found["flow"].ravel())
        detail = f"{runs} from {SIZES[-1]:,} samples"
        yield at_most(f"{name}: mean path from the flow", off, 0.02, detail=detail)

        shrunk = estimates.ratio(distances[-1], distances[0])
        detail = f"{distances[-1]:.3f} against {distances[0]:.3f}"
        yield at_most(f"{name}: a run's distance, at 100× the samples", shrunk, 0.25, "×", detail)

        off = estimates.farthest(list(map(estimates.mean, found["frequencies"].T)), found["μ*"])
        yield at_most(f"{name}: detections from μ*", off, 0.02, "", f"{runs} of {LONG:,} samples")


def _distances(found: dict[str, Any]) -> list[Estimate]:
    """For each start, the mean over runs of the most that any share ever differs from the flow."""
    return list(map(estimates.mean, abs(found["paths"] - found["flow"]).max(axis=(2, 3))))


def draw(data: dict[str, Any], figure: Figure) -> None:
    (shares, decay, distance), shown = figure.subplots(1, 3), data[SHOWN]
    flow: dict[str, Any] = {"color": "black", "linestyle": "-", "lw": 0.7}
    for arm in range(len(MEANS)):
        runs = shown["paths"][1, ..., arm].T
        shares.plot(GROWTH, runs, "-", color=style.COLOURS[arm], lw=0.4, alpha=0.35)
    shares.plot(GROWTH, shown["flow"], **flow)
    shares.set(title=f"runs from {SIZES[1]:,} samples", ylabel="each arm's share")

    for number, (size, paths) in enumerate(zip(SIZES, shown["paths"], strict=True)):
        divergences = rel_entr(shown["p*"], paths).sum(axis=-1)
        means = list(map(estimates.mean, divergences.T))
        charts.series(decay, GROWTH, means, number, f"from {size:,}")
    decay.plot(GROWTH, rel_entr(shown["p*"], shown["flow"]).sum(axis=-1), label="flow", **flow)
    decay.set(title=SHOWN, yscale="log", ylabel="KL(p*‖p)")
    decay.legend(loc="lower left")
    for ax in shares, decay:
        ax.set(xscale="log", xlabel="samples, over those at the start")
        ax.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
        ax.xaxis.set_minor_formatter("")

    for name, found in data.items():
        charts.series(distance, SIZES, _distances(found), 0, name)
    guide = _distances(shown)[0].mean / 2 * np.sqrt(SIZES[0] / np.array(SIZES))
    guides = distance.plot(SIZES, guide, label="1/√samples", **flow)
    distance.set(title=f"{len(data)} cases", xscale="log", yscale="log")
    distance.set(xlabel="samples at the start", ylabel="a run's distance from the flow")
    distance.set_yticks(ticks := [0.003, 0.01, 0.03, 0.1], map(str, ticks))
    distance.yaxis.set_minor_formatter("")
    distance.legend(handles=guides, loc="lower left")
