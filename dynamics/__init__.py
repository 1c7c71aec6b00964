"""Dual-directed algorithms as flows on the simplex, with Lyapunov diagnostics.

>>> import allocation as al, dynamics
>>> dynamics.flow(al.Gaussian([1] + [0] * 9), al.BestArm(), kind="top-two").rest.verdict
'stalls 20% below Γ*'
"""

from dynamics.experiment import Experiment
from dynamics.flows import Flow, Switch, flow
from dynamics.games import Game
from dynamics.integration import IntegrationError
from dynamics.lyapunov import Diagnosis
from dynamics.posterior import log_posterior_error
from dynamics.rest import Rest
from dynamics.sampling.custom import State
from dynamics.search import Counterexample, counterexample
from dynamics.simulation import Simulation
from dynamics.simulator import simulate
from dynamics.sweeps import Sweep, sweep

__all__ = [
    "Counterexample",
    "Diagnosis",
    "Experiment",
    "Flow",
    "Game",
    "IntegrationError",
    "Rest",
    "Simulation",
    "State",
    "Sweep",
    "Switch",
    "counterexample",
    "flow",
    "log_posterior_error",
    "simulate",
    "sweep",
]
