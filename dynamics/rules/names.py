"""From a rule's name and some observations to the parts that the loop runs."""

from functools import singledispatch
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from allocation.arms.observations import ArmObservations
from allocation.core import validation
from allocation.core.interface import Ints, Model, Observations
from allocation.core.wording import listing
from dynamics.rules import (  # noqa: F401 - they register rules
    baselines,
    constrained,
    custom,
    rivals,
    template,
    tracking,
)
from dynamics.rules.bridge import Bridge
from dynamics.rules.refitting import Refitting
from dynamics.rules.registry import NAMED, TUNABLE, Entry
from dynamics.rules.registry import Setting as Setting
from dynamics.rules.rule import Rule
from dynamics.rules.splitting import BatchRule, batch_entry
from dynamics.rules.stopping import StoppingRule, make_stopping_rule
from dynamics.rules.watching import Watching

LABELS = {
    "uniform": "Uniform",
    "oracle": "Oracle",
    "track-and-stop": "Track-and-Stop",
    "d-tracking": "D-Tracking",
    "c-tracking": "C-Tracking",
    "best-challenger": "Best Challenger",
    "frank-wolfe": "FWS",
    "lucb": "KL-LUCB",
    "kl-racing": "KL-Racing",
    "thompson": "Thompson Sampling",
    "murphy": "Murphy Sampling",
    "apt": "APT",
    "successive-rejects": "Successive Rejects",
    "sequential-halving": "Sequential Halving",
}


class Driver(Protocol):
    """A tracker as Python works it. The interpreted loop takes one for its tracker."""

    offers: tuple[str, ...]
    """What a rule may need of it."""
    compiled: Any
    """The tracker for the compiled loop; or None, if the loop must run in the interpreter."""
    screens: bool
    """Whether `stops` is a quicker way to the proven test's verdict than `evidence` is."""

    @property
    def fitted(self) -> bool:
        """Whether the data so far give a model."""

    def build(self, entry: Entry, setting: Setting) -> Rule:
        """The rule, made for this tracker."""

    def environment(self, model: Model, truth: Any) -> tuple[Any, Ints]:
        """A true model for the loop, and the column in which each of its pitfalls is counted."""

    def refill(self, seen: Any) -> None:
        """Start again from a copy of these observations."""

    def ask(self, rule: Rule, pending: Ints, n: int, context: int | None, rng: Generator) -> Ints:
        """The next n actions, with those pending counted as sampled."""

    def lay(self) -> None:
        """Value the pitfalls."""

    def looks(self, stopping: StoppingRule) -> bool:
        """Value the pitfalls, and say whether the run may stop."""


@singledispatch
def drive(seen: Observations, setting: Setting) -> Driver:
    """The driver for some observations. A kind that has a tracker of its own registers it."""
    return Refitting(seen)


drive.register(ArmObservations, Bridge)


def assemble(rule: Any, seen: Observations, setting: Setting) -> tuple[Rule, Driver, StoppingRule]:
    """A rule, a driver that starts from these observations, and their stopping rule."""
    if constrained.is_constrained(rule):
        return constrained.assemble(rule, seen, setting)
    entry, name = look_up(rule, seen), rule_name(rule)
    watched = entry.watches and not isinstance(seen, ArmObservations)
    driver = Watching(seen) if watched else drive(seen, setting)
    setting = setting._replace(query=setting.query or seen.query)
    entry.check(name, driver.offers, setting.query)
    if setting.threshold == "own" and setting.delta is not None and not entry.stops:
        raise ValueError(
            f'threshold="own" needs a rule with a stop of its own, and {name} has none'
        )
    needs = (*entry.needs, *(want for want in entry.wants if want in driver.offers))
    setting = setting._replace(offers=driver.offers, fit=vars(driver)["fit"] if watched else None)
    chooser = driver.build(entry._replace(needs=needs), setting)
    stopping = make_stopping_rule(driver, setting.query, setting.threshold, setting.delta)
    return chooser, driver, stopping


def chosen(rule: Any, constraints: Any = None, min_share: Any = 0.0) -> Any:
    """The rule that a caller means. Under limits on the shares, the default is one that tracks."""
    if constraints is None and not np.any(min_share):
        return "kkt-ids" if rule is None else rule
    if rule not in (None, *constrained.PLAIN):
        raise ValueError(
            f"the rule {rule_name(rule)} doesn't keep to constraints or a min_share: leave it out, "
            f"or take {' or '.join(constrained.PLAIN)}"
        )
    return constrained.tracking(constraints=constraints, min_share=min_share)


def look_up(rule: Any, seen: Any = None) -> Entry:
    if isinstance(rule, BatchRule):
        return batch_entry(rule, seen)
    if constrained.is_constrained(rule):
        return constrained.ENTRY
    if callable(rule):
        return custom.entry(rule, rule_name(custom.unwrapped(rule)[0]))
    if isinstance(rule, str):
        name, bracket, rest = rule.partition("(")
        if name in TUNABLE:
            return TUNABLE[name].entry(**(_parameters(name, rest) if bracket else {}))
        if found := NAMED.get(rule) or template.entry(rule):
            return found
    raise ValueError(
        f"rule must be kkt, ts or pps with -ids, -greedy or a share such as -0.5; one of "
        f"{listing(every_name(), len(every_name()))}; or a function, not {rule!r}"
    )


def every_name() -> list[str]:
    """All the rules outside the template."""
    return sorted([*NAMED, *TUNABLE])


def rule_name(rule: Any) -> str:
    """A `partial` is named with the parameters that it sets."""
    if isinstance(rule, str):
        return rule
    function, parameters = custom.unwrapped(rule)
    shown = [f"{name}={getattr(value, '__name__', value)}" for name, value in parameters.items()]
    name = getattr(function, "__name__", type(function).__name__)
    return f"{name}({', '.join(shown)})" if shown else name


def rule_label(rule: Any) -> str:
    """Its name in the literature, or the label that its author gave it."""
    name, bracket, rest = rule_name(rule).partition("(")
    if options := custom.options_of(rule):
        name = options.label or name
    elif isinstance(rule, str) and name in TUNABLE:
        name = TUNABLE[name].label
    elif isinstance(rule, str):
        name = name.upper() if template.NAME.fullmatch(name) else LABELS.get(name, name)
    return name + bracket + rest


def _parameters(name: str, text: str) -> dict[str, float]:
    """From what follows the bracket in a name such as ttei(beta=0.3)."""
    ranges = TUNABLE[name].ranges
    try:
        pairs = [part.split("=") for part in text.removesuffix(")").split(",")]
        given = {key.strip(): float(value) for key, value in pairs}
    except ValueError:
        given = {}
    if not (given and text.endswith(")") and given.keys() <= ranges.keys()):
        form = ", ".join(f"{key}=NUMBER" for key in ranges) or "no parameters"
        raise ValueError(f"the rule {name} takes {form}, not ({text}")
    return {key: validation.number(f"{key} of {name}", given[key], ranges[key]) for key in given}
