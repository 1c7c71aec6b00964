"""The five arms and four queries on which the limits of `kkt-ids` are measured."""

from typing import Any, NamedTuple

import numpy as np

import allocation as al

MEANS = np.array([0.7, 0.6, 0.5, 0.4, 0.3])
MODELS = {"Bernoulli": al.Bernoulli(MEANS), "Gaussian": al.Gaussian(MEANS, 0.5)}
QUERIES = {
    "best arm": al.BestArm(),
    "ε-best arm": al.BestArm(0.05),
    "best k": al.BestK(2),
    "threshold": al.Threshold(0.54),
}


class FiveArms(NamedTuple):
    model: Any
    query: al.Query


CASES = {
    f"{family} {kind}": FiveArms(model, query)
    for family, model in MODELS.items()
    for kind, query in QUERIES.items()
}
