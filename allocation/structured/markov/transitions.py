"""Facts about one finite Markov chain."""

import numpy as np

from allocation.core.interface import Floats


def stationary(chain: Floats) -> Floats:
    """The stationary law, by state reduction, which never subtracts (Grassmann, Taksar, Heyman)."""
    work = np.array(chain)
    for k in range(len(work) - 1, 0, -1):
        work[:k, k] /= max(work[k, :k].sum(), 1e-100)
        work[:k, :k] += np.outer(work[:k, k], work[k, :k])
    law = np.ones(len(work))
    for k in range(1, len(work)):
        law[k] = law[:k] @ work[:k, k]
        law[: k + 1] /= law[: k + 1].sum()
    return law


def refuse_reducible(name: str, chain: Floats) -> None:
    reaches = (chain > 0) | np.eye(len(chain), dtype=bool)
    for _ in range(len(chain).bit_length()):
        reaches = reaches @ reaches
    if not reaches.all():
        start, end = np.argwhere(~reaches)[0]
        raise ValueError(f"{name} is reducible: state {start} never leads to state {end}")


def richest_cycles(possible: np.ndarray, rewards: Floats) -> list[Floats]:
    """For each state, the closed walk through it of at most S steps with the highest mean reward.

    Each is given as its share of each transition. The best of them is the best of all cycles.
    """
    states = len(rewards)
    steps = np.where(possible, rewards[:, None], -np.inf)
    totals, before = [np.where(np.eye(states), 0.0, -np.inf)], []
    for _ in range(states):
        options = totals[-1][:, :, None] + steps
        totals.append(options.max(axis=1))
        before.append(options.argmax(axis=1))
    means = np.array([total.diagonal() / length for length, total in enumerate(totals[1:], 1)])
    loops = np.zeros((states, states, states))
    for start, last in enumerate(means.argmax(axis=0)):
        end = start
        for step in range(last, -1, -1):
            loops[start, before[step][start, end], end] += 1 / (last + 1)
            end = before[step][start, end]
    return list(np.unique(loops, axis=0))


def highest_mean(
    steps: Floats, possible: np.ndarray, allowances: Floats, rewards: Floats
) -> Floats:
    """An upper bound on the stationary mean of any chain whose rows are near those of `steps`.

    A row Q is near if its count times KL(its frequencies ‖ Q) is within its allowance. For any h,
    the mean is at most max_s (r_s + Q_s·h − h_s). Policy iteration finds an h that makes it tight.
    """
    visits, states = steps.sum(axis=-1), steps.shape[-1]
    frequencies = steps / visits[..., None].clip(1)
    radii = np.where(visits > 0, allowances / visits.clip(1), np.inf)
    even = possible / possible.sum(axis=-1, keepdims=True)
    chain, bound = frequencies + even / (visits[..., None] + 1), rewards.max(axis=-1)
    for _ in range(4):
        chain = chain + 1e-9 * even
        system = np.eye(states) - chain / chain.sum(axis=-1, keepdims=True) + 1 / states
        bias = np.linalg.solve(system, rewards[..., None])[..., 0]
        best, chain = _best_rows(frequencies, possible, radii, bias[..., None, :])
        bound = np.minimum(bound, (rewards + best - bias).max(axis=-1))
    return bound


def _best_rows(
    frequencies: Floats, possible: np.ndarray, radii: Floats, bias: Floats
) -> tuple[Floats, Floats]:
    """A bound on Q·h over each row's KL ball, and a row that about attains it.

    By duality Q·h ≤ ν − exp(Σ P log(ν − h) − radius) for every ν ≥ max h. Bisection finds the best.
    """
    top = np.where(possible, bias, -np.inf).max(axis=-1, keepdims=True)
    drops = np.where(possible, top - bias, 0.0)
    unit = drops.max(axis=-1, keepdims=True).clip(1e-100)
    logs, stride = np.full(top.shape, -5.0), 10.0
    for _ in range(14):
        gaps = drops + (lift := unit * np.exp(logs))
        level = np.exp((frequencies * np.log(gaps)).sum(axis=-1, keepdims=True) - radii[..., None])
        rows = frequencies * level / gaps
        spare = 1 - rows.sum(axis=-1, keepdims=True)
        logs, stride = logs - np.sign(spare) * stride, stride / 2
    return (top + lift - level)[..., 0], rows + spare.clip(0) * (possible & (drops == 0))
