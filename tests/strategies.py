"""Small, well-scaled problems for property tests."""

import numpy as np
from hypothesis import strategies as st

import allocation as al

MODELS = [al.Gaussian, al.GaussianUnknownSd, al.Bernoulli, al.Poisson, al.Exponential]
QUERIES = [
    al.BestArm,
    al.BestK,
    al.Subset,
    al.AllGood,
    al.Threshold,
    al.Closest,
    al.AnyBelow,
    al.Ranking,
    al.BeatsControl,
]
objectives = st.sampled_from(["fixed-confidence", "static-budget"])


@st.composite
def problems(draw, family, kind, arms=(2, 6)):
    """A model, a query and shares. The numbers sit on lattices that never tie."""
    ticks = draw(st.lists(st.integers(1, 39), min_size=arms[0], max_size=arms[1], unique=True))
    means, count = np.array(ticks) / 40, len(ticks)

    def each_arm(low, high):
        return np.array(draw(st.lists(st.floats(low, high), min_size=count, max_size=count)))

    noisy = family in (al.Gaussian, al.GaussianUnknownSd)
    model = family(means, each_arm(0.03, 1)) if noisy else family(means)
    epsilon, threshold = (
        (draw(st.integers(0, 12)) + 0.3) / 40,
        (draw(st.integers(1, 38)) + 0.3) / 40,
    )
    k, maybe = draw(st.integers(1, count - 1)), draw(st.sampled_from([0, epsilon]))
    arguments = {
        al.BestArm: [maybe],
        al.BestK: [k, maybe],
        al.Subset: [k],
        al.AllGood: [epsilon],
        al.Ranking: [],
        al.BeatsControl: [k],
    }.get(kind, [threshold])
    order = {} if kind in (al.Closest, al.AnyBelow) else {"lower_is_better": draw(st.booleans())}
    shares = each_arm(0.01, 1)
    return model, kind(*arguments, **order), shares / shares.sum()
