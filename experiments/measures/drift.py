"""How far a circuit's run and the algorithm's end apart, when each learns from its own values."""

import numpy as np
import xarray as xr

from pwrl.experiments.running.experiment import Experiment

# A subject has strayed beyond either of these.
_POSTERIOR = 0.1  # the mean total variation
_VALUE = 0.25  # of the span of the task's values, or of the rewards' unit if that is more
_MOST_NAMED = 12


def measure_drift(experiment: Experiment, circuit: xr.Dataset, algorithm: xr.Dataset) -> xr.Dataset:
    """By subject. In a world, a value counts from when its action is first taken in its state."""
    measures = []
    for subject, happened in enumerate(circuit["reward"].notnull().to_numpy()):
        posterior, q = (
            (circuit[name].to_numpy()[subject] - algorithm[name].to_numpy()[subject])[happened]
            for name in ("posterior", "q")
        )
        final = np.abs(q[-1]).max()
        if experiment.protocol.world:
            cell, action = (circuit[x].to_numpy()[subject][happened] for x in ("cell", "choice"))
            visits = np.zeros(q.shape, bool)
            visits[np.arange(len(q)), cell, action] = action >= 0
            q = q[np.logical_or.accumulate(visits)] if visits.any() else q
        measures.append((np.abs(posterior).sum(-1).mean() / 2, np.sqrt(np.mean(q**2)), final))
    posterior, rms, final = np.transpose(measures)
    settings = experiment.settings
    span = max(float(np.ptp(settings.value_range)), settings.reward_unit)
    found = {
        "mean_posterior_error": posterior,
        "rms_q_error": rms,
        "final_q_error": final,
        "strayed": ~((posterior <= _POSTERIOR) & (final <= _VALUE * span)),
    }
    return xr.Dataset({name: ("subject", values) for name, values in found.items()})


def drift_in_words(drift: xr.Dataset) -> str:
    posterior, final = drift["mean_posterior_error"], drift["final_q_error"]
    account = (
        f"Over a run the posteriors differ by {posterior.median():.2g}, and the values end "
        f"{final.median():.2g} apart"
    )
    if len(final) > 1:
        account += f" (medians; at most {posterior.max():.2g} and {final.max():.2g})"
    if not len(strayed := np.flatnonzero(drift["strayed"])):
        return f"{account}."
    named = ", ".join(map(str, strayed[:_MOST_NAMED])) + (
        ", ..." if strayed[_MOST_NAMED:].size else ""
    )
    return (
        f"{len(strayed)} of {len(final)} subjects strayed from the algorithm ({named}). {account}."
    )
