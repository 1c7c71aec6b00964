"""Divergences and right answers from their definitions, sharing no code with the package."""

import numpy as np
from scipy.special import rel_entr

import allocation as al


def divergence(model, points, objective="fixed-confidence"):
    """Each arm's divergence to the means in the last axis of `points`."""
    x, y = (points, model.means) if objective == "static-budget" else (model.means, points)
    match model:
        case al.GaussianUnknownSd() if objective != "static-budget":
            return np.log1p(((x - y) / model.sd) ** 2) / 2
        case al.Gaussian() | al.GaussianUnknownSd():
            return ((x - y) / model.sd) ** 2 / 2
        case al.Bernoulli():
            return rel_entr(x, y) + rel_entr(1 - x, 1 - y)
        case al.Poisson():
            return rel_entr(x, y) - x + y
        case al.Exponential():
            return x / y - 1 - np.log(x / y)


def margin(query, answer, points):
    """Positive where the answer is right for these means, and negative where it is wrong."""
    sign = -1 if getattr(query, "lower_is_better", False) else 1
    merit, inside = sign * points, np.isin(np.arange(points.shape[-1]), answer)
    side = np.where(inside, 1, -1)
    match query:
        case al.BestArm() | al.BestK():
            return merit[..., inside].min(-1) + query.epsilon - merit[..., ~inside].max(-1)
        case al.Subset():
            return merit[..., inside].max(-1) - merit[..., ~inside].max(-1)
        case al.AllGood():
            return (side * (merit + query.epsilon - merit.max(-1, keepdims=True))).min(-1)
        case al.Threshold():
            return (side * (merit - sign * query.threshold)).min(-1)
        case al.Closest():
            away = abs(points - query.threshold)
            return away[..., ~inside].min(-1) - away[..., answer]
        case al.AnyBelow():
            return (query.threshold - points.min(-1)) * (1 if answer else -1)
        case al.Ranking():
            return (-np.diff(merit[..., answer])).min(-1)
        case al.BeatsControl():
            lead = side * (merit - merit[..., [query.control]])
            return np.delete(lead, query.control, -1).min(-1)
