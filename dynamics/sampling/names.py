"""The rules, by name."""

import re
from typing import Any, NamedTuple

import numpy as np

import allocation as al
from allocation.problem import pose
from allocation.stopping.observations import ArmObservations
from allocation.wording import listing
from dynamics.sampling import baselines, template, tracking
from dynamics.sampling.arrivals import InContext
from dynamics.sampling.board import CAUTION, MIXTURE_CAUTION, Board, make_board
from dynamics.sampling.custom import Bridge, Custom
from dynamics.sampling.rule import Rule
from dynamics.sampling.structured import PlainBoard, PlainFrankWolfe, PlainOptimum
from dynamics.sampling.template import Drawn, Template
from dynamics.sampling.watch import Watch, make_watch

TEMPLATE = re.compile(r"(ts-)?(kkt|ts|pps)-(ids|greedy|0?\.\d*[1-9]\d*)")
DETECTIONS = {"kkt": template.Kkt, "ts": template.Ts, "pps": template.Pps}
TRACKERS = ("uniform", "oracle", "track-and-stop", "d-tracking", "c-tracking", "frank-wolfe")
ANY_MODEL = ("kkt-ids", "kkt-greedy", "pps-ids", "pps-greedy", *TRACKERS)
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


def assemble(rule: Any, seen: al.Observations, setting: Setting) -> tuple[Rule, Any, Watch]:
    """A rule, its board, which starts from these observations, and the watch that stops it."""
    chooser, board = _rule_and_board(rule, seen, setting)
    return chooser, board, make_watch(board, setting.query, setting.threshold, setting.delta)


def _rule_and_board(rule: Any, seen: al.Observations, setting: Setting) -> tuple[Rule, Any]:
    if not isinstance(seen, ArmObservations):
        plain = PlainBoard(seen)
        if seen.arrivals is not None:
            return InContext(rule, seen.arrivals, setting.optimum), plain
        return _rule(rule, plain, seen, setting), plain
    proven = setting.delta is not None and setting.threshold == "mixture"
    board = make_board(seen, MIXTURE_CAUTION if proven else CAUTION)
    return _rule(rule, board, seen, setting), Bridge(board) if callable(rule) else board


def rule_name(rule: Any) -> str:
    return rule if isinstance(rule, str) else getattr(rule, "__name__", type(rule).__name__)


def _rule(name: Any, board: Any, seen: Any, setting: Setting) -> Rule:
    if callable(name):
        return Custom(name)
    parts = TEMPLATE.fullmatch(name) if isinstance(name, str) else None
    if not parts and name not in (*TRACKERS, *ARMS_ONLY):
        raise ValueError(
            f"rule must be kkt, ts or pps with -ids, -greedy or a share such as -0.5; one of "
            f"{listing([*TRACKERS, *ARMS_ONLY], 20)}; or a function, not {name!r}"
        )
    if not (name in ANY_MODEL or isinstance(board, Board)):
        raise ValueError(f"the rule {name} is for independent arms")
    if parts:
        drawn, detection, selects = parts.groups()
        return _template(board, bool(drawn), DETECTIONS[detection](), selects, explores=True)
    if name in TRACKERS:
        return _tracker(name, board, seen, setting)
    if not isinstance(setting.query, ARMS_ONLY[name]):
        raise ValueError(f"the rule {name} is for {ARMS_ONLY[name].__name__}, not {setting.query}")
    return _baseline(name, board, seen, setting)


def _template(board: Any, drawn: bool, detection: Any, selects: str, explores: bool) -> Rule:
    kind = {"ids": template.IDS, "greedy": template.GREEDY}.get(selects, template.FIXED)
    beta = float(selects) if kind == template.FIXED else 0.0
    rule = Template(detection, kind, beta, explores, np.zeros(0))
    if not drawn:
        return rule
    shared = ("counts", "sums", "squares", "means")
    arrays = {
        field: part for field, part in board._asdict().items() if isinstance(part, np.ndarray)
    }
    own = {field: part.copy() for field, part in arrays.items() if field not in shared}
    standing = board.standing._make(each.copy() for each in board.standing)
    return Drawn(rule, board._replace(standing=standing, **own), rule.memory)


def _tracker(name: str, board: Any, seen: Any, setting: Setting) -> Rule:
    arms = len(board.counts)
    match name:
        case "uniform":
            return baselines.Uniform(np.zeros(0))
        case "oracle":
            if setting.optimum is None:
                raise ValueError("the rule oracle needs the true optimum, which is not known here")
            known = tracking.Known(setting.optimum)
            return tracking.Direct(known, False, np.zeros(arms), np.zeros(0))
        case "track-and-stop" | "d-tracking":
            return tracking.Direct(_optimum(board, seen), True, np.zeros(arms), np.zeros(0))
        case "c-tracking":
            return tracking.Cumulative(_optimum(board, seen), np.zeros(arms), np.zeros(arms))
        case "frank-wolfe":
            target = tracking.FrankWolfe() if isinstance(board, Board) else PlainFrankWolfe()
            return tracking.Cumulative(target, np.zeros(arms), np.zeros(arms))
    raise NotImplementedError(f"the rule {name} is listed, but not defined")


def _optimum(board: Any, seen: Any) -> Any:
    if not isinstance(board, Board):
        return PlainOptimum()
    if not pose(seen.fitted(), seen.query).reducible:
        return tracking.Optimum()
    rivals = len(board.counts) - 1
    return tracking.BestArmOptimum(np.ones(rivals + 1), np.zeros(rivals), np.zeros((3, rivals)))


def _baseline(name: str, board: Board, seen: ArmObservations, setting: Setting) -> Rule:
    arms, delta = len(board.counts), setting.delta or 0.05
    insists = setting.threshold == "heuristic"
    match name:
        case "ttts":
            return _template(board, True, template.Ts(), "0.5", explores=False)
        case "t3c":  # the tiny penalty only breaks ties
            return _template(board, True, template.Transport(1e-9), "0.5", explores=False)
        case "eb-tci":
            return _template(board, False, template.Transport(1.0), "0.5", explores=False)
        case "lucb":
            return baselines.Lucb(delta, insists, np.zeros((2 * arms, 2)), np.zeros(1))
        case "best-challenger":
            target = baselines.BestChallenger(_optimum(board, seen))
            return tracking.Direct(target, True, np.zeros(arms), np.zeros(0))
        case "kl-racing":
            return baselines.Racing(delta, insists, np.zeros(arms))
        case "thompson" | "murphy" | "apt":
            return getattr(baselines, name.title())(np.zeros(0))
    if setting.budget is None:
        raise ValueError(f"the rule {name} is for a simulation with a fixed budget")
    return getattr(baselines, name.replace("-", "_"))(arms, setting.budget)
