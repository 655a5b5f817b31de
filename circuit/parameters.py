"""The circuit's own parameters, and what a task and a learner ask of it."""

from dataclasses import dataclass

import numpy as np

from pwrl._fields import Checked, field_names, flag, number, one_of
from pwrl.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Circuit(Checked):
    """Parameters of the network. Times are in ms; docs/model.md explains each one."""

    tau_sensory: float = number(5.0, above=0)
    tau_cortex: float = number(10.0, above=0)
    tau_striatum: float = number(5.0, above=0)
    tau_stn: float = number(6.0, above=0)
    tau_gp: float = number(14.0, above=0)
    tau_output: float = number(5.0, above=0)
    tau_thalamus: float = number(5.0, above=0)
    tau_likelihood: float = number(5.0, above=0)
    tau_dopamine: float = number(5.0, above=0)
    dt: float = number(0.5, 0.001)

    stimulus: float = number(200.0, high=60_000, above=0)
    hold: float = number(200.0, high=60_000, above=0)
    reward: float = number(200.0, high=60_000, above=0)
    settle: float = number(500.0, 0, 60_000)
    plasticity: float = number(100.0, high=60_000, above=0)

    c1: float = number(45.0, 15, 500)
    c2: float = number(60.0, 25)
    stn_rest: float = number(3.0, above=0)
    output_tonic: float = number(10.0, 0)

    tolerance: float = number(1e-3, above=0)
    check_range: bool = flag(True)
    layout: str = one_of("fused", ("fused", "anatomical"))
    target: str = one_of("auto", ("auto", "numpy"))

    def __post_init__(self) -> None:
        super().__post_init__()
        time_constants = [name for name in field_names(type(self)) if name.startswith("tau_")]
        shortest = min(getattr(self, name) for name in time_constants)
        if self.dt > shortest:
            raise InputError(
                f"Circuit.dt ({self.dt:g} ms) exceeds the shortest time constant ({shortest:g} "
                "ms), so Euler steps would make rates negative. Use a smaller dt."
            )
        if self.c2 < self.c1 + 10:
            raise InputError(
                f"Circuit.c2 must be at least c1 + 10 = {self.c1 + 10:g}, so that a reward can "
                f"overturn any prior that the cortex can hold; it is {self.c2:g}."
            )
        for phase in ("stimulus", "hold", "reward", "settle", "plasticity"):
            self.steps(getattr(self, phase), f"Circuit.{phase}")

    def steps(self, duration: float, label: str) -> int:
        """Convert a duration in ms to a whole number of time steps, or refuse it."""
        steps = round(duration / self.dt)
        if not np.isclose(steps * self.dt, duration, rtol=1e-9, atol=0):
            raise InputError(
                f"{label} ({duration:g} ms) must be a multiple of the time step ({self.dt:g} ms)."
            )
        return steps


@dataclass(frozen=True)
class Plasticity:
    """How the corticostriatal weights start and change."""

    rule: str
    reward_model: str
    alpha: float
    alpha_unrewarded: float
    q0: np.ndarray  # (state, action)
    v0: float
    variance_floor: float
    degrees: float
    tied: bool


@dataclass(frozen=True)
class Evidence:
    """A stimulus that arrives as one log likelihood per state every `interval` ms."""

    n_samples: int
    interval: float
    threshold: float | None


@dataclass(frozen=True)
class World:
    """A gridworld as tables over cells, which the circuit runs in its own generated code."""

    successor: np.ndarray  # (cell, action)
    terminal: np.ndarray
    reward_mean: np.ndarray
    reward_sd: np.ndarray
    neighbours: np.ndarray  # (cell, 4): what a wrong cue can name, padded at the end
    n_neighbours: np.ndarray
    cue_likelihood: np.ndarray  # (cue, cell)
    start: int
    rho: float
    slip: float
    gamma: float
    max_moves: int
    filters: bool
