"""`Experiment`: a sampling rule and a stopping rule, for real data."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import allocation as al
from allocation import validation
from allocation.interface import Floats, Ints
from allocation.problem import pose
from allocation.stopping.observations import ArmObservations
from allocation.wording import listing, quoted
from dynamics import states
from dynamics.sampling import loop
from dynamics.sampling.board import Board, refill
from dynamics.sampling.custom import PythonRule, bridged
from dynamics.sampling.names import Setting, assemble
from dynamics.sampling.watch import ThresholdName

MOST_ARMS, LARGEST_BATCH = 1_000_000, 10_000_000


class Experiment:
    """Ask which arm to sample, tell what it gave, and stop when `done`.

    Args:
        family: A class such as `Bernoulli`. `Gaussian` with no `sd` learns the variances. For a
            structured problem, give a model: only its design is read.
        arms: How many there are, or their names. With names, `ask` and `answer` give names.
        query: The question; by default, the best arm.
        delta: The largest chance of stopping on a wrong answer.
        rule: As for `simulate`.
        sd: The known standard deviation of Gaussian outcomes: one, or one for each arm.
        counts: With `means` or `sums`, the data that exist already.
        sample_sd: Those data's standard deviations (divisor n − 1), if the true ones are unknown.
    """

    def __init__(
        self,
        family: Any,
        arms: int | Sequence[str] | None = None,
        query: Any = None,
        *,
        delta: float = 0.05,
        rule: str | PythonRule = "kkt-ids",
        threshold: ThresholdName = "mixture",
        seed: int | None = None,
        sd: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        means: ArrayLike | None = None,
        sums: ArrayLike | None = None,
        sample_sd: ArrayLike | None = None,
    ) -> None:
        self.names = _names(arms)
        self._seen = _observations(family, len(self.names) if self.names else arms, query, sd)
        if self.names and not self._seen.by_arm:
            raise ValueError("this model's answers are not among its actions, so it takes no names")
        if any(given is not None for given in (counts, means, sums, sample_sd)):
            if not isinstance(self._seen, ArmObservations):
                raise ValueError("counts can only start independent arms: tell the outcomes")
            self._seen.summarise(counts, means, sums, sample_sd)
        self.delta = validation.number("delta", delta, validation.RISK)
        self.rule, self.threshold = rule, threshold
        # A stream apart: a caller who draws outcomes with the same seed would echo the choices.
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[2**31]))
        self._pending = np.zeros(len(self._seen.counts))
        setting = Setting(self._seen.query, self.delta, threshold)
        self._chooser, self._board, self._watch = assemble(rule, self._seen, setting)
        self._stale = False
        self._verdict: Any = None
        self._judge()

    def ask(self, n: int | None = None, *, context: int | None = None) -> Any:
        """The arm to sample next, or a list of n. Each counts as pending until it is told.

        Where contexts arrive by themselves, give the one at hand.
        """
        if (arrivals := self._seen.arrivals) is not None:
            context = validation.integer("context", context, 0, len(arrivals) - 1)
        elif context is not None:
            raise ValueError("context is only for contexts that arrive by themselves")
        size = validation.integer("n", 1 if n is None else n, 1, LARGEST_BATCH)
        arms = np.empty(size, int)
        if self._warming:
            _level(self._seen.counts + self._pending, arms)
        else:
            self._plan(arms, context)
        self._pending += np.bincount(arms, minlength=len(self._pending))
        chosen = self._named(arms.tolist())
        return chosen[0] if n is None else chosen

    def tell(self, arm: Any, reward: Any) -> None:
        """Report an outcome, or a list of arms and a list of outcomes.

        They may come late, in any order, or unasked. If one is refused, none is taken.
        """
        if np.ndim(arm) == 0:
            indices = [self._index(arm)]
            self._seen.add(indices[0], reward)
        else:
            indices, seen = [self._index(each) for each in arm], copy.deepcopy(self._seen)
            if not hasattr(reward, "__len__") or len(reward) != len(indices):
                raise ValueError(f"{len(indices)} arms need as many rewards")
            for index, outcome in zip(indices, reward, strict=True):
                seen.add(index, outcome)
            self._seen = seen
        self._stale = True
        self._release(indices)
        self._judge()

    def cancel(self, arm: Any) -> None:
        """Say that a sample that was asked for, or each of a list, will never be told."""
        self._release([self._index(each) for each in ([arm] if np.ndim(arm) == 0 else arm)])

    @property
    def done(self) -> bool:
        """Whether the evidence has been enough at some time. Later results don't undo that."""
        return self._verdict is not None

    @property
    def answer(self) -> Any:
        """The answer on which it stopped; before that, the answer so far, or None with no data."""
        answer = self._verdict if self.done else self.evidence.answer
        return answer if answer is None or isinstance(answer, bool) else self._named(answer)

    @property
    def evidence(self) -> al.Evidence:
        """The proven test on all the data so far, with the rivals that remain."""
        seen, delta = self._seen, self.delta
        return seen.evidence(delta, self.names) if self.names else seen.evidence(delta)

    @property
    def counts(self) -> Ints:
        return self._seen.counts.astype(int)

    @property
    def pending(self) -> Ints:
        return self._pending.astype(int)

    @property
    def means(self) -> Floats:
        """The sample means of independent arms, NaN where there is no outcome."""
        return self._seen.means

    def save(self, path: str | Path) -> None:
        """Write the state as JSON, atomically. A file that `load` would refuse is not replaced."""
        generator = dict(self._rng.bit_generator.state)
        state = {
            "observations": states.pack(self._seen),
            "names": self.names,
            "delta": self.delta,
            "threshold": self.threshold,
            "rule": None if callable(self.rule) else self.rule,
            "memory": self._chooser.memory.tolist(),
            "notes": getattr(self._chooser, "notes", {}),
            "pending": self._pending.tolist(),
            "verdict": self._verdict,
            "generator": generator | {"state": {k: hex(v) for k, v in generator["state"].items()}},
        }
        states.write(Path(path), state)

    @classmethod
    def load(cls, path: str | Path, rule: PythonRule | None = None) -> Self:
        """Continue a saved experiment. If its rule was a function, give that again."""
        state = states.read(Path(path))
        if (state["rule"] is None) != callable(rule):
            raise ValueError("give load a rule if the experiment's was a function, and only then")
        settings = {"delta": state["delta"], "threshold": state["threshold"]}
        seen = states.unpack(state["observations"])
        self = cls(seen, state["names"], rule=rule or state["rule"], **settings)
        self._chooser.memory[:], self._pending[:] = state["memory"], state["pending"]
        if callable(rule):
            self._chooser.notes = state["notes"]
        self._verdict, generator = state["verdict"], state["generator"]
        words = {key: int(word, 16) for key, word in generator["state"].items()}
        self._rng.bit_generator.state = generator | {"state": words}
        return self

    def __repr__(self) -> str:
        status = "done" if self.done else f"{self.pending.sum():,} pending"
        return f"Experiment({self.counts.sum():,} samples, {status}, answer {self.answer!r})"

    @property
    def _warming(self) -> bool:
        return bool(self._seen.counts.min() < self._seen.warm_up)

    def _current_board(self) -> Any:
        """The board, holding just the outcomes that were told."""
        if self._stale:
            refill(self._board, self._seen)
            self._stale = False
        return self._board

    def _plan(self, arms: Ints, context: int | None) -> None:
        board, self._stale = self._current_board(), True
        if context is not None:
            board.context = context
        board.counts[:] += self._pending
        board.now["t"] += self._pending.sum()
        plan = loop.compiled_plan if isinstance(board, Board) else loop.plan
        plan(self._chooser, board, arms, self._rng)

    def _judge(self) -> None:
        if not self.done and self._may_stop():
            found = self.evidence
            if found.stop or self.threshold != "mixture":
                self._verdict = found.answer

    def _may_stop(self) -> bool:
        """Ask the board, which looks at C_x first; unless only the evidence can tell."""
        proven = self.threshold == "mixture"
        if self._warming or (proven and not isinstance(self._seen, ArmObservations)):
            return proven
        board = bridged(self._current_board())
        board.lay()
        return bool(board.stops(self._watch))

    def _release(self, indices: list[int]) -> None:
        told = np.bincount(np.array(indices, int), minlength=len(self._pending))
        self._pending = np.maximum(self._pending - told, 0)

    def _index(self, arm: Any) -> int:
        if not isinstance(arm, str):
            return validation.integer("arm", arm, 0, len(self._pending) - 1)
        if arm not in (self.names or ()):
            known = listing([quoted(name) for name in self.names]) if self.names else "numbered"
            raise ValueError(f"there is no arm {quoted(arm)}: the arms are {known}")
        return (self.names or []).index(arm)

    def _named(self, arms: Any) -> Any:
        if self.names is None:
            return copy.copy(arms)
        return [self._named(arm) for arm in arms] if isinstance(arms, list) else self.names[arms]


def _names(arms: Any) -> list[str] | None:
    if np.ndim(arms) == 0:
        return None
    names = list(arms)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError("arms must be a number of arms, or a list of names that are text")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two arms have the name {quoted(twice)}")
    return [str(name) for name in names]


def _observations(family: Any, arms: Any, query: Any, sd: ArrayLike | None) -> Any:
    if not isinstance(family, al.Model | al.Observations):
        family = al.GaussianUnknownSd if family is al.Gaussian and sd is None else family
        return ArmObservations(family, validation.integer("arms", arms, 1, MOST_ARMS), query, sd)
    if isinstance(family, al.Model):
        family = pose(family, query).model
    seen = family.observations(query) if isinstance(family, al.Model) else copy.deepcopy(family)
    if sd is not None or arms not in (None, len(seen.counts)):
        raise ValueError(f"the model sets the noise and the {len(seen.counts)} arms")
    return seen


def _level(counts: Floats, arms: Ints) -> None:
    """While an arm has too few results to be judged, each sample goes to the least asked."""
    for place in range(len(arms)):
        arms[place] = counts.argmin()
        counts[arms[place]] += 1
