"""Over ordinary settings the healthy physiological circuit passes, and a faulty one does not.

The quick run takes a few settings of one build; PWRL_SEARCH runs all.
"""

import os
from itertools import product

import numpy as np
import pytest

import pwrl
from helpers import on_no_trial, slow

RHOS = (0.6, 0.8, 1)
RULES = ("pwrl", "confidence-weighted", "winner-takes-all", "pwrl-variance")
SETTINGS = [
    *product([(6, 2), (2, 4, 6), tuple(range(0, 16, 2))], ["normal"], RULES, RHOS),
    *product([(3, 2)], ["normal"], ["pwrl"], RHOS),
    *product([(0.8, 0.2)], ["bernoulli"], ["pwrl"], RHOS),
    *product([(6, 2)], ["poisson", "exponential", "student-t"], ["pwrl"], RHOS),
]
QUICK = [x for x in SETTINGS if x[0] in ((6, 2), (3, 2)) and x[1:3] == ("normal", "pwrl")][::2]
# Without its likelihood this circuit learns values so close that the fault is within its noise.
QUICK += [((6, 2), "normal", "pwrl-variance", 0.6), ((6, 2), "exponential", "pwrl", 0.6)]


def faults(task):
    return {
        "no dopamine": pwrl.Scale("dopamine", 0),
        "weak bursts": pwrl.Dopamine(positive=0.4),
        "an offset in dopamine": pwrl.Dopamine(offset=np.ptp(task.means) / 4),
        "no likelihood": pwrl.Scale("likelihood", 0),
        "no thalamic feedback": pwrl.Scale("thalamus->cortex", 0),
        "half a striosome": pwrl.Scale("striosome", 0.5),
    }


@pytest.mark.parametrize(
    "setting",
    SETTINGS if "PWRL_SEARCH" in os.environ else [QUICK[0], *map(slow, QUICK[1:])],
    ids=str,
)
def test_health_passes_and_a_fault_fails_where_it_changes_what_is_learned(setting):
    means, model, rule, rho = setting
    task = pwrl.Bandit(means=means, reward_model=model, rho=rho, trials=250)

    def compare(fault):
        # The others stay, on no trial, so that one build serves all.
        changes = [x if name == fault else on_no_trial(x) for name, x in faults(task).items()]
        circuit = pwrl.PhysiologicalCircuit()
        return pwrl.compare(task, rule, circuit=circuit, interventions=changes, subjects=16)

    def size(difference):
        return np.sqrt((difference**2).mean(["trial", "state", "action"])).median()

    healthy = compare(None)
    assert healthy.passed, healthy.verdict
    learned = healthy.q.sel(engine="circuit")
    results = {fault: compare(fault) for fault in faults(task)}
    harmful = {
        fault: result
        for fault, result in results.items()
        if size(result.q.sel(engine="circuit") - learned) > size(learned - np.mean(means)) / 10
    }
    # The striosomes feed the likelihood alone, which cannot move a certain belief.
    assert "no dopamine" in harmful
    assert ("half a striosome" in harmful) == (rho < 1) or rule != "pwrl"
    for fault, result in harmful.items():
        assert not result.passed, fault
        assert result.verdict.startswith("The circuit is at fault")
