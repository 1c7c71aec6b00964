"""The cases in structured.json, which a separate solver computed."""

import json
from pathlib import Path

import allocation as al

CASES = json.loads((Path(__file__).parents[2] / "structured.json").read_text())

BUILDERS = {
    "linear": lambda c: al.Linear(c["arms"], c["theta"]),
    "feedback": lambda c: al.FeedbackGraph(al.Gaussian(c["means"]), c["graph"]),
    "hypotheses": lambda c: al.Hypotheses(al.Bernoulli(c["table"]), c["truth"]),
    "magic": lambda c: al.MagicArm(c["means"], c["codes"], c["magic_sd"]),
    "condorcet": lambda c: al.Condorcet(c["wins"]),
    "bradley-terry": lambda c: al.BradleyTerry(c["scores"]),
    "guardrail": lambda c: al.Guardrail(
        al.Gaussian(c["means"]), al.Gaussian(c["risks"]), c["limit"]
    ),
    "contextual": lambda c: al.Contextual(al.Gaussian(c["means"]), c["frequencies"]),
    "queues": lambda c: al.Queues(c["arrival"], c["service"]),
    "bounded": lambda c: al.Bounded(c["support"], c["probabilities"]),
}


def model_of(case):
    return BUILDERS[case["model"]](case)
