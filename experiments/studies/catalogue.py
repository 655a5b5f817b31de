"""Every named study, and the folder of their results."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

import pwrl
from pwrl._fields import check_number
from pwrl._fingerprint import fingerprint, package_digest
from pwrl.experiments.measures.finding import in_words, judge
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.running.results import stamp, versions
from pwrl.experiments.studies import da_silva_ideas as ideas
from pwrl.experiments.studies import da_silva_world as world
from pwrl.experiments.studies import decisions, disease, dopamine, perturbations, physiology
from pwrl.experiments.studies import larsen_learning as learning
from pwrl.experiments.studies import larsen_mechanism as mechanism
from pwrl.experiments.studies.bench import Bench
from pwrl.experiments.tables.selection import select_rows


class Study(NamedTuple):
    run: Callable[[Bench], xr.Dataset]
    about: str


def _final_values(rule: str) -> Study:
    return Study(partial(learning.final_estimates, rule), f"final values of {rule} over rho")


_IDEAL = {
    "larsen-1": _final_values("winner-takes-all"),
    "larsen-2": _final_values("confidence-weighted"),
    "larsen-3": _final_values("pwrl"),
    "larsen-4": Study(learning.switching_runs, "values through a switch"),
    "larsen-5": Study(learning.share_correct, "share of runs that end correct"),
    "larsen-6": Study(mechanism.one_trial, "the circuit and one trial in it"),
    "larsen-7": Study(mechanism.landscape, "the expected KL divergence"),
    "online-em": Study(learning.online_em, "online EM leaving the valid range"),
    "switch-detection": Study(learning.switch_detection, "the cumulative-sum test and its rivals"),
    "normality": Study(ideas.normality, "when returns are normal"),
    "constant-alpha": Study(ideas.constant_alpha, "a constant learning rate, read as Bayes' rule"),
    "exploration": Study(ideas.exploration, "four policies, and implicit epsilon"),
    "q-distributions": Study(world.q_distributions, "learned distributions against Q*"),
    "visits": Study(world.visits, "where an optimal and an anchored run go"),
    "critical-state": Study(world.critical_state, "values at the critical state; a forced move"),
    "regret": Study(world.regret, "cumulative regret of five policies"),
    "gridworld-values": Study(world.gridworld_values, "value error and return under a noisy cue"),
    "lesions": Study(perturbations.lesions, "each nucleus weakened in turn"),
    "dopamine": Study(perturbations.dopamine, "scaled, asymmetric, offset and shared dopamine"),
    "beta": Study(perturbations.beta, "STN-GP oscillations, and learning under them"),
    "noise": Study(perturbations.noise, "agreement under noise, mismatch, haste and long steps"),
    "evidence": Study(decisions.evidence, "accumulation against the sequential test"),
    "reaction-times": Study(decisions.reaction_times, "accuracy and time beside two monkeys'"),
    "confidence-dopamine": Study(dopamine.pooled_errors, "dopamine by contrast beside mice's"),
}
STUDIES = _IDEAL | {
    "physiology": Study(physiology.physiology, "every nucleus in Hz beside recorded rates"),
    "agreement": Study(physiology.agreement, "both circuits' errors by states, spacing and rho"),
    "robustness": Study(physiology.robustness, "both under delay, mismatch, noise and lesions"),
    "cue-transfer": Study(dopamine.cue_transfer, "dopamine moves from the reward to the cue"),
    "vta-confidence": Study(dopamine.confidence, "dopamine by confidence and by outcome"),
    "hidden-blocks": Study(dopamine.hidden_blocks, "dopamine as a hidden block is inferred"),
    "rival": Study(dopamine.rival, "where PWRL and belief TD differ most"),
    "parkinson": Study(disease.parkinson, "rates, rhythm and slowing in disease and treatment"),
    "conflict": Study(disease.conflict, "reaction times beside patients', off and on stimulation"),
    "medication": Study(disease.medication, "learning from gains and losses in disease"),
}
# By study. Each finding's measure takes that study's result.
CLAIMS = learning.CLAIMS | mechanism.CLAIMS | ideas.CLAIMS | world.CLAIMS


class Gallery:
    """The results in a folder that were made with given settings, by today's code."""

    def __init__(self, folder: Path, jobs: Jobs, quick: bool, seed: int, dots: Path | None) -> None:
        self._folder, self._jobs, self._monkeys = folder, jobs, read_monkeys(dots) if dots else None
        self._quick, self._seed = quick, check_number("seed", seed, 0, 2**32, whole=True)

    def result(self, name: str) -> xr.Dataset:
        circuit = pwrl.Circuit() if name in _IDEAL else pwrl.PhysiologicalCircuit()
        monkeys = self._monkeys if name == "reaction-times" else None
        bench = Bench(circuit, self._seed, jobs=self._jobs, quick=self._quick, monkeys=monkeys)
        result = STUDIES[name].run(bench)
        stamp(result, "study", self._parameters(name), name=name, seed=self._seed)
        pwrl.save(result, self._path(name))
        return pwrl.load(self._path(name))

    def claims(self) -> pd.DataFrame:
        """Every claim that the saved results can test."""
        rows = []
        for name, claims in CLAIMS.items():
            for claim in claims if (result := self._saved(name)) else ():
                found, holds = judge(claim, claim.measure(result))
                wanted = f"{in_words(claim.low, claim.high)} {claim.unit}".strip()
                wanted = wanted if claim.published is None else f"{claim.published:g} ({wanted})"
                rows.append((name, claim.name, wanted, str(found), "yes" if holds else "no"))
        return pd.DataFrame(rows, columns=["figure", "claim", "published", "measured", "holds"])

    def _saved(self, name: str) -> xr.Dataset | None:
        with suppress(FileNotFoundError, pwrl.InputError):
            result = pwrl.load(self._path(name))
            if json.loads(result.attrs["parameters"]) == self._parameters(name):
                return result
        return None

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}{'-quick' * self._quick}.nc"

    def _parameters(self, name: str) -> dict[str, Any]:
        code = fingerprint([package_digest(), versions()])
        return {"name": name, "quick": self._quick, "seed": self._seed, "code": code}


def read_monkeys(path: Path) -> xr.Dataset:
    sheet = select_rows(path, pwrl.Columns(), ["that name", "coh"])
    sheet.settle_decimal(["coh", "rt"], None)
    trials = {"accuracy": sheet.numbers("correct"), "time": 1000 * sheet.numbers("rt")}
    means = pd.DataFrame(trials).groupby(sheet.numbers("coh")).mean()
    return means.rename_axis("coherence").to_xarray()
