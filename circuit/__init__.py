"""The parts from which circuits are made. Importing this package does not import Brian2."""

from pwrl._help import explain as _explain
from pwrl.circuit.description.parts import (
    Check,
    Define,
    Input,
    Latch,
    Parameter,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
    excites,
    inhibits,
)
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.base import CustomCircuit
from pwrl.circuit.models.surprise import add_reward_model

__all__ = [
    "Check",
    "CustomCircuit",
    "Define",
    "Input",
    "Intervention",
    "Latch",
    "Parameter",
    "Phase",
    "Plasticity",
    "Population",
    "Projection",
    "Readout",
    "Trace",
    "add_reward_model",
    "excites",
    "inhibits",
]

_explain(globals())
