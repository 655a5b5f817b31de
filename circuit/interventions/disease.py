"""Parkinson's disease and its treatments, as interventions on the physiological circuit."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pwrl._fields import about, number
from pwrl.circuit.description.parts import Parameter, Part
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.interventions.stimulation import pulses
from pwrl.errors import InputError

_USUAL_WIDTH = 0.1  # ms
# The spikes that a pulse of that width sends along each captured fibre. Most fail at the synapse.
_EVOKED = {"stn": 0.04, "prototypic": 0.22}


def _require_tonic_dopamine(intervention: Intervention, parts: Mapping[str, Any]) -> None:
    if not {"surviving", "supplement"} <= parts.keys():
        raise InputError(
            f"{type(intervention).__name__} works on the parts of pwrl.PhysiologicalCircuit(). Use "
            "that, or in another circuit use Scale or Stimulate."
        )


def _extended(parts: Mapping[str, Any], latch: str, name: str, term: str) -> Part:
    """A latch with one more term, which is taken as often as the intervention can change."""
    part = parts[latch]
    every = part.every or parts[f"{name}_on"].every
    return replace(part, expression=f"({part.expression}) {term}", every=every)


@dataclass(frozen=True)
class Depletion(Intervention):
    """Parkinson's disease: a loss of dopamine terminals, and so of tonic and phasic release."""

    loss: float = about(number(0.8, 0, 1), "the share of the dopamine terminals that are lost")

    def change(self, parts: Mapping[str, Any], name: str) -> Iterator[Part]:
        _require_tonic_dopamine(self, parts)
        yield Parameter(name, self.loss, note="the share of dopamine terminals that are lost")
        yield _extended(parts, "surviving", name, f"* (1 - {name}_on * {name})")


@dataclass(frozen=True)
class Levodopa(Intervention):
    """Medication, which adds steady dopamine."""

    dose: float = about(
        number(0.8, 0, 3), "the steady dopamine that is added, where 1 is the healthy tonic level"
    )

    def change(self, parts: Mapping[str, Any], name: str) -> Iterator[Part]:
        _require_tonic_dopamine(self, parts)
        yield Parameter(name, self.dose, note="the dose, where 1 is the healthy tonic level")
        yield _extended(parts, "supplement", name, f"+ {name}_on * {name}")


@dataclass(frozen=True)
class DeepBrainStimulation(Intervention):
    """Deep brain stimulation (DBS) of the subthalamic nucleus (STN).

    Each pulse sends spikes along the STN's axons, and backward along those that reach it from the
    external globus pallidus (GPe). The GPe then inhibits the STN and the output nuclei.
    """

    capture: float = about(
        number(0.9, 0, 1),
        "the share of the fibres that the pulses reach, which grows with their current",
    )
    _: KW_ONLY
    rate: float = about(number(130.0, 0, 1000), "the frequency of the pulses", "Hz")
    width: float = about(
        number(_USUAL_WIDTH, high=1, above=0),
        "the length of a pulse, to which its effect is in proportion",
        "ms",
    )

    def change(self, parts: Mapping[str, Any], name: str) -> Iterator[Part]:
        _require_tonic_dopamine(self, parts)
        yield Parameter(name, self.capture if self.rate else 0, note="the share of fibres reached")
        yield from pulses(name, self.rate or 1, self.width, "time")
        in_hz = f"{name}_on * {name} * {name}_pulses * {1000 / _USUAL_WIDTH}"
        for nucleus, spikes in _EVOKED.items():
            yield Parameter(f"{name}_{nucleus}", spikes, note="the spikes that each pulse evokes")
            for cells in parts.values():
                if nucleus in getattr(cells, "part_of", ()):
                    yield replace(
                        cells, transfer=f"rectify({cells.transfer}) + {name}_{nucleus} * {in_hz}"
                    )
