"""Parkinson's disease and its treatments, as interventions on the physiological circuit."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pwrl._fields import about, number
from pwrl.circuit.description.parts import Parameter, Part
from pwrl.circuit.interventions import Intervention, pulses
from pwrl.errors import InputError

_HEALTHY_STN = 20.0  # Hz


def _require_tonic_dopamine(intervention: Intervention, parts: Mapping[str, Any]) -> None:
    if not {"surviving", "supplement"} <= parts.keys():
        raise InputError(
            f"{type(intervention).__name__} works on the parts of pwrl.PhysiologicalCircuit(). Use "
            "that, or in another circuit use Scale or Stimulate."
        )


@dataclass(frozen=True)
class Depletion(Intervention):
    """Parkinson's disease: a loss of dopamine terminals, and so of tonic and phasic release."""

    loss: float = about(number(0.8, 0, 1), "the share of the dopamine terminals that are lost")

    def change(self, parts: Mapping[str, Any], name: str) -> Iterator[Part]:
        _require_tonic_dopamine(self, parts)
        surviving = parts["surviving"]
        yield Parameter(name, self.loss, note="the share of dopamine terminals that are lost")
        yield replace(surviving, expression=f"({surviving.expression}) * (1 - {name}_on * {name})")


@dataclass(frozen=True)
class Levodopa(Intervention):
    """Medication, which adds steady dopamine."""

    dose: float = about(
        number(0.8, 0, 3), "the steady dopamine that is added, where 1 is the healthy tonic level"
    )

    def change(self, parts: Mapping[str, Any], name: str) -> Iterator[Part]:
        _require_tonic_dopamine(self, parts)
        supplement = parts["supplement"]
        yield Parameter(name, self.dose, note="the dose, where 1 is the healthy tonic level")
        yield replace(supplement, expression=f"({supplement.expression}) + {name}_on * {name}")


@dataclass(frozen=True)
class DeepBrainStimulation(Intervention):
    """Deep brain stimulation (DBS) of the subthalamic nucleus (STN).

    The cells that it captures fire only with its pulses, and on average at their healthy resting
    rate.
    """

    capture: float = about(
        number(0.9, 0, 1),
        "the share of the subthalamic cells that fire with the pulses and no longer follow "
        "their input",
    )
    _: KW_ONLY
    rate: float = about(number(130.0, high=1000, above=0), "the frequency of the pulses", "Hz")
    width: float = about(number(0.1, high=1, above=0), "the length of a pulse", "ms")

    def change(self, parts: Mapping[str, Any], name: str) -> Iterator[Part]:
        _require_tonic_dopamine(self, parts)
        yield Parameter(name, self.capture, note="the share of the STN that is captured")
        yield from pulses(name, self.rate, self.width, "time")
        evoked = f"{_HEALTHY_STN} * {name}_period / {name}_width * {name}_pulses"
        share = f"{name}_on * {name}"
        for stn in (parts[x] for x in ("stn", "action_stn") if x in parts):
            yield replace(stn, transfer=f"({stn.transfer}) * (1 - {share}) + {share} * {evoked}")
