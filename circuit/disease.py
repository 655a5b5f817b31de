"""Parkinson's disease and its treatments, as interventions on the physiological circuit."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from pwrl._fields import number
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.parts import Parameter, Population
from pwrl.circuit.interventions import Intervention, pulses, some_trials
from pwrl.errors import InputError

_HEALTHY_STN = 20.0  # Hz


@dataclass(frozen=True)
class _Clinical(Intervention):
    def _apply(self, d: Description, name: str) -> Description:
        if not {"surviving", "supplement"} <= d.named.keys():
            raise InputError(
                f"{type(self).__name__} needs tonic dopamine and rates in Hz. Use "
                "pwrl.PhysiologicalCircuit()."
            )
        return super()._apply(d, name)


@dataclass(frozen=True)
class Depletion(_Clinical):
    """Lose the share `loss` of the dopamine terminals, and so of tonic and phasic release."""

    loss: float = number(0.8, 0, 1)
    _: KW_ONLY
    trials: Sequence[int] | None = some_trials()

    def _change(self, d: Description, name: str) -> Description:
        left = f"({d.named['surviving'].expression}) * (1 - {name}_on * {name})"
        return d.add(Parameter(name, self.loss)).change("surviving", expression=left)


@dataclass(frozen=True)
class Levodopa(_Clinical):
    """Add steady dopamine; a `dose` of 1 is the healthy tonic level."""

    dose: float = number(0.8, 0, 3)
    _: KW_ONLY
    trials: Sequence[int] | None = some_trials()

    def _change(self, d: Description, name: str) -> Description:
        level = f"{d.named['supplement'].expression} + {name}_on * {name}"
        return d.add(Parameter(name, self.dose)).change("supplement", expression=level)


@dataclass(frozen=True)
class DeepBrainStimulation(_Clinical):
    """Replace the share `capture` of the STN's output by a train of pulses at `rate` Hz.

    The pulses of `width` ms are together worth that share of the healthy resting rate.
    """

    capture: float = number(0.5, 0, 1)
    _: KW_ONLY
    rate: float = number(130.0, high=1000, above=0)
    width: float = number(0.1, high=1, above=0)
    trials: Sequence[int] | None = some_trials()

    def _change(self, d: Description, name: str) -> Description:
        d, train = pulses(d.add(Parameter(name, self.capture)), name, self.rate, self.width, "time")
        evoked = f"{_HEALTHY_STN} * {name}_period / {name}_width * {train}"
        for stn in {"stn", "action_stn"} & d.all(Population).keys():
            own, share = d.named[stn].transfer, f"{name}_on * {name}"
            d = d.change(stn, transfer=f"({own}) * (1 - {share}) + {share} * {evoked}")
        return d
