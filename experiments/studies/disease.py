"""Parkinson's disease, stimulation and levodopa in the physiological circuit, beside data."""

import xarray as xr

from pwrl import Bandit, Learner
from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.scorecard.choices import SYMBOLS, selection
from pwrl.experiments.scorecard.disease import known_pairs
from pwrl.experiments.scorecard.lab import CONDITIONS, SUBJECTS
from pwrl.experiments.scorecard.published import PARKINSONIAN, PATIENTS
from pwrl.experiments.studies.bench import Bench

_TRIALS = 210


def _pairs(lab: Bench) -> xr.Dataset:
    return lab.grid(lambda x: known_pairs(lab, x, _TRIALS), condition=list(CONDITIONS))


def parkinson(lab: Bench) -> xr.Dataset:
    runs = _pairs(lab)
    summary = xr.merge(
        [
            mean_with_margin(
                runs[[*PARKINSONIAN, "output"]].to_dataarray("nucleus"), "subject", "rate"
            ),
            runs["course"].coarsen(trial=15).mean().mean("subject"),
            mean_with_margin(runs["time"].mean("pair"), "subject", "time"),
            runs["power"].mean("subject"),
        ],
        combine_attrs="drop",
    ).assign(monkey=("nucleus", [*PARKINSONIAN.values(), float("nan")]))
    capture = CONDITIONS["stimulated"][2]
    return summary.assign_attrs(runs=SUBJECTS, trials=_TRIALS, capture=capture, rhythm_in="GPe")


def conflict(lab: Bench) -> xr.Dataset:
    own = _pairs(lab)[list(PATIENTS)].sel(condition=["depleted", "stimulated"]).mean("subject")
    own = own.rename(condition="stimulation").assign_coords(PATIENTS["stimulation"].coords)
    delay = max(float((PATIENTS["time"] - own["time"]).sel(stimulation="off").mean()), 0.0)
    both = xr.concat([PATIENTS, own.assign(time=own["time"] + delay)], "source")
    return both.assign_coords(source=["patients", "circuit"]).assign_attrs(
        non_decision_time=delay, capture=CONDITIONS["stimulated"][2], trials=_TRIALS // 3 * SUBJECTS
    )


def medication(lab: Bench) -> xr.Dataset:
    """Nothing is fitted here."""
    rounds, trials = lab.size(60, 24), lab.size(600, 200)

    def test(condition: str) -> xr.Dataset:
        found = selection(lab, condition, rounds)
        accuracy = mean_with_margin(found["accuracy"], "subject", "accuracy")
        return accuracy.assign(value=found["value"].mean("subject")).drop_attrs()

    def credit(condition: str, rho: float) -> xr.Dataset:
        """The share of the update that goes to the state that gave the reward."""
        result = lab.run(Bandit(rho=rho, trials=trials), Learner(q0=(6, 2)), condition)
        late = result.isel(trial=slice(trials // 2, None))
        share = late["posterior"].isel(state=late["true_state"]).mean("trial")
        return mean_with_margin(share, "subject", "credit").drop_attrs()

    rhos = lab.size((0.5, 0.6, 0.7, 0.8, 0.9, 0.99), (0.6, 0.9))
    result = lab.grid(test, condition=["healthy", "depleted", "levodopa"]).merge(
        lab.grid(credit, condition=list(CONDITIONS), rho=rhos), join="outer"
    )
    return (
        result.sel(condition=list(CONDITIONS))
        .assign(chance=("action", list(SYMBOLS)))
        .assign_attrs(runs=SUBJECTS, trials=trials, rounds=rounds)
    )
