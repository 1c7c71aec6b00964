"""`Experiment`: a sampling rule and a stopping rule, for real data."""

import copy
import dataclasses
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import allocation as al
from allocation.arms.checks import SampleOn
from allocation.arms.observations import ArmObservations
from allocation.arms.period_observations import PeriodObservations
from allocation.core import validation
from allocation.core.interface import Floats, Ints, Objections
from allocation.solvers.problem import pose
from dynamics.live import calendar, inputs, reasons, states
from dynamics.live.backlog import RANDOM, Backlog
from dynamics.live.calendar import Calendar
from dynamics.live.cutoff import Cutoff
from dynamics.live.roster import Roster, can_change, checked_names
from dynamics.live.sampler import Sampler, spread
from dynamics.live.sharing import Shared, synchronised
from dynamics.rules.custom import PythonRule
from dynamics.rules.names import chosen
from dynamics.rules.splitting import BatchRule
from dynamics.rules.stopping import Threshold

MOST_ARMS, LARGEST_BATCH = 1_000_000, 10_000_000
READY = -1


class Experiment(Shared):
    """Ask which arm to sample, tell what it gave, and stop when `done`. Threads may share one.

    Args:
        family: A class such as `Bernoulli`. `Gaussian` with no `sd` learns the variances. For a
            structured problem, give a model: only its design is read.
        arms: How many there are, or their names. With names, `ask` and `answer` give names.
        query: The question; by default, the best arm.
        delta: The largest chance of stopping on a wrong answer.
        rule, constraints, min_share: As for `simulate`.
        sd: The known standard deviation of Gaussian outcomes: one, or one for each arm.
        counts: With `means` or `sums`, the data that exist already.
        sample_sd: Those data's standard deviations (divisor n − 1), if the true ones are unknown.
        missing: What a lost sample is, as for `set_missing`.
    """

    def __init__(
        self,
        family: Any,
        arms: int | Sequence[str] | None = None,
        query: Any = None,
        *,
        delta: float = 0.05,
        rule: str | PythonRule | BatchRule | None = None,
        threshold: Threshold = "mixture",
        seed: int | None = None,
        sd: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        means: ArrayLike | None = None,
        sums: ArrayLike | None = None,
        sample_sd: ArrayLike | None = None,
        missing: Any = None,
        constraints: tuple[ArrayLike, ArrayLike] | None = None,
        min_share: ArrayLike = 0.0,
    ) -> None:
        super().__init__()
        names = checked_names(arms)
        self._seen = _observations(family, len(names) if names else arms, query, sd)
        if names and not self._seen.by_arm:
            raise ValueError("this model's answers are not among its actions, so it takes no names")
        size = len(self._seen.counts)
        summary = {"counts": counts, "means": means, "sums": sums, "sample_sd": sample_sd}
        for name, given in (summary | {"sd": sd}).items():
            inputs.check_labels(f"the values of {name}", given, names or range(size))
        if any(given is not None for given in summary.values()):
            if not isinstance(self._seen, ArmObservations):
                raise ValueError("counts can only start independent arms: tell the outcomes")
            self._seen.summarise(**summary)
        self.delta = validation.number("delta", delta, validation.RISK)
        self.rule, self.threshold = chosen(rule, constraints, min_share), threshold
        # A stream apart: a caller who draws outcomes with the same seed would echo the choices.
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[2**31]))
        self._backlog = Backlog(size)
        self._backlog.missing = None if missing is None else self._checked_missing(missing)
        self._turn: int | None = None
        """While asks and tells alternate, the arm that is out, or `READY`. It only saves time."""
        self._warned = set[str]()
        self._verdict: Any = None
        self._calendar = Calendar()
        self._seat(Roster(size, names), self._seen)
        self._judge(self._seen)

    @synchronised
    def ask(self, n: int | None = None, *, context: int | None = None, period: Any = None) -> Any:
        """The arm to sample next, or a list of n. Each counts as pending until it is told.

        Where contexts arrive by themselves, give the one at hand. `period` is the one in which the
        samples will be told. If it is interrupted, nothing has been asked.
        """
        turn, self._turn = self._turn, None
        if turn == READY and n is None and context is None and period is None:
            self._turn = arm = self._sampler.next(self._seen, self._rng)
            self._history.changed = True
            self._backlog.ask_one(arm)
            return self._roster.named(arm)
        if (arrivals := self._seen.arrivals) is not None:
            context = validation.integer("context", context, 0, len(arrivals) - 1)
        elif context is not None:
            raise ValueError("context is only for contexts that arrive by themselves")
        size = validation.integer("n", 1 if n is None else n, 1, LARGEST_BATCH)
        before = None if n is None else self._rule_state()
        period = None if period is None else self._enter(period)
        try:
            arms = self._choose(size, context, period)
            named = self._roster.named(arms.tolist())
        except BaseException:
            if before is not None:
                self._restore_rule(before)
            raise
        self._history.changed = True
        self._backlog.ask(arms)
        if period is not None:
            self._calendar.ask(period, arms)
        return named[0] if n is None else named

    @synchronised
    def tell(self, arm: Any, reward: Any, *, period: Any = None) -> None:
        """Report an outcome, or a list of arms and a list of outcomes.

        They may come late, in any order, or unasked. If one is refused, none is taken. With a
        `period`, such as the date, arms are compared only within periods: give it always or never.
        """
        if period is None and isinstance(arm, int | str) and self._roster.index(arm) == self._turn:
            return self._tell_in_turn(self._turn, inputs.outcomes([reward])[0])
        arms = self._roster.indices(arm)
        rewards = [reward] if inputs.is_one(arm) else inputs.listed_rewards(reward, arm)
        period = self._enter(period)
        self._add(arms, inputs.outcomes(rewards))
        self._backlog.answer(arms)
        if period is not None:
            self._calendar.release(period, arms, lost=False, singly=inputs.is_one(arm))
        self._review(arms)

    @synchronised
    def cancel(self, arm: Any, *, lost: bool = True, period: Any = None) -> None:
        """Say that a sample that was asked for, or each of a list, will never be told.

        It counts as lost. If it was never started, say `lost=False`. `period` is as for `tell`.
        """
        arms = self._backlog.unanswered(self._roster.indices(arm))
        period, before = self._enter(period), self._backlog.lost.sum()
        if lost and self._backlog.imputes:
            self._add(arms, [self._backlog.missing] * len(arms))
        self._history.changed = True
        self._backlog.cancel(arms, lost)
        if period is not None:
            lost = bool(self._backlog.lost.sum() > before)
            self._calendar.release(period, arms, lost, singly=inputs.is_one(arm))
        self._review(arms)
        failing = reasons.failing_arms(self._backlog, self._roster, self._seen)
        if failing and not self.done and self._uneven_losses():
            self._warn("failing", failing)

    @synchronised
    def set_missing(self, missing: Any) -> None:
        """Say what lost samples are, past and future.

        Give the outcome that each counts as, such as 0 for a failure; or "random" if whether a
        sample is lost doesn't depend on its outcome.
        """
        missing, backlog = self._checked_missing(missing), self._backlog
        if backlog.imputes and missing != backlog.missing:
            raise ValueError(f"lost samples are already in the data as {backlog.missing!r}")
        self._history.changed, self._cutoff = True, Cutoff()
        self._calendar.forget()
        if missing not in (RANDOM, backlog.missing):
            undated: Any = {None: dict(enumerate(backlog.lost))}
            for period, counts in (self._calendar.lost if self._periodic else undated).items():
                self._enter(period)
                arms = [arm for arm, count in counts.items() for _ in range(count)]
                self._add(arms, [missing] * len(arms))
            backlog.since[:] = 0
        backlog.missing = missing
        self._review([])

    @synchronised
    def add_arm(self, name: str | None = None, *, sd: float | None = None) -> Any:
        """Add an arm, and return its name or number. An experiment that was done goes on.

        Once there are data, a change of arms makes the test stricter, so that δ still holds.
        """
        roster = self._roster.with_arm(name, self._check_change())
        self._seat(roster, self._seen.extended(sd))
        self._backlog.extend()
        self._history.changed, self._verdict = True, None
        self._review([])
        return roster.named(roster.size - 1)

    @synchronised
    def drop_arms(self, arms: Any) -> None:
        """Leave an arm, or each of a list, out of the question. The others keep their numbers.

        Once there are data, a change of arms makes the test stricter, so that δ still holds.
        """
        roster = self._roster.without(self._roster.indices(arms), self._check_change())
        if self.done:
            raise ValueError("the experiment is done, and its answer stands: no arm was dropped")
        if not len(roster.playing):
            raise ValueError("an experiment can't drop all its arms")
        if roster.dropped != self._roster.dropped:
            self._seat(roster, self._seen)
            self._history.changed = True
            self._review([])

    @property
    def done(self) -> bool:
        """Whether the evidence has been enough at some time. Later results don't undo that."""
        return self._verdict is not None

    @property
    @synchronised
    def withheld(self) -> tuple[str, ...]:
        """The reasons why a stop is being held back now, each ending in the way forward."""
        if self.done:
            return ()
        backlog, roster, seen = self._backlog, self._roster, self._seen
        found = [reasons.failing_arms(backlog, roster, seen), self._uneven_losses()]
        found += self._objections(seen, self.evidence.margin).reasons
        if self._periodic and seen.periods:
            found.append(reasons.periods(roster, seen, self.delta))
        if (self._in_flight() or self._calendar.open) and self._settled(seen) is not None:
            found.append(reasons.pending(backlog, roster) if self._in_flight() else reasons.OPEN)
        return tuple(dict.fromkeys(filter(None, found)))

    @property
    @synchronised
    def answer(self) -> Any:
        """The answer on which it stopped; before that, the answer so far, or None with no data."""
        return self._roster.named(self._verdict if self.done else self.evidence.answer)

    @property
    @synchronised
    def evidence(self) -> al.Evidence:
        """The proven test on all the results so far, with the rivals that remain.

        It knows nothing of pending or lost samples, so `done` alone says when to stop.
        """
        return self._roster.evidence(self._seen, self.delta)

    @property
    def names(self) -> list[str] | None:
        return self._roster.names

    @property
    @synchronised
    def dropped(self) -> list[Any]:
        return self._roster.named(self._roster.dropped)

    @property
    @synchronised
    def counts(self) -> Ints:
        return self._seen.counts.astype(int)

    @property
    @synchronised
    def pending(self) -> Ints:
        return self._backlog.pending.copy()

    @property
    @synchronised
    def lost(self) -> Ints:
        """How many samples each arm has had cancelled."""
        return self._backlog.lost.copy()

    @property
    @synchronised
    def means(self) -> Floats:
        """The sample means of independent arms, NaN where there is no outcome."""
        return self._seen.means

    @classmethod
    def load(cls, path: str | Path, rule: Any = None, threshold: Any = None) -> Self:
        """Continue a saved experiment. If its rule or threshold was a function, give that again."""
        state = states.read(Path(path))
        if "trials" in state:
            raise ValueError(f"{path} holds a PairedExperiment: load it with that class")
        for name, given in ("rule", rule), ("threshold", threshold):
            if (state[name] is None) == isinstance(given, str | None):
                raise ValueError(
                    f"give load a {name} if the experiment's was a function, and only then"
                )
        settings = {"delta": state["delta"], "threshold": state["threshold"] or threshold}
        seen, roster = states.unpack(state["observations"]), Roster(**state["roster"])
        self = cls(seen, roster.names, rule=rule or state["rule"], **settings)
        if roster.changed or roster.dropped:
            self._seat(roster, self._seen)
        self._backlog.restore(state["backlog"])
        self._cutoff.restore(state["cutoff"])
        self._calendar.restore(state["calendar"])
        self._restore_rule(state)
        self._verdict, self._history = state["verdict"], states.History(state["history"])
        return self

    @synchronised
    def __repr__(self) -> str:
        status = "done" if self.done else f"{self.pending.sum():,} pending"
        status += ", stop withheld" * bool(self.withheld)
        return f"Experiment({self.counts.sum():,} samples, {status}, answer {self.answer!r})"

    def _state(self) -> dict[str, Any]:
        return {
            "observations": states.pack(self._seen),
            "delta": self.delta,
            "threshold": None if callable(self.threshold) else self.threshold,
            "rule": self.rule if isinstance(self.rule, str) else None,
            "verdict": self._verdict,
            "roster": self._roster.state(),
            "backlog": self._backlog.state(),
            "cutoff": self._cutoff.state(),
            "calendar": self._calendar.state(),
            **self._rule_state(),
        }

    def _seat(self, roster: Roster, seen: Any) -> None:
        """Start the rule afresh on these arms; or, if they can't be tested, change nothing."""
        playing, level = roster.among(seen), roster.level(self.delta, seen)
        self._sampler = Sampler(self.rule, playing, level, self.threshold)
        self._roster, self._seen, self._cutoff = roster, seen, Cutoff()
        self._calendar.forget()
        self._turn = None
        self._short = np.zeros(roster.size, bool)
        """Which arms have too few samples for their skew, once the evidence is enough."""

    @property
    def _periodic(self) -> bool:
        return type(self._seen) is PeriodObservations

    def _enter(self, period: Any) -> str | None:
        """Make this the period of the next outcomes, and return its name."""
        if period is None:
            if self._periodic:
                raise ValueError("this experiment compares arms within periods: give the period")
            return None
        name = calendar.name_of(period)
        if not self._periodic:
            if (self.rule, self.threshold) != ("kkt-ids", "mixture"):
                raise ValueError("periods have their own rule and threshold: give neither")
            self._seen, self._turn = calendar.with_periods(self._seen), None
        self._seen.current = name
        return name

    def _check_change(self) -> bool:
        """Check that the arms can change, and return whether there are data."""
        if not can_change(self._seen):
            raise ValueError("arms can be added and dropped only where they are independent")
        return bool(self._seen.counts.any())

    def _checked_missing(self, missing: Any) -> Any:
        if isinstance(missing, str) and missing == RANDOM:
            return RANDOM
        try:
            copy.deepcopy(self._seen).add(0, outcome := inputs.outcomes([missing])[0])
        except ValueError as error:
            raise ValueError(f"missing must be {RANDOM!r} or an outcome: {error}") from None
        # JSON has no NaN, and a model that takes NaN takes None for it.
        plain = json.dumps(np.asarray(outcome, float).tolist())
        return json.loads(plain, parse_constant=lambda _: None)

    def _choose(self, size: int, context: int | None, period: str | None) -> Ints:
        """The rule's arms, but for those that are awaited, and most of any that are failing."""
        roster, backlog, seen, rng = self._roster, self._backlog, self._seen, self._rng
        at_hand = roster.in_play
        if context is not None:
            at_hand = np.arange(roster.size) * len(seen.arrivals) // roster.size == context
        if (allowed := self._open_arms()) is not None:
            return spread(seen.counts, allowed & at_hand, size, rng)
        playing = roster.among(seen)
        if self._periodic:
            arms = self._calendar.choose(playing, period, size, roster.level(self.delta, seen), rng)
        else:
            arms = self._sampler.choose(
                playing, backlog.pending[roster.playing], size, context, rng
            )
        arms = roster.playing[arms]
        if np.count_nonzero(self._short) and not self._periodic:
            moved = rng.random(size) < 0.5
            arms[moved] = spread(0 * seen.counts, self._short, moved.sum(), rng)
        if np.count_nonzero(failing := backlog.failing()) and (at_hand & ~failing).any():
            share = np.bincount(arms, minlength=roster.size)[arms] / size * at_hand.sum()
            moved = failing[arms] & (rng.random(size) * share > 1)
            arms[moved] = spread(seen.counts, at_hand & ~failing, moved.sum(), rng)
        return arms

    def _open_arms(self) -> Any:
        """While the results up to a cutoff are gathered, whether each arm may be asked for."""
        cutoff, backlog, in_play = self._cutoff, self._backlog, self._roster.in_play
        if self.done or not self._in_flight() or len(self._roster.playing) < 2 or self._periodic:
            return None
        if cutoff.is_overdue(backlog):
            cutoff.give_up(backlog)
            self._warn("pending", reasons.pending(backlog, self._roster))
        if cutoff.is_due(backlog) and self._trusted(self._seen) is not None:
            cutoff.begin(self._seen, backlog, in_play)
        return None if cutoff.awaited is None else cutoff.open_arms(self._seen, backlog, in_play)

    def _tell_in_turn(self, arm: int, outcome: Any) -> None:
        self._seen.add(arm, outcome)
        self._turn, self._history.changed = None, True
        self._backlog.answer_last(arm)
        if self._sampler.told(self._seen, arm) and not self.done:
            self._review([arm])
        else:
            self._turn = READY

    def _takes_turns(self) -> bool:
        """Whether the next ask and its tell can skip all that has to do with absent results."""
        backlog, plain = self._backlog, not (self._periodic or self._roster.dropped)
        plain = plain and not np.count_nonzero(backlog.pending + self._short + backlog.failing())
        return plain and self._sampler.can_step(self._seen)

    def _add(self, arms: list[int], outcomes: list[Any]) -> None:
        """Take in all these outcomes, or none."""
        seen = self._seen if len(arms) == 1 else copy.deepcopy(self._seen)
        self._sampler.stale = True
        for arm, outcome in zip(arms, outcomes, strict=True):
            seen.add(arm, outcome)
        self._seen, self._history.changed = seen, True
        self._cutoff.add(arms, outcomes)

    def _in_flight(self) -> bool:
        return bool(np.count_nonzero(self._backlog.pending[self._roster.playing]))

    def _review(self, released: list[int]) -> None:
        """Judge the results of all samples asked for up to some moment, if they are now known."""
        self._turn = None
        if self._periodic:
            periods = self._calendar.whole(self._backlog.pending, self._roster.in_play)
            if self._calendar.is_news(view := self._seen.during(periods)):
                self._judge(view)
            return
        whole = self._cutoff.completed(released, self._backlog) if self._in_flight() else self._seen
        if whole is not None:
            self._cutoff = Cutoff()
            self._judge(whole)
        self._turn = READY if self._takes_turns() else None

    def _judge(self, seen: Any) -> None:
        if not self.done:
            self._verdict = self._trusted(seen)

    def _trusted(self, seen: Any) -> Any:
        """The answer that these observations settle, unless there is a doubt."""
        self._short[:] = False
        if (found := self._settled(seen)) is None:
            return None
        doubts, shortfall = self._objections(seen, max(found.margin, 0.0))
        self._short[self._roster.playing] = shortfall > 0
        if losses := self._uneven_losses():
            doubts.append(losses)
        if lasting := [doubt for doubt in doubts if not isinstance(doubt, SampleOn)]:
            self._warn("doubts", " ".join(lasting))
        return None if doubts else found.answer

    def _settled(self, seen: Any) -> al.Evidence | None:
        """The evidence, if these observations pass the threshold."""
        other = seen is not self._seen  # then the tracker must be refilled, now and afterwards
        self._sampler.stale |= other
        passes = self._periodic or self._sampler.may_stop(self._roster.among(seen))
        self._sampler.stale |= other
        if not passes:
            return None
        found = self._roster.evidence(seen, self.delta)
        if (own := self._sampler.own_answer(self._roster.among(seen).query)) is not None:
            found = dataclasses.replace(found, answer=self._roster.numbered(own))
        return found if found.stop or self.threshold != "mixture" else None

    def _objections(self, seen: Any, margin: float) -> Objections:
        return self._roster.among(seen).objections(margin, self._roster.labels)

    def _uneven_losses(self) -> str | None:
        return reasons.uneven_losses(self._backlog, self._roster, self._seen)

    def _warn(self, kind: str, reason: str) -> None:
        """Once for each kind, so that a loop that waits for `done` doesn't spin in silence."""
        if kind not in self._warned:
            self._warned.add(kind)
            warnings.warn(f"The experiment can't stop yet. {reason}", stacklevel=1)

    def _rule_state(self) -> dict[str, Any]:
        chooser, generator = self._sampler.chooser, dict(self._rng.bit_generator.state)
        return {
            "memory": chooser.memory.tolist(),
            "notes": dict(getattr(chooser, "notes", {})),
            "generator": generator | {"state": {k: hex(v) for k, v in generator["state"].items()}},
        }

    def _restore_rule(self, state: dict[str, Any]) -> None:
        chooser, generator = self._sampler.chooser, state["generator"]
        chooser.memory[: len(state["memory"])] = state["memory"]  # a warm start may be missing
        if hasattr(chooser, "notes"):
            chooser.notes = state["notes"]
        words = {key: int(word, 16) for key, word in generator["state"].items()}
        self._rng.bit_generator.state = generator | {"state": words}


def _observations(family: Any, arms: Any, query: Any, sd: ArrayLike | None) -> Any:
    if not isinstance(family, al.Model | al.Observations):
        if sd is None and getattr(family, "knows_sd", False):
            family = al.GaussianUnknownSd
        return ArmObservations(family, validation.integer("arms", arms, 1, MOST_ARMS), query, sd)
    if isinstance(family, al.Model):
        family = pose(family, query).model
    seen = family.observations(query) if isinstance(family, al.Model) else copy.deepcopy(family)
    if sd is not None or arms not in (None, len(seen.counts)):
        raise ValueError(f"the model sets the noise and the {len(seen.counts)} arms")
    return seen
