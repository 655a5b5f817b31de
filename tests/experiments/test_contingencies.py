"""Subjects that are simulated from a fit meet the task that the table's subjects met."""

import numpy as np
import pandas as pd
import pytest

import pwrl
from pwrl.experiments.fitting.assumptions import settings_for
from pwrl.experiments.fitting.contingencies import contingencies
from pwrl.experiments.fitting.payoffs import with_scales
from pwrl.experiments.fitting.simulated import trials_of

LEARNER, POLICY = pwrl.Learner(alpha=0.4), pwrl.Softmax(5)


def subjects_of(first, second):
    task = pwrl.Schedule(
        means=([[first]] * 40 + [[second]] * 40) * 2, rho=1, reward_model="bernoulli"
    )
    return task, pwrl.simulate(task, LEARNER, engine="algorithm", policy=POLICY, subjects=30)


def means_of(run):
    trials = with_scales(trials_of(run, pwrl.Columns(), None))
    return contingencies(trials, settings_for(pwrl.Learner(), trials))[0].reshape(30, 160, 2)


def test_a_steady_task_has_one_set_of_means():
    means = means_of(subjects_of([0.8, 0.2], [0.8, 0.2])[1])
    assert np.ptp(means, 1).any(-1).sum() <= 3  # a change point must outweigh odds of 160 to 1
    assert means[..., 0].mean() == pytest.approx(0.8, abs=0.03)


def test_reversals_are_followed_and_predicted():
    task, run = subjects_of([0.9, 0.1], [0.1, 0.9])
    assert (means_of(run).argmax(-1) == np.argmax(task.means, -1)[:, 0]).mean() > 0.85
    fits = pwrl.fit(run, "pwrl", recover=True)
    # With one mean for each block, both would be at chance.
    assert fits.observed.mean() > 0.75
    assert fits.predicted.mean() == pytest.approx(fits.observed.mean().item(), abs=0.06)


def test_a_table_without_feedback_is_fitted_from_the_values_that_were_known():
    """A softmax that takes the better of two actions 80 times in 100 has a beta of log 4 / lead."""
    table = pd.DataFrame({"action": [0, 0, 0, 0, 1] * 20, "reward": np.nan, "shown": 0})
    columns = pwrl.Columns(certain=True, feedback="shown")
    fits = pwrl.fit(table, "pwrl", q0=[[0.75, 0.25]], columns=columns)
    assert fits.beta.item() == pytest.approx(np.log(4) / 0.5, 1e-3)
    for q0 in (None, [[75, 25]]):
        with pytest.raises(pwrl.InputError, match="knew beforehand as q0"):
            pwrl.fit(table, "pwrl", q0=q0, columns=columns)
