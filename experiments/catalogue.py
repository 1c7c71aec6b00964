"""Every experiment, with its claim. `flow-speed` is the module `flow_speed`."""

from typing import NamedTuple


class Group(NamedTuple):
    about: str
    claims: dict[str, str]


SCIENCE = {
    "errors": "The default stopping rule errs less often than δ, even at exact ties.",
}
BENCHMARKS = {
    "speed": "The solver beats root finding and cvxpy, and grows about linearly.",
    "sweep": "Random instances with near ties and extreme scales all get a certificate.",
    "flow-speed": "The sliding IDS flow is 20 times as fast as fixed-step Euler.",
    "simulator-speed": "A simulated sample costs at most 20 random draws, in constant memory.",
    "big-files": "allocate takes ten million rows, or ten thousand arms, in its stride.",
    "structured-speed": "Linear and Bradley–Terry solves beat cvxpy, within 1 GB.",
    "structured-sweep": "Random structured instances get a certificate, and their flows converge.",
    "structured-sampling": "kkt-ids keeps its error and nears Γ* on every structured model.",
    "icpe-speed": "Training is 20 times as fast as a plain loop.",
}
FROM_FILES = {
    "replay": "On real results, batches cost little more than fully sequential sampling.",
}
GROUPS = {
    "all": Group("the scientific claims, which hold on any machine", SCIENCE),
    "benchmarks": Group("speed, memory and reliability, for an idle Linux machine", BENCHMARKS),
    "from-files": Group("these need the data files that docs/planning.md names", FROM_FILES),
}
