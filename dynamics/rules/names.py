"""The rules, by name."""

import re
from typing import Any, NamedTuple

import numpy as np

import allocation as al
from allocation.arms.observations import ArmObservations
from allocation.core.wording import listing
from allocation.solvers.problem import pose
from dynamics.rules import baselines, template, tracking
from dynamics.rules.arrivals import InContext
from dynamics.rules.custom import Bridge, Custom
from dynamics.rules.rule import Rule
from dynamics.rules.stopping import StoppingRule, make_stopping_rule
from dynamics.rules.tangent import PlainFrankWolfe, PlainOptimum, TangentTracker
from dynamics.rules.template import Drawn, Template
from dynamics.rules.tracker import CAUTION, MIXTURE_CAUTION, ArmTracker, make_tracker

TEMPLATE = re.compile(r"(ts-)?(kkt|ts|pps)-(ids|greedy|0?\.\d*[1-9]\d*)")
DETECTIONS = {"kkt": template.Kkt, "ts": template.Ts, "pps": template.Pps}
TRACKING = ("uniform", "oracle", "track-and-stop", "d-tracking", "c-tracking", "frank-wolfe")
ANY_MODEL = ("kkt-ids", "kkt-greedy", "pps-ids", "pps-greedy", *TRACKING)
ARMS_ONLY = {
    "thompson": al.Query,
    "ttts": al.Query,
    "t3c": al.Query,
    "eb-tci": al.Query,
    "lucb": al.Query,
    "murphy": al.AnyBelow,
    "apt": al.Threshold,
    "best-challenger": al.BestArm,
    "kl-racing": al.BestArm,
    "successive-rejects": al.BestArm,
    "sequential-halving": al.BestArm,
}
"""The other baselines, and the query that each is for."""


class Setting(NamedTuple):
    """What some rules need to know of their experiment."""

    query: Any
    delta: float | None
    threshold: str
    budget: int | None = None
    optimum: Any = None
    """The true p*, if it is known."""


def assemble(rule: Any, seen: al.Observations, setting: Setting) -> tuple[Rule, Any, StoppingRule]:
    """A rule, its tracker, which starts from these observations, and the stopping that stops it."""
    chooser, tracker = _rule_and_tracker(rule, seen, setting)
    return (
        chooser,
        tracker,
        make_stopping_rule(tracker, setting.query, setting.threshold, setting.delta),
    )


def _rule_and_tracker(rule: Any, seen: al.Observations, setting: Setting) -> tuple[Rule, Any]:
    if not isinstance(seen, ArmObservations):
        plain = TangentTracker(seen)
        if seen.arrivals is not None:
            return InContext(rule, seen.arrivals, setting.optimum), plain
        return _rule(rule, plain, seen, setting), plain
    proven = setting.delta is not None and setting.threshold == "mixture"
    tracker = make_tracker(seen, MIXTURE_CAUTION if proven else CAUTION)
    return _rule(rule, tracker, seen, setting), Bridge(tracker) if callable(rule) else tracker


def rule_name(rule: Any) -> str:
    return rule if isinstance(rule, str) else getattr(rule, "__name__", type(rule).__name__)


def _rule(name: Any, tracker: Any, seen: Any, setting: Setting) -> Rule:
    if callable(name):
        return Custom(name)
    parts = TEMPLATE.fullmatch(name) if isinstance(name, str) else None
    if not parts and name not in (*TRACKING, *ARMS_ONLY):
        raise ValueError(
            f"rule must be kkt, ts or pps with -ids, -greedy or a share such as -0.5; one of "
            f"{listing([*TRACKING, *ARMS_ONLY], 20)}; or a function, not {name!r}"
        )
    if not (name in ANY_MODEL or isinstance(tracker, ArmTracker)):
        raise ValueError(f"the rule {name} is for independent arms")
    if parts:
        drawn, detection, selects = parts.groups()
        return _template(tracker, bool(drawn), DETECTIONS[detection](), selects, explores=True)
    if name in TRACKING:
        return _tracking(name, tracker, seen, setting)
    if not isinstance(setting.query, ARMS_ONLY[name]):
        raise ValueError(f"the rule {name} is for {ARMS_ONLY[name].__name__}, not {setting.query}")
    return _baseline(name, tracker, seen, setting)


def _template(tracker: Any, drawn: bool, detection: Any, selects: str, explores: bool) -> Rule:
    kind = {"ids": template.IDS, "greedy": template.GREEDY}.get(selects, template.FIXED)
    beta = float(selects) if kind == template.FIXED else 0.0
    rule = Template(detection, kind, beta, explores, np.zeros(0))
    if not drawn:
        return rule
    shared = ("counts", "sums", "squares", "means")
    arrays = {
        field: part for field, part in tracker._asdict().items() if isinstance(part, np.ndarray)
    }
    own = {field: part.copy() for field, part in arrays.items() if field not in shared}
    standing = tracker.standing._make(each.copy() for each in tracker.standing)
    return Drawn(rule, tracker._replace(standing=standing, **own), rule.memory)


def _tracking(name: str, tracker: Any, seen: Any, setting: Setting) -> Rule:
    arms = len(tracker.counts)
    match name:
        case "uniform":
            return baselines.Uniform(np.zeros(0))
        case "oracle":
            if setting.optimum is None:
                raise ValueError("the rule oracle needs the true optimum, which is not known here")
            known = tracking.Known(setting.optimum)
            return tracking.Direct(known, False, np.zeros(arms), np.zeros(0))
        case "track-and-stop" | "d-tracking":
            return tracking.Direct(_optimum(tracker, seen), True, np.zeros(arms), np.zeros(0))
        case "c-tracking":
            return tracking.Cumulative(_optimum(tracker, seen), np.zeros(arms), np.zeros(arms))
        case "frank-wolfe":
            target = tracking.FrankWolfe() if isinstance(tracker, ArmTracker) else PlainFrankWolfe()
            return tracking.Cumulative(target, np.zeros(arms), np.zeros(arms))
    raise NotImplementedError(f"the rule {name} is listed, but not defined")


def _optimum(tracker: Any, seen: Any) -> Any:
    if not isinstance(tracker, ArmTracker):
        return PlainOptimum()
    if not pose(seen.fitted(), seen.query).reducible:
        return tracking.Optimum()
    rivals = len(tracker.counts) - 1
    return tracking.BestArmOptimum(np.ones(rivals + 1), np.zeros(rivals), np.zeros((3, rivals)))


def _baseline(name: str, tracker: ArmTracker, seen: ArmObservations, setting: Setting) -> Rule:
    arms, delta = len(tracker.counts), setting.delta or 0.05
    insists = setting.threshold == "heuristic"
    match name:
        case "ttts":
            return _template(tracker, True, template.Ts(), "0.5", explores=False)
        case "t3c":  # the tiny penalty only breaks ties
            return _template(tracker, True, template.Transport(1e-9), "0.5", explores=False)
        case "eb-tci":
            return _template(tracker, False, template.Transport(1.0), "0.5", explores=False)
        case "lucb":
            return baselines.Lucb(delta, insists, np.zeros((len(tracker.terms), 2)), np.zeros(1))
        case "best-challenger":
            target = baselines.BestChallenger(_optimum(tracker, seen))
            return tracking.Direct(target, True, np.zeros(arms), np.zeros(0))
        case "kl-racing":
            return baselines.Racing(delta, insists, np.zeros(arms))
        case "thompson" | "murphy" | "apt":
            return getattr(baselines, name.title())(np.zeros(0))
    if setting.budget is None:
        raise ValueError(f"the rule {name} is for a simulation with a fixed budget")
    return getattr(baselines, name.replace("-", "_"))(arms, setting.budget)
