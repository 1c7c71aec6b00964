"""Dual-directed algorithms as flows on the simplex, with Lyapunov diagnostics.

>>> import allocation as al, dynamics
>>> dynamics.flow(al.Gaussian([1] + [0] * 9), al.BestArm(), kind="top-two").rest.verdict
'stalls 20% below Γ*'
"""

from dynamics.flows import Flow, Switch, flow
from dynamics.games import Game
from dynamics.integration import IntegrationError
from dynamics.lyapunov import Diagnosis
from dynamics.rest import Rest
from dynamics.search import Counterexample, counterexample

__all__ = [
    "Counterexample",
    "Diagnosis",
    "Flow",
    "Game",
    "IntegrationError",
    "Rest",
    "Switch",
    "counterexample",
    "flow",
]
