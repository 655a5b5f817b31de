"""Posterior weighted reinforcement learning in a Brian2 model of the basal ganglia."""

from pwrl._help import explain as _explain
from pwrl.circuit.interventions.changes import Delay, Dopamine, Scale
from pwrl.circuit.interventions.disease import DeepBrainStimulation, Depletion, Levodopa
from pwrl.circuit.interventions.stimulation import Noise, Stimulate
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, OperatingRangeError, PwrlError
from pwrl.experiments.measures.analyses import analyse
from pwrl.experiments.measures.clock import bids_events, on_clock
from pwrl.experiments.measures.finding import Finding
from pwrl.experiments.measures.methods import equations
from pwrl.experiments.measures.regret import regret
from pwrl.experiments.running.network import brian2_script, build_network, describe
from pwrl.experiments.running.results import load, save
from pwrl.experiments.running.simulation import simulate
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tasks.bandits import Bandit, RandomDots, Switching
from pwrl.experiments.tasks.environments import register_environments as _register_environments
from pwrl.experiments.tasks.free_run import FreeRun
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.experiments.tasks.schedule import Schedule
from pwrl.experiments.tasks.stop_signal import StopSignal
from pwrl.experiments.tasks.task import Task
from pwrl.experiments.tasks.world import World
from pwrl.experiments.workflows.calibrate import calibrate, calibrated
from pwrl.experiments.workflows.compare import compare
from pwrl.experiments.workflows.fit import fit
from pwrl.experiments.workflows.replay import replay
from pwrl.experiments.workflows.score import score
from pwrl.experiments.workflows.stability import stability
from pwrl.experiments.workflows.sweep import sweep
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import BayesUCB, EpsilonGreedy, MyopicVPI, QSampling, Softmax

__all__ = [
    "Bandit",
    "BayesUCB",
    "Circuit",
    "Columns",
    "DeepBrainStimulation",
    "Delay",
    "Depletion",
    "Dopamine",
    "EpsilonGreedy",
    "Finding",
    "FreeRun",
    "Gridworld",
    "InputError",
    "Learner",
    "Levodopa",
    "MyopicVPI",
    "Noise",
    "OperatingRangeError",
    "PhysiologicalCircuit",
    "PwrlError",
    "QSampling",
    "RandomDots",
    "Recording",
    "Scale",
    "Schedule",
    "Softmax",
    "Stimulate",
    "StopSignal",
    "Switching",
    "Task",
    "World",
    "analyse",
    "bids_events",
    "brian2_script",
    "build_network",
    "calibrate",
    "calibrated",
    "compare",
    "describe",
    "equations",
    "fit",
    "load",
    "on_clock",
    "regret",
    "replay",
    "save",
    "score",
    "simulate",
    "stability",
    "sweep",
]

_register_environments()
_explain(globals())
