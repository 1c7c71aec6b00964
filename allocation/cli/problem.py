"""The options that state a problem, shared by every command that takes one."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import numpy as np
import typer

import allocation as al
from allocation.interface import Floats, Objective
from allocation.models import Arms
from allocation.tables import Family
from allocation.wording import counted, listing, quoted


class QueryName(StrEnum):
    BEST_ARM = "best-arm"
    BEST_K = "best-k"
    SUBSET = "subset"
    ALL_GOOD = "all-good"
    THRESHOLD = "threshold"
    CLOSEST = "closest"
    ANY_BELOW = "any-below"
    RANKING = "ranking"
    BEATS_CONTROL = "beats-control"


# Each query, and its answer in words. A query's parameters are the options that it takes.
QUERIES: dict[QueryName, tuple[Callable[..., al.Query], str]] = {
    QueryName.BEST_ARM: (al.BestArm, "the best arm"),
    QueryName.BEST_K: (al.BestK, "the best {k} arms"),
    QueryName.SUBSET: (al.Subset, "{k} arms that include the best"),
    QueryName.ALL_GOOD: (al.AllGood, "all good arms"),
    QueryName.THRESHOLD: (al.Threshold, "the arms {beyond} {threshold:g}"),
    QueryName.CLOSEST: (al.Closest, "the arm closest to {threshold:g}"),
    QueryName.ANY_BELOW: (al.AnyBelow, "whether some arm is below {threshold:g}"),
    QueryName.RANKING: (al.Ranking, "the order of the arms, best first"),
    QueryName.BEATS_CONTROL: (al.BeatsControl, "the arms that beat the control, {control}"),
}


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Problem")


MeansOption = Annotated[str | None, _option("Each arm's mean, such as 0.5,0.45,0.43.", "LIST")]
FamilyOption = Annotated[
    Family | None, _option(f"The law of an outcome: {', '.join(Family)}.", "NAME")
]
SdOption = Annotated[str | None, _option("Gaussian noise: one sd, or one for each arm.", "LIST")]
QueryOption = Annotated[QueryName, _option(f"What to find: {', '.join(QueryName)}.", "NAME")]
KOption = Annotated[int | None, _option("How many arms, for best-k and subset.")]
EpsilonOption = Annotated[float | None, _option("A tolerance, for best-arm, best-k and all-good.")]
ThresholdOption = Annotated[
    float | None, _option("The level, for threshold, closest and any-below.")
]
ControlOption = Annotated[
    str | None, _option("The control's name, for beats-control. Default: the first arm.", "ARM")
]
LowerIsBetterOption = Annotated[bool, _option("Small means are good.", None, "--lower-is-better")]
CostsOption = Annotated[str | None, _option("The cost of one sample of each arm.", "LIST")]
MinShareOption = Annotated[float, _option("The smallest share that an arm may get.")]
ObjectiveOption = Annotated[
    Objective, _option("The rate to maximise: fixed-confidence or static-budget.", "NAME")
]


@dataclass(frozen=True)
class Question:
    """--query and the options that complete it."""

    name: QueryName = QueryName.BEST_ARM
    k: int | None = None
    epsilon: float | None = None
    threshold: float | None = None
    control: str | None = None
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        parameters, given = self._parameters, self._given
        for option in given:
            if option not in parameters:
                raise ValueError(f"{_flag(option)} has no meaning for --query {self.name}")
        for option, parameter in parameters.items():
            if parameter.default is parameter.empty and option not in given:
                raise ValueError(f"--query {self.name} needs {_flag(option)}")

    def query(self, names: Sequence[str]) -> al.Query:
        """The query about arms with these names."""
        arguments = self._given
        if self.control is not None:
            if self.control not in names:
                arms = listing([quoted(name) for name in names])
                raise ValueError(f"--control {quoted(self.control)} is not among the arms {arms}")
            arguments["control"] = names.index(self.control)
        return QUERIES[self.name][0](**arguments)

    def control_name(self, names: Sequence[str]) -> str | None:
        """The control, if the query has one."""
        return (self.control or names[0]) if self.takes("control") else None

    def takes(self, option: str) -> bool:
        return option in self._parameters

    def describe(self, names: Sequence[str]) -> str:
        words = QUERIES[self.name][1].format(
            k=self.k,
            threshold=self.threshold,
            control=self.control_name(names),
            beyond="below" if self.lower_is_better else "above",
        )
        if self.epsilon:
            words += f", to within {self.epsilon:g}"
        if self.takes("lower_is_better"):
            words += f"; {'lower' if self.lower_is_better else 'higher'} is better"
        return words

    @property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(QUERIES[self.name][0]).parameters)

    @property
    def _given(self) -> dict[str, Any]:
        options = {**vars(self), "name": None, "lower_is_better": self.lower_is_better or None}
        return {option: value for option, value in options.items() if value is not None}


def parse_model(means: str, family: Family, sd: str | None) -> Arms:
    """The model that --means, --family and --sd describe. The default sd is 1."""
    values = parse_numbers(means, "--means")
    sds = parse_sd(sd, family, len(values))
    return family.model(values, 1.0 if sds is None else sds)


def parse_numbers(text: str, option: str) -> Floats:
    """Finite numbers separated by commas."""
    numbers = []
    for word in text.split(","):
        try:
            numbers.append(float(word))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise ValueError(f"{option} takes numbers and commas: {quoted(word)} is not a number")
    return np.array(numbers)


def parse_costs(text: str | None, arms: int) -> Floats | None:
    return None if text is None else _positive_for_each_arm(text, "--costs", arms)


def parse_sd(text: str | None, family: Family, arms: int) -> Floats | None:
    if text is None:
        return None
    if not family.has_sd:
        raise ValueError(f"--sd has no meaning for --family {family}")
    return _positive_for_each_arm(text, "--sd", arms)


def _positive_for_each_arm(text: str, option: str, arms: int) -> Floats:
    values = parse_numbers(text, option)
    if len(values) not in (1, arms):
        raise ValueError(f"{option} has {len(values)} numbers for {counted(arms, 'arm')}")
    if values.min() <= 0:
        raise ValueError(f"{option} must be positive, but it has {values.min():g}")
    return np.resize(values, arms)


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
