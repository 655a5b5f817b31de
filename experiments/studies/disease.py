"""Parkinson's disease, stimulation and levodopa in the physiological circuit, beside data."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import least_squares

from pwrl.circuit.disease import DeepBrainStimulation, Depletion, Levodopa
from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.circuit.recording import Recording
from pwrl.experiments.running.conditions import mean_with_margin
from pwrl.experiments.running.rates import spectrum
from pwrl.experiments.running.simulation import simulate
from pwrl.experiments.studies.bench import QUIET, Bench
from pwrl.experiments.tasks.bandits import Bandit
from pwrl.experiments.tasks.schedule import Schedule
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Softmax

_SUBJECTS = 32
# Each is a depletion, a dose of levodopa, and the share of the STN that stimulation captures.
_CONDITIONS = {
    "healthy": (0, 0, 0),
    "depleted": (0.8, 0, 0),
    "levodopa": (0.8, 0.8, 0),
    "stimulated": (0.8, 0, 0.5),
}
_MONKEY = {"stn": 25.8, "gp": 44.8}  # Hz, parkinsonian, with a rhythm at 15 Hz
# Cavanagh et al. (2011), 14 patients: mean times in ms and accuracies, off and on stimulation.
_PAIRS = {"win/win": (0.8, 0.7), "lose/lose": (0.3, 0.2), "win/lose": (0.75, 0.25)}
_PATIENTS = {
    "time": [[1418, 1590, 1377], [1341, 1468, 1325]],
    "accuracy": [[0.580, 0.611, 0.789], [0.563, 0.604, 0.756]],
}
_SYMBOLS = (0.8, 0.2, 0.7, 0.3, 0.6, 0.4)  # A to F of the probabilistic selection task


def _run(
    task: Any, learner: Learner, state: tuple[float, ...], seed: int, **options: Any
) -> xr.Dataset:
    changes = [Depletion(state[0]), Levodopa(state[1]), DeepBrainStimulation(state[2])]
    options = {"circuit": PhysiologicalCircuit(), "policy": Softmax(4)} | QUIET | options
    return simulate(task, learner, interventions=changes, subjects=_SUBJECTS, seed=seed, **options)


def _known_pairs(trials: int) -> tuple[Schedule, Learner]:
    """Each pair of symbols is a certain state, whose values are known and get no feedback."""
    values, pair = list(_PAIRS.values()), np.arange(trials) % len(_PAIRS)
    task = Schedule(
        means=[values] * trials,
        prior=np.eye(len(_PAIRS))[pair],
        feedback=[False] * trials,
        labels=np.array(list(_PAIRS))[pair].tolist(),
        reward_model="bernoulli",
    )
    return task, Learner(q0=values)


def parkinson(bench: Bench) -> xr.Dataset:
    """The disease strikes on the first trial; by the last third, homeostasis has done its part."""
    trials, seed = bench.size(210, 105), bench.seed

    def point(condition: str) -> xr.Dataset:
        # At every step, or the pulses' harmonics would fold into the beta band.
        record = Recording(range(trials - 6, trials), list(_MONKEY), interval=1)
        result = _run(*_known_pairs(trials), _CONDITIONS[condition], seed, record=record)
        steady = result.sel(time=slice(700, 2499))  # the cortex is clamped while it chooses
        rates = xr.concat(
            [
                steady[f"{x}_rate"].mean(set(steady[f"{x}_rate"].dims) - {"subject"})
                for x in _MONKEY
            ],
            "nucleus",
        )
        # A trial without a response counts as one at the deadline.
        times = result["reaction_time"].fillna(PhysiologicalCircuit().deadline).drop_vars("label")
        power = spectrum(steady, "stn").squeeze("population", drop=True).sel(frequency=slice(2, 60))
        return xr.merge(
            [
                mean_with_margin(rates.assign_coords(nucleus=list(_MONKEY)), "subject", "rate"),
                times.coarsen(trial=15).mean().mean("subject").rename("course"),
                mean_with_margin(times[:, 2 * trials // 3 :].mean("trial"), "subject", "time"),
                power,
            ],
            combine_attrs="drop",
        )

    result = bench.grid(point, condition=list(_CONDITIONS))
    return result.assign(monkey=("nucleus", list(_MONKEY.values()))).assign_attrs(
        runs=_SUBJECTS, trials=trials
    )


def conflict(bench: Bench) -> xr.Dataset:
    """Fit four parameters off stimulation; then one more to the mean speeding under it."""
    seed, trials, data = (
        bench.seed,
        range(bench.size(120, 60)),
        {name: np.array(x) for name, x in _PATIENTS.items()},
    )

    def model(point: Any, capture: float, used: range) -> np.ndarray:
        """Times without the non-decision time, and accuracies."""
        circuit = PhysiologicalCircuit(action_noise=point[0], vigour=point[2], deadline=4000)
        result = _run(
            *_known_pairs(used.stop),
            (0, 0, capture),
            seed,
            circuit=circuit,
            policy=Softmax(point[1]),
            keep=(),
        )
        measures = (result["reaction_time"], result["choice"] == 0)
        return np.array(
            [
                [x[:, used.start + pair :: len(_PAIRS)].mean() for pair in range(len(_PAIRS))]
                for x in measures
            ]
        )

    def many(points: list[Any], captures: list[float], used: range) -> np.ndarray:
        jobs = [bench.executor.submit(model, *x, used) for x in zip(points, captures, strict=True)]
        return np.array([job.result() for job in jobs])

    # Simulations are noisy, so a plane is laid through a design of points, and the fit is on that.
    centre, reach = np.array([0.8, 4.0, 0.07]), np.array([0.15, 1.0, 0.05])
    design = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    design = np.concatenate([design, -design] if not bench.quick else [design])
    runs = many(list(centre + reach * design), [0] * len(design), trials)
    plane = np.linalg.lstsq(
        np.insert(design, 0, 1, axis=1), runs.reshape(len(design), -1), rcond=None
    )[0]

    def misses(x: np.ndarray) -> np.ndarray:
        time, accuracy = (np.insert(x, 0, 1) @ plane).reshape(2, -1)
        late = time - data["time"][0]
        return np.concatenate(
            [(late - late.mean()) / 20, (accuracy - data["accuracy"][0]) / 0.02, x / 10]
        )

    best = centre + reach * least_squares(misses, np.zeros(3), bounds=([-1.5, -1.5, -1], 1.5)).x
    captures = [0, 0.15, 0.3, 0.6]
    means = many([best] * len(captures), captures, trials)[:, 0].mean(-1)
    speeding = (data["time"][0] - data["time"][1]).mean()
    capture = float(np.interp(speeding, np.maximum.accumulate(means[0] - means), captures))
    non_decision = data["time"][0].mean() - means[0]

    tests = many([best] * 2, [0, capture], range(len(trials), 4 * len(trials)))
    axes = {"source": ["patients", "circuit"], "stimulation": ["off", "on"], "pair": list(_PAIRS)}
    variables = {
        "time": xr.DataArray([data["time"], tests[:, 0] + non_decision], axes),
        "accuracy": xr.DataArray([data["accuracy"], tests[:, 1]], axes),
    }
    fitted = dict(zip(("action_noise", "beta", "vigour"), best, strict=True))
    facts = {
        "non_decision_time": non_decision,
        "capture": capture,
        "trials": len(trials) * _SUBJECTS,
    }
    return xr.Dataset(variables, attrs=fitted | facts)


def _selection_task(rounds: int) -> Schedule:
    """Frank et al. (2004): learn from AB, CD and EF; then meet A and B with the other four."""
    training = [("training", pair) for pair in ((0, 1), (2, 3), (4, 5))] * rounds
    test = [
        (label, (own, other))
        for own, label in enumerate(("choose A", "avoid B"))
        for other in range(2, 6)
    ]
    labels, pairs = zip(*training, *test * (rounds // 6), strict=True)
    return Schedule(
        means=[[_SYMBOLS]] * len(pairs),
        offered=[np.isin(range(len(_SYMBOLS)), pair) for pair in pairs],
        feedback=[label == "training" for label in labels],
        labels=labels,
        reward_model="bernoulli",
    )


def medication(bench: Bench) -> xr.Dataset:
    """Nothing is fitted here."""
    conditions, seed = ["healthy", "depleted", "levodopa"], bench.seed
    rounds, trials = bench.size(60, 24), bench.size(600, 200)

    def selection(condition: str) -> xr.Dataset:
        result = _run(
            _selection_task(rounds), Learner(alpha=0.1), _CONDITIONS[condition], seed, keep=()
        )
        correct = xr.where(
            result["label"] == "choose A", result["choice"] == 0, result["choice"] != 1
        )
        scores = (
            correct.groupby("label").mean().sel(label=["choose A", "avoid B"]).rename(label="test")
        )
        learned = result["final_q"].squeeze("state", drop=True).mean("subject")
        return mean_with_margin(scores, "subject", "accuracy").assign(value=learned).drop_attrs()

    def credit(condition: str, rho: float) -> xr.Dataset:
        """The share of the update that goes to the state that gave the reward."""
        result = _run(
            Bandit(rho=rho, trials=trials), Learner(q0=(6, 2)), _CONDITIONS[condition], seed
        )
        late = result.isel(trial=slice(trials // 2, None))
        share = late["posterior"].isel(state=late["true_state"]).mean("trial")
        return mean_with_margin(share, "subject", "credit").drop_attrs()

    rhos = bench.size((0.5, 0.6, 0.7, 0.8, 0.9, 0.99), (0.6, 0.9))
    result = bench.grid(selection, condition=conditions).merge(
        bench.grid(credit, condition=list(_CONDITIONS), rho=rhos), join="outer"
    )
    return (
        result.sel(condition=list(_CONDITIONS))
        .assign(chance=("action", list(_SYMBOLS)))
        .assign_attrs(runs=_SUBJECTS, trials=trials, rounds=rounds)
    )
