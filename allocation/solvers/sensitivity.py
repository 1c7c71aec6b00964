"""`sensitivity`: how the best rate moves with the means."""

from typing import Any

from numpy.typing import ArrayLike

from allocation.arms.models import Arms
from allocation.core.interface import Floats, Objective
from allocation.families.jets import jets
from allocation.solvers.problem import pose


def sensitivity(
    model: Arms,
    query: Any = None,
    *,
    costs: ArrayLike | None = None,
    objective: Objective = "fixed-confidence",
    min_share: float = 0.0,
) -> Floats:
    """∂Γ*/∂θ_i for independent arms, with the options of `solve`.

    By the envelope theorem it is Σ_x μ_x p_i ∂_θ d(θ_i, ϑ^x_i) / c·p. Where Γ* has a kink, it is
    that of one optimal pair (p, μ).
    """
    problem = pose(model, query, costs, objective, min_share, tol=1e-10)
    if not isinstance(problem.model, Arms):
        raise ValueError("sensitivity is for independent arms and the built-in queries")
    problem.refuse_batch("sensitivity")
    best = problem.certify()[1]
    if not len(best.mu):
        raise ValueError(
            "the rate has no derivative: it is infinite, as no other answer is possible"
        )
    pitfalls: Any = best.shortlist
    points = pitfalls.alternatives(best.p)

    # The slope in a divergence's first mean is that of the reversed one in its second.
    slopes = jets(model.exchanged(objective), points, model.means)[1]
    slopes[(points == model.means) | (best.mu[:, None] == 0)] = 0.0
    return best.mu @ slopes * best.p / (problem.costs @ best.p)
