"""What it costs not to know a mean.

Mixing an arm's likelihood ratio over a prior gives a martingale M at its true mean θ, with

    log M = weight · d(sample mean, θ) − regret.

Neither the weight nor the regret depends on θ, so the least log M over a pitfall is its own C_x.
"""

from allocation.arms.observations import ArmObservations
from allocation.core.interface import Floats
from allocation.families.laws import mixture


def mixed(seen: ArmObservations) -> tuple[Floats, Floats]:
    """The weight and the regret of each arm of a one-parameter family."""
    return mixture(seen.fitted().law(), seen.counts, seen.sums)
