"""What a problem must offer.

To be solved, a `Model` gives `Pitfalls`, which evaluate p. To be sampled, it also draws outcomes
and gives `Observations`, which estimate it and weigh the `Evidence`.
"""

import copy
import dataclasses
import functools
import inspect
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allocation.core.constraints import EqualityConstraints
from allocation.core.evidence import Evidence

if TYPE_CHECKING:
    from allocation.arms.twins import Twins
    from allocation.core.posterior import Posterior
    from allocation.queries.choices import Choice
    from allocation.solvers.searching import Search

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Answer = int | bool | list[Any]
Names = Sequence[str] | None
Objective = Literal["fixed-confidence", "static-budget"]


class Evaluation(Protocol):
    """The pitfalls at one p. `DenseEvaluation` and `SparseEvaluation` implement it."""

    @property
    def p(self) -> Floats:
        """The shares or counts."""

    @property
    def values(self) -> Floats:
        """C_x(p), one for each pitfall."""

    @property
    def gradients(self) -> Floats:
        """∂_i C_x, with a row for each pitfall and a column for each action."""

    @property
    def selection(self) -> Floats:
        """h^x_i = p_i ∂_i C_x / C_x. Each row sums to 1, or is NaN where C_x = 0."""

    def hessian(self, mu: Floats) -> Floats:
        """Σ μ_x ∇²C_x."""

    def mix(self, mu: Floats) -> Floats:
        """Σ μ_x ∇C_x."""

    def along(self, direction: Floats) -> Floats:
        """The derivative of each C_x along a direction."""

    def factorise(self, outer: Floats, inner: Floats, diagonal: Floats) -> Any:
        """Factor diag + Σ outer_x ∇C_x ∇C_xᵀ − Σ inner_x ∇²C_x; the result has `backsolve`."""

    def lifted(self, value: float, gradient: Floats) -> Self:
        """Add a last action that samples all the others, and a last row without curvature."""


class Pitfalls(ABC):
    """The ways in which one answer could be wrong. As a sequence, it holds their descriptions.

    A subclass sets `actions` and `answer` and defines the three abstract methods. The others serve
    problems whose pitfalls or actions are too many to evaluate at every step, or not smooth.
    """

    actions: int
    answer: Answer
    note = ""
    """A caveat on what the rate means."""
    balance: EqualityConstraints | None = None
    """Laws that the shares must obey."""
    kinked = False
    """Whether C_x may have kinks that `smoothed` can't find."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def describe(self, x: int, names: Names = None) -> str:
        """Pitfall x in words, with the arms' names if given."""

    @abstractmethod
    def evaluate(self, p: ArrayLike) -> Evaluation:
        """The values C_x(p) and their derivatives. p may be counts: it needn't sum to 1."""

    def arms_in(self, x: int) -> tuple[int, ...]:
        """If answers are about arms, pitfall x's challenger, and the one arm that it overtakes.

        A challenger of a fixed level, or of several arms at once, stands alone.
        """
        return ()

    def rate(self, p: ArrayLike) -> float:
        """Γ(p) = min C_x(p)."""
        return float(self.evaluate(p).values.min(initial=np.inf))

    def guess(self) -> Floats:
        """Positive weights, roughly in proportion to p*."""
        return np.ones(self.actions)

    def shortlist(self) -> Self:
        """The pitfalls that the solver should start with."""
        return self

    def review(self, shortlist: Self, p: Floats, mu: Floats, rate: float) -> tuple[float, Self]:
        """Given the shortlist's solution and its rate there, return Γ(p) and a fuller shortlist."""
        return rate, shortlist

    def coarsened(self) -> Self | None:
        """If it helps, a smaller problem of the same form, whose solution tells which ones bind."""
        return None

    def refined(self, coarse: Self, mu: Floats) -> Self:
        """A shortlist, from the weights on one of `coarsened`. It is needed just with that."""
        raise NotImplementedError

    def merged(self, costs: Floats) -> "Twins | None":
        """If it helps, the same problem with one action for each class of interchangeable ones."""
        return None

    def choice(self) -> "Choice | None":
        """If the answer is k arms and other k would be right too, what is needed to search them."""
        return None

    def traded(self, answer: Answer, p: Floats) -> Floats | None:
        """If it helps, a start for the solver, from the optimal shares of another right answer."""
        return None

    def first_actions(self) -> Ints | None:
        """If most actions will get no share, some that are enough to rule out every pitfall."""
        return None

    def among(self, actions: Ints) -> Self:
        """The same pitfalls, with only some actions. It is needed just with `first_actions`."""
        raise NotImplementedError

    def smoothed(self, p: Floats, *, pinned: bool = False) -> Self:
        """The same pitfalls, but any with a kink near p is split into smooth pieces.

        With `pinned`, a kink that can move also adds the tangent planes on its two sides.
        """
        return self

    def softened(self, amount: float) -> Self:
        """A nearby problem in which any sharp corners are rounded, by an amount from 0 to 1."""
        return self

    def listing(self, shortlist: Self) -> tuple[Self, Ints]:
        """The pitfalls to show, and the place among them of each piece on a shortlist."""
        return shortlist, np.arange(len(shortlist))

    def __getitem__(self, x: Any) -> Any:
        if isinstance(x, slice):
            return [self.describe(index) for index in range(len(self))[x]]
        return self.describe(range(len(self))[x])

    def __iter__(self) -> Iterator[str]:
        return map(self.describe, range(len(self)))

    def __repr__(self) -> str:
        rest = [f"and {len(self) - 6:,} more"] if len(self) > 6 else []
        return f"[{', '.join([*map(repr, self[:6]), *rest])}]"


class Objections(NamedTuple):
    """What in the data holds back a stop, however strong the evidence."""

    reasons: list[str]
    """Each ends in the way forward."""
    shortfall: Floats
    """The further samples of each action without which they will stand."""


class Observations(ABC):
    """What an experiment has seen. It knows a model's design and query, but not its true state."""

    counts: Floats
    """How many outcomes each action has had."""
    query: Any = None
    """The question, unless the model has only one."""
    by_arm = True
    """Whether the numbers in an answer are actions, so that one list of names serves both."""
    arrivals: Floats | None = None
    """The chance of each context, if they arrive by themselves. Each has a block of the actions."""
    offers: tuple[str, ...] = ()
    """What its `posterior` can do: see `posterior.py`."""

    def __init_subclass__(cls) -> None:
        if "add" in vars(cls) and "add_drawn" not in vars(cls):  # a parent's would bypass it
            cls.add_drawn = Observations.add_drawn  # type: ignore[method-assign]

    @property
    def warm_up(self) -> int:
        """How many outcomes every action must have before a rule takes over."""
        return 0

    @abstractmethod
    def add(self, action: int, outcome: Any) -> None:
        """Take in one outcome. An impossible one raises `ValueError` and changes nothing."""

    def add_drawn(self, actions: Ints, outcomes: Any) -> None:
        """Take in a simulation's `Model.draws`. An override may skip the checks, for speed."""
        for action, outcome in zip(actions.tolist(), outcomes, strict=True):
            self.add(action, outcome)

    @abstractmethod
    def estimate(self) -> Pitfalls | None:
        """The pitfalls of the answer so far, at the fitted model; None if nothing can be fitted."""

    @abstractmethod
    def evidence(self, delta: float, names: Names = None) -> Evidence:
        """Under any sampling rule, the chance that this ever stops on a wrong answer is ≤ delta.

        `names` are those to use in `Evidence.rivals`.
        """

    def objections(self, margin: float, names: Names = None) -> Objections:
        """How the data contradict what `evidence` assumes. `margin` is that of the evidence."""
        return Objections([], np.zeros(len(self.counts)))

    def posterior(self, pitfalls: Any) -> "Posterior":
        """With the pitfalls that `estimate` gave. It is needed just with `offers`."""
        raise NotImplementedError

    def costs(self) -> Floats | None:
        """What each action seems to cost, if that varies."""
        return None

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The design, the query and the statistics, for JSON."""

    @classmethod
    @abstractmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        """The inverse of `state`."""


class Model(ABC):
    """A true state of the world, and the actions that sample it."""

    costs: Floats | None = None
    """What each action costs, if the model says."""
    arrivals: Floats | None = None
    """As for `Observations`."""

    def __init_subclass__(cls) -> None:
        if "draw" in vars(cls) and "draws" not in vars(cls):  # a parent's would bypass it
            cls.draws = Model.draws  # type: ignore[method-assign]
        if "__init__" in vars(cls) and cls.arguments is Model.arguments:
            cls.__init__ = _remembering(cls.__init__)  # type: ignore[method-assign]

    def arguments(self) -> dict[str, Any]:
        """What it was made from, by name. `sensitivity` and `jacobian` differentiate in these."""
        if "_given" in vars(self):
            args, named = vars(self)["_given"]
            bound = inspect.signature(type(self)).bind(*args, **named)
            bound.apply_defaults()
            return dict(bound.arguments)
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    def replaced(self, name: str, value: Any) -> Self:
        """The model with another value for one of its `arguments`."""
        signature = inspect.signature(type(self))
        bound = inspect.BoundArguments(signature, OrderedDict(self.arguments() | {name: value}))
        return type(self)(*bound.args, **bound.kwargs)

    @property
    @abstractmethod
    def actions(self) -> int:
        """How many things can be sampled: the length of p."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading dimensions, if this model holds many instances."""
        return ()

    @property
    def answers_with_actions(self) -> bool:
        """Whether the numbers in an answer are actions, as `beta` needs.

        By default they are if it has `means`, or `arms` that do, with one for each action.
        """
        means = getattr(self, "means", getattr(getattr(self, "arms", None), "means", ()))
        return np.shape(means) == (*self.batch_shape, self.actions)

    @abstractmethod
    def pitfalls(self, query: Any, objective: Objective) -> Iterator[Pitfalls]:
        """The pitfalls of each right answer, likeliest first. A query of None is the usual one."""

    def posed(self, query: Any) -> "Model":
        """The model to solve and sample, if the query decides which actions it has."""
        return self

    def contenders(self, query: Any, objective: Objective, costs: Floats) -> Iterator[Pitfalls]:
        """As `pitfalls`, less any answer that is known not to be the easiest."""
        return self.pitfalls(query, objective)

    def search(self, search: "Search") -> None:
        """Find the easiest right answer. A model of separate parts may search each by itself."""
        search.explore()

    def expect_heavy_use(self) -> None:  # noqa: B027
        """Thousands of evaluations will follow, so whatever can be compiled is worth it."""

    def most_solves(self, arms: int) -> int:
        """How many solves a search among the ways to choose some arms may make.

        This finishes random problems of a dozen arms, and wastes little on those far beyond reach.
        """
        return 40_000 // arms**2

    def traits(self, objective: Objective) -> Sequence[Floats] | None:
        """If the actions are independent arms, what tells them apart besides their means.

        Where two agree in each of these, the one whose mean is further from a level must have the
        larger divergence from it. None promises nothing.
        """
        return None

    def is_right(self, query: Any, answer: Any) -> bool:
        """Whether an experiment that ended on this answer was right."""
        return any(each.answer == answer for each in self.pitfalls(query, "fixed-confidence"))

    def draw(self, action: int, rng: np.random.Generator) -> Any:
        """One random outcome of an action."""
        raise ValueError(f"{type(self).__name__} can be solved, but not sampled")

    def draws(self, actions: Ints, rng: np.random.Generator) -> Any:
        """A sequence with an outcome of each action. Override it only for speed."""
        return [self.draw(action, rng) for action in actions.tolist()]

    def observations(self, query: Any) -> Observations:
        """An empty record for an experiment with this model's design."""
        raise ValueError(f"{type(self).__name__} can be solved, but not sampled")


def _remembering(init: Callable[..., None]) -> Callable[..., None]:
    """A constructor that also keeps its arguments, safe from later changes by the caller."""

    def kept(value: Any) -> Any:
        if isinstance(value, Iterator):  # it is used up, and would not pickle
            return None
        if isinstance(value, list):
            return [kept(each) for each in value]
        return copy.copy(value) if isinstance(value, np.ndarray) else value

    @functools.wraps(init)
    def remembering(self: Model, *args: Any, **named: Any) -> None:
        init(self, *args, **named)
        vars(self)["_given"] = kept(list(args)), {name: kept(each) for name, each in named.items()}

    return remembering
