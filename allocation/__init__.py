"""Where should the next samples go? The best rate Γ* and allocation p*, with a proof.

>>> import allocation as al
>>> al.solve(al.Bernoulli([0.5, 0.45, 0.43, 0.4]), al.BestArm()).p.round(3)
array([0.417, 0.39 , 0.136, 0.057])
"""

from allocation.checking import Check, check
from allocation.errors import ConvergenceError, TieError
from allocation.evaluations import DenseEvaluation
from allocation.interface import Evaluation, Evidence, Model, Observations, Pitfalls
from allocation.models import Bernoulli, Exponential, Gaussian, GaussianUnknownSd, Poisson
from allocation.queries import (
    AllGood,
    AnyBelow,
    BeatsControl,
    BestArm,
    BestK,
    Closest,
    Query,
    Ranking,
    Subset,
    Threshold,
)
from allocation.solution import Solution
from allocation.solving import pitfalls, solve
from allocation.stopping.verdicts import evidence, intervals

__all__ = [
    "AllGood",
    "AnyBelow",
    "BeatsControl",
    "Bernoulli",
    "BestArm",
    "BestK",
    "Check",
    "Closest",
    "ConvergenceError",
    "DenseEvaluation",
    "Evaluation",
    "Evidence",
    "Exponential",
    "Gaussian",
    "GaussianUnknownSd",
    "Model",
    "Observations",
    "Pitfalls",
    "Poisson",
    "Query",
    "Ranking",
    "Solution",
    "Subset",
    "Threshold",
    "TieError",
    "check",
    "evidence",
    "intervals",
    "pitfalls",
    "solve",
]
