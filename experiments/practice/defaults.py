"""Wrong stops under default settings, on data as people really collect them; and what safety costs.

The arms are equal wherever stops are counted, so any stop is wrong. Looks are daily unless a
case says otherwise, and a run that never stops counts with all its samples.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import allocation as al
from dynamics import Estimate, proportion
from experiments import estimates
from experiments.claims import Claim, at_least, at_most, noted
from experiments.lab import Lab
from experiments.practice import dependence, habits, live_habits
from experiments.practice.habits import Ending, conversions, follow, measurements

DELTA = 0.05
Case = Callable[..., Ending]


def case(habit: habits.Habit, sizes: list[int], days: int, **options: Any) -> Case:
    return partial(follow, habit, sizes, days, **options)


SALE = partial(case, conversions([0.05] * 4, sale=True), [5000] * 4, 14, planned=True)
RUNNING = partial(case, conversions([0.05] * 2), [1000] * 2, 14)
REVENUE = partial(case, measurements("revenue", habits.revenue), [500] * 2, 14)
LATENCY = partial(
    case,
    measurements("latency", habits.rare_extremes(100, 1000, 10)),
    [100] * 2,
    14,
    query=al.BestArm(lower_is_better=True),
)
FILES: dict[str, Case] = {
    "A sale, following the batches": SALE(),
    "The same, with no dates": SALE(saved=habits.undated),
    "A sale, with four looks a day": case(
        conversions([0.05] * 2, sale=True, looks=4), [500] * 2, 32
    ),
    "Running totals": RUNNING(saved=habits.running),
    "Running totals, with no dates": RUNNING(
        saved=lambda rows: habits.undated(habits.running(rows))
    ),
    "Skewed revenue": REVENUE(),
    "Skewed revenue, declared Gaussian": REVENUE(family="gaussian"),
    "Latency with rare timeouts": LATENCY(),
    "Accuracy with rare collapses": case(
        measurements("accuracy", habits.rare_extremes(0.9, 0.1, 0.005)), [20] * 2, 14
    ),
    "Days that vary 5× binomially": case(conversions([0.1] * 2, luck=0.085), [5000] * 2, 20),
    "Days that vary 40× binomially": case(conversions([0.1] * 2, luck=0.265), [5000] * 2, 20),
    "Ten epochs a question": case(habits.repeats("key", 10, True, 1.5), [100] * 2, 10),
    "40 rows a user": case(habits.repeats("key", 40, False, 0.6), [400] * 2, 10),
    "Two sorted columns": case(
        habits.two_lists, [20] * 2, 10, saved=habits.each_sorted, family="gaussian"
    ),
    "Overdispersed counts, declared Poisson": case(
        measurements("count", habits.overdispersed), [10] * 2, 14, family="poisson"
    ),
    "Low scores left blank": case(
        measurements("score", habits.censored(np.nan)), [40] * 2, 14, family="gaussian"
    ),
    "Low scores written as −1": case(
        measurements("score", habits.censored(-1)), [40] * 2, 14, family="gaussian"
    ),
}
LIVE: dict[str, Callable[[int], Any]] = {
    "Live: a sale": partial(live_habits.sale, rates=[0.2] * 4, size=1000),
    "Live: overdispersed counts, a look a sample": live_habits.overdispersed,
    "Live: failures told a day late": live_habits.late_failures,
    "Live: one arm's failures cancelled": partial(
        live_habits.lossy, rates=[0.3] * 2, loses=live_habits.hides_failures
    ),
}
STRUCTURED = {
    "FeedbackGraph at a correlation of −1": dependence.opposed_arms,
    "Condorcet on two equal items": dependence.equal_duellists,
}
CLEAN: dict[str, tuple[habits.Draw, list[int], dict[str, Any]]] = {
    "Gaussian data, so declared": (
        lambda arm, n, rng: rng.normal(0.4 * (arm == 0), 1, n),
        [30] * 3,
        {"family": "gaussian"},
    ),
    "Clean rates": (
        lambda arm, n, rng: (rng.random(n) < 0.1 + 0.05 * (arm == 0)).astype(float),
        [200] * 3,
        {},
    ),
}


def measure(lab: Lab) -> Iterator[Claim]:
    runs = lab.size(400, 20)
    for name in *FILES, *LIVE, *STRUCTURED:
        yield lab.step(name, wrong_stops, name, runs, lab.seed_for(name))
    for name, work in COSTS.items():
        yield from lab.step(name, work, name, runs, lab.seed_for(name))


def wrong_stops(name: str, runs: int, seed: int) -> Claim:
    if name in FILES:
        stops = sum(each.answer is not None for each in _endings(FILES[name], runs, seed))
    elif name in LIVE:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            stops = sum(LIVE[name](seed + run).done for run in range(runs))
    else:
        stops = STRUCTURED[name](runs, seed)
    return at_most(
        f"{name}: wrong stops", proportion(stops, runs), DELTA, "%", f"{stops} of {runs}"
    )


def periods_over_pooled(size: int, name: str, runs: int, seed: int) -> Iterator[Claim]:
    """Each follows its own batches, of `size` an arm. The pooled test has one row for each arm."""
    steady = partial(case, conversions([0.05, 0.05, 0.055, 0.05]), [size] * 4, 150, planned=True)
    ours, theirs = (_endings(steady(saved=saved), runs, seed) for saved in (dict, habits.pooled))
    days = _samples(theirs).mean / size / 4
    detail = f"the pooled test takes {days:.1f} days"
    detail += f"; {sum(each.answer is None for each in ours + theirs)} of {2 * runs} capped"
    ratio = estimates.ratio(_samples(ours), _samples(theirs))
    yield at_most(f"{name}: samples over the pooled test's", ratio, 1.25, "×", detail)


def named(run: Case, best: str, name: str, runs: int, seed: int) -> Iterator[Claim]:
    endings = _endings(run, runs, seed)
    right = proportion(sum(each.answer == best for each in endings), runs)
    yield at_least(
        f"{name}: stops on the best", right, 1 - DELTA, "%", f"{_samples(endings):,.0f} samples"
    )


def price_of_checks(name: str, runs: int, seed: int) -> Iterator[Claim]:
    """Against `al.evidence`, which checks nothing, on the same outcomes."""
    draw, sizes, options = CLEAN[name]
    ours, bare = [], []
    for rng in np.random.default_rng(seed).spawn(runs):
        outcomes = np.array([draw(arm, 100 * n, rng) for arm, n in enumerate(sizes)])
        days = outcomes.reshape(len(sizes), 100, -1)
        ours.append(follow(habits.replayed(days), sizes, 100, rng, **options).samples)
        bare.append(len(sizes) * _first_stop(outcomes, sizes[0], bool(options)))
    later = np.subtract(ours, bare)
    extra = estimates.scaled(estimates.mean(later), 1 / np.mean(bare))
    yield at_most(f"{name}: extra samples", extra, 0.05, "%", f"on {np.mean(bare):,.0f}")
    yield at_most(
        f"{name}: stops withheld", proportion(int(np.count_nonzero(later)), runs), 0.02, "%"
    )


def unseen(name: str, runs: int, seed: int) -> Iterator[Claim]:
    """A false declaration that the file can't contradict until the first timeout comes."""
    stops = sum(
        each.answer is not None for each in _endings(LATENCY(family="gaussian"), runs, seed)
    )
    yield noted(f"{name}: wrong stops", proportion(stops, runs), "%")


COSTS: dict[str, Callable[[str, int, int], Iterator[Claim]]] = {
    "No drift, 20,000 a day": partial(periods_over_pooled, 5000),
    "No drift, 40,000 a day": partial(periods_over_pooled, 10_000),
    "A sale, and one arm 10% better": partial(
        named,
        case(conversions([0.05, 0.05, 0.055, 0.05], sale=True), [5000] * 4, 60, planned=True),
        "C",
    ),
    "A large revenue test, declared Gaussian": partial(
        named,
        case(measurements("revenue", habits.orders), [10_000] * 2, 30, family="gaussian"),
        "B",
    ),
    **dict.fromkeys(CLEAN, price_of_checks),
    "Latency with rare timeouts, declared Gaussian": unseen,
}


def _endings(run: Case, runs: int, seed: int) -> list[Ending]:
    return [run(rng) for rng in np.random.default_rng(seed).spawn(runs)]


def _samples(endings: list[Ending]) -> Estimate:
    return estimates.mean([each.samples for each in endings])


def _first_stop(outcomes: Any, step: int, gaussian: bool) -> int:
    """How many outcomes of each arm the bare test takes."""
    for n in range(step, outcomes.shape[1] + 1, step):
        means, sds = outcomes[:, :n].mean(axis=1), outcomes[:, :n].std(axis=1)
        model = al.GaussianUnknownSd(means, sds) if gaussian else al.Bernoulli(means)
        if al.evidence(model, al.BestArm(), n, DELTA).stop:
            break
    return n
