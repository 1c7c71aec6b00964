"""Many runs of one rule on one kind of model, in blocks that threads can share."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

import allocation as al
from allocation.core import validation
from allocation.core.first_use import at_once
from allocation.core.interface import Floats, Ints
from allocation.solvers.problem import pose
from dynamics.rules import loop
from dynamics.rules.custom import options_of
from dynamics.rules.names import Setting, assemble, look_up
from dynamics.rules.registry import ARMS
from dynamics.rules.splitting import BatchRule
from dynamics.simulation import answers
from dynamics.simulation.costs import priced, regrets_of
from dynamics.simulation.designs import Design
from dynamics.simulation.instances import Instances
from dynamics.simulation.lockstep import lockstep
from dynamics.simulation.population import Endings, Population, Shared, Streams, equal_rates

BLOCK_SAMPLES = 2**18  # about so many samples share one generator and one call of compiled code
LONGEST_RUN = 1e9  # samples of each arm; a longer run needs an explicit cap
MOST_SAMPLES = 10**15
MOST_NUMBERS = 500_000_000  # in a result: 4 GB


class Job(NamedTuple):
    """The arguments of `simulate` that have these names."""

    query: Any
    rule: Any
    delta: float | None
    budget: float | None
    threshold: Any
    allow_ties: bool
    max_samples: int | None
    design: Design
    seed: int
    workers: int | None


class Runs(NamedTuple):
    """Each has a row for each run."""

    results: loop.Results
    answers: Any
    regrets: Floats | None
    spent: Floats | None


class Runner:
    def __init__(self, model: Any, job: Job) -> None:
        problem = pose(model, job.query, job.design.costs)
        job = job._replace(design=job.design.checked(problem.model.actions))
        self.job, self.given, self.query = job, problem.model, problem.query
        self.entry = look_up(job.rule)
        self.model = priced(problem.model, self.query, job.rule, job.design.costs)
        self.seen = self.model.observations(self.query)
        try:
            self.truth: Any = al.pitfalls(self.model, self.query)
        except al.TieError:
            if not job.allow_ties:
                raise
            self.truth = None

        self.funds, most = self._funds()
        self.opening = job.design.opening(self.seen, most)
        self.shortest = max(int(self.opening.sum()), 1)
        timed = self.truth is not None and job.delta is not None
        self._set_limit(np.array([_equal_rate(self.model, self.truth) if timed else 0.0]))

        optimum = None
        if self.entry.clairvoyant:  # for the answer that the stopping rule will test
            optimum = problem.certify_answer(al.pitfalls(self.model, self.query)).p.copy()
        budget = None if job.budget is None else int(most)
        self.setting = Setting(self.query, job.delta, job.threshold, budget, optimum)
        self.driver = self._parts()[1]  # refuse a bad rule or threshold now
        self.compiled, self.arms = self.driver.compiled is not None, ARMS in self.driver.offers
        if job.design.paired:
            self.need_arms("paired")
        if self.arms:
            self.table = _table(self.model.means[None], getattr(self.model, "sd", 1.0))
            """The instances, as `Population` takes them."""

    def need_arms(self, option: str) -> None:
        if not self.arms:
            steered = "" if self.model is self.given else ", and a rule that doesn't steer by costs"
            raise ValueError(f"{option} needs independent arms{steered}")

    def take_up(self, instances: Instances) -> bool:
        """Serve all of these instances, if the loop can go from one to the next by itself."""
        if not self.arms or self.entry.clairvoyant or not instances.one_family():
            return False
        sd = instances.stacked("sd") if hasattr(self.model, "sd") else np.ones((1, 1))
        if not hasattr(self.driver.law, "sd") and (sd != sd[0]).any():
            return False
        self.table, rates = _table(instances.stacked("means"), sd), np.zeros(instances.count)
        for part in instances.parts:
            part.check_drawable()
        tracker = self._parts()[1].tracker
        known_sd = getattr(tracker.law, "sd", np.ones(self.model.actions))
        equal_rates(tracker, self.table, known_sd, rates)
        for row in np.flatnonzero(~(rates > 0)).tolist() if not self.job.allow_ties else ():
            with instances.blamed(row):
                al.pitfalls(instances[row], self.query)
        with instances.blamed(int(rates.argmin())):
            self._set_limit(rates)
        return True

    def marks(self, record: Any) -> Ints:
        """The times to record."""
        if record is None:
            return np.zeros(0, np.int64)
        words = f"from {self.shortest}, the first round, to {self.limit}, the last sample"
        allowed = validation.Range(self.shortest, self.limit, words)
        return np.unique(validation.array("record", np.ravel(record), allowed).round()).astype(int)

    def check_size(self, runs: int, marks: int) -> None:
        pitfalls = len(self.truth or ()) if marks else 0
        if (
            size := runs * (self.model.actions * (2 + 4 * marks) + 3 * pitfalls + 6)
        ) > MOST_NUMBERS:
            raise ValueError(
                f"the result would hold {size:,} numbers, but the limit is {MOST_NUMBERS:,}: "
                "ask for fewer runs, or record fewer times"
            )

    def run(
        self,
        rows: Ints,
        marks: Ints,
        advance: Callable[[int], None],
        first: int = 0,
        tilt: Callable[[Any, slice], Any] = lambda noise, block: noise,
    ) -> Runs:
        """One run on each of these rows of the table. They have the numbers from `first` on.

        The blocks' size and seeds depend on the problem alone, and so does the result.
        `tilt` may change the noise of a block of runs on independent arms.
        """
        from joblib import cpu_count

        job, runs, actions = self.job, len(rows), self.model.actions
        threads = validation.integer(
            "workers", cpu_count() if job.workers is None else job.workers, 1
        )
        counted = self.truth if len(marks) else None
        environment, self.places = self.driver.environment(self.model, counted)
        """For each of the true answer's pitfalls, its column of the results' detections."""
        results = loop.Results.blank(runs, actions, len(marks), len(self.places))
        endings, given = Endings.blank(runs * self.arms, actions), dict[int, Any]()
        marks, halt, own = np.append(marks, loop.NEVER), np.zeros(1, bool), threading.local()
        fits = BLOCK_SAMPLES / (min(self.length, self.limit) + 30)
        alike = options_of(job.rule) and self.arms  # to its compiled self
        size = 2 ** int(math.log2(max(fits, 1))) if self.compiled or alike else 1
        run = loop.compiled_run if self.compiled else loop.run
        if isinstance(job.rule, BatchRule):
            size, run = lockstep(job.design, self.opening, min(self.length, self.limit))

        def populated(driver: Any, block: slice) -> Population:
            noise: Any = Shared()
            if job.design.paired:
                noise = Streams.of(job.seed, first + block.start, len(rows[block]), actions)
            kept = Endings._make(column[block] for column in endings)
            return Population.of(
                environment, driver, self.table, rows[block], tilt(noise, block), kept
            )

        def fill(start: int, stop: int) -> int:
            own.parts = getattr(own, "parts", None) or self._parts()
            rule, driver, stopping, design = own.parts
            part = loop.Results._make(column[start:stop] for column in results)
            truth = populated(driver, slice(start, stop)) if self.arms else environment
            rng, tracker = (
                np.random.default_rng([job.seed, first + start]),
                driver.compiled or driver,
            )
            run(rule, tracker, stopping, truth, design, self.limit, marks, part, halt, rng)
            if stop > start and hasattr(driver, "answer"):
                given[start] = driver.answer
            return len(part.times)

        # The threads share one iterator: a job for each block would outweigh the result.
        blocks = range(0, runs, size)
        starts = iter(blocks)

        def work() -> None:
            for start in starts:
                if halt[0]:
                    return
                advance(fill(start, start + size))

        fill(0, 0)  # compile here, where Ctrl-C can reach it
        # Compiled code is deaf to Ctrl-C, so the main thread only waits. Another never hears it,
        # and if it is a daemon, as joblib's are, its work should end with the program.
        if self.compiled and (threads > 1 or threading.current_thread() is threading.main_thread()):
            _in_threads(work, min(threads, len(blocks)), halt)
        else:
            work()
        costs = self.model.costs if job.design.costs is None else job.design.costs
        spent = None if costs is None else results.counts @ costs
        if self.arms:
            found = answers.read(self.query, endings.orders, endings.cuts)
            return Runs(results, found, endings.regrets, spent)
        if len(given) < runs:
            return Runs(results, None, None, spent)
        listed = [given[number] for number in range(runs)]
        found = answers.packed(listed, answers.is_regular(self.query, actions))
        regrets = None if self.model is self.given else regrets_of(self.given, self.query, listed)
        return Runs(results, found, regrets, spent)

    def _funds(self) -> tuple[float, float]:
        """The budget if it is of costs; and how many samples a run is sure to be allowed."""
        budget, costs, cap = self.job.budget, self.job.design.costs, self.job.max_samples
        if budget is not None and costs is not None:
            funds = validation.number("budget", budget, validation.POSITIVE)
            return funds, min(funds // costs.max(), MOST_SAMPLES)
        name, most = ("max_samples", cap) if budget is None else ("budget", budget)
        return math.inf, math.inf if most is None else validation.integer(name, most, 1)

    def _set_limit(self, rates: Floats) -> None:
        """From each instance's rate at equal shares, the typical `length` of a run and its cap."""
        job, design = self.job, self.job.design
        waiting = self.shortest + design.batch - 1 + design.delay
        with np.errstate(divide="ignore", over="ignore"):
            lengths = waiting + (10 - math.log(job.delta or 1)) / np.fmax(rates, 0)
        self.length = math.inf if job.delta is None else float(np.median(lengths))
        name, limit = ("max_samples", job.max_samples) if job.delta else ("budget", job.budget)
        if self.funds < math.inf:
            if (first := self.opening @ design.costs) > self.funds * (1 + 1e-12):
                raise ValueError(f"budget must be at least {first:g}, the cost of the first round")
            limit = max(int(min(self.funds / design.costs.min() + 1, MOST_SAMPLES)), self.shortest)
        if limit is None and lengths.max() > LONGEST_RUN * self.model.actions:
            raise ValueError(
                f"with equal shares a run would take about {lengths.max():.0e} samples: "
                "give max_samples or a budget, or ask with a tolerance epsilon"
            )
        limit = int(30 * lengths.max()) + 1000 if limit is None else limit
        self.limit = validation.integer(name, limit, self.shortest, MOST_SAMPLES)

    def _parts(self) -> tuple[Any, ...]:
        rule, driver, stopping = assemble(self.job.rule, self.seen, self.setting)
        given = self.model, self.seen, self.opening, self.funds, ARMS in driver.offers
        return rule, driver, stopping, self.job.design.part(*given)


@at_once
def _equal_rate(model: al.Model, truth: al.Pitfalls) -> float:
    equal, balance = np.ones(model.actions), truth.balance
    weights = equal if balance is None else balance.settled(equal)  # a context may be rare
    return float(truth.rate(weights) / weights.sum())


def _table(means: Floats, sd: Any) -> Floats:
    return np.stack(np.broadcast_arrays(means, sd), axis=1)


def _in_threads(work: Callable[[], None], threads: int, halt: Any) -> None:
    """Run `work` in each thread. On an error or Ctrl-C, `halt` ends it in all."""
    with ThreadPoolExecutor(threads) as pool:
        try:
            running = {pool.submit(work) for _ in range(threads)}
            while running:  # an endless wait is deaf to Ctrl-C on some systems
                done, running = wait(running, 0.1)
                for future in done:
                    future.result()
        finally:
            halt[0] = True
