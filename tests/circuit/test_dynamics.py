"""That the dynamics do the work, and that the circuit says when they cannot."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import pwrl

CIRCUIT = pwrl.Circuit()
CLOSE = (pwrl.Bandit(means=(5, 3), trials=4), pwrl.Learner(q0=(5, 3), alpha=0))


@pytest.fixture(scope="module")
def trial():
    run = pwrl.simulate(*CLOSE, record=pwrl.Recording([2], interval=0.5))
    return run.isel(subject=0, recorded_trial=0, trial=2)


def test_the_loop_holds_the_prior_after_the_input_ends(trial):
    held, log_prior = trial.sel(time=398), np.log(trial.prior.values)
    assert held.sensory_rate.max() < 1e-9
    np.testing.assert_allclose(held.cortex_rate, log_prior + 45, atol=1e-6)  # eq. 6.3
    np.testing.assert_allclose(held.stn_rate.sum() + 42, 45, atol=1e-6)  # eq. 6.5, less theta
    np.testing.assert_allclose(held.output_rate - 10, -log_prior, atol=1e-6)  # eq. 6.6
    np.testing.assert_allclose(held.thalamus_rate, log_prior + 45, atol=1e-6)


def test_after_the_reward_the_loop_holds_the_posterior(trial):
    joint = np.log(trial.prior.values) - 0.5 * (trial.reward.item() - np.array([5, 3])) ** 2
    end = trial.isel(time=-1)
    np.testing.assert_allclose(end.output_rate - 10, logsumexp(joint) - joint, atol=1e-5)
    np.testing.assert_allclose(
        end.dopamine_burst_rate - end.dopamine_dip_rate, trial.reward.item() - np.array([5, 3])
    )


def test_a_clamped_cortex_gives_the_steady_states_of_the_reward_phase():
    """Eqs. 6.7 and 6.8: however the cortex is raised, the STN sums and the output normalises."""
    raised = [
        pwrl.Stimulate("cortex", x, channels=[i], phase="stimulus") for i, x in enumerate((2.5, 1))
    ]
    run = pwrl.simulate(
        *CLOSE,
        circuit=pwrl.Circuit(stimulus=400),
        interventions=raised,
        record=pwrl.Recording(interval=0.5),
    )
    at = run.isel(subject=0, recorded_trial=0, trial=0).sel(time=398)
    y = np.log(at.prior.values) + 45 + [2.5, 1]
    np.testing.assert_allclose(at.stn_rate.sum() + 42, logsumexp(y), atol=1e-6)
    np.testing.assert_allclose(at.output_rate - 10, logsumexp(y) - y, atol=1e-6)


def test_no_rate_is_ever_negative():
    run = pwrl.simulate(
        pwrl.Bandit(means=(-500, 30), rho=1, trials=6),
        record=pwrl.Recording(range(6), interval=0.5),
    )
    rates = [run[name] for name in run if name.endswith("_rate")]
    assert len(rates) == 13
    assert min(rate.min() for rate in rates) >= 0


def test_the_error_shrinks_as_settling_time_grows():
    errors = [
        pwrl.compare(
            pwrl.Bandit(trials=50), circuit=pwrl.Circuit(settle=ms, check_range=False)
        ).max_q_error
        for ms in (50, 200, 350, 500)
    ]
    assert errors[0] > 1e-3
    assert (np.diff(np.log10(errors)) < -0.7).all()


def test_recording_changes_nothing():
    task = pwrl.Bandit(trials=30)
    recorded = pwrl.simulate(task, record=pwrl.Recording([0, 7, 8, 29], ["gp"], 10))
    np.testing.assert_array_equal(recorded.q, pwrl.simulate(task).q)
    assert recorded.gp_rate.shape == (1, 4, 120)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"settle": 50}, "Lengthen Circuit.settle"),
        ({"stimulus": 40}, "Lengthen Circuit.stimulus"),
        ({"hold": 10}, "Lengthen Circuit.hold"),
        ({"tau_dopamine": 200}, "shorten Circuit.tau_dopamine"),
        ({"output_tonic": 0}, "Raise Circuit.output_tonic"),
    ],
)
def test_leaving_the_range_is_an_error_with_its_remedy(parameters, message):
    task = pwrl.Bandit(trials=20)
    with pytest.raises(pwrl.OperatingRangeError, match=f"Trial \\d+ of subject 0: .*{message}"):
        pwrl.simulate(task, circuit=pwrl.Circuit(**parameters))
    assert not pwrl.simulate(
        task, circuit=pwrl.Circuit(check_range=False, **parameters)
    ).in_range.all()


def test_a_non_finite_rate_is_named_with_its_row():
    table = pd.DataFrame({"prior_0": 0.5, "prior_1": 0.5, "reward": [1, 1e149]})
    with pytest.raises(pwrl.OperatingRangeError, match=r"Row 1 .*: \w+ is not finite"):
        pwrl.replay(table, pwrl.Learner(q0=1, v0=1e-20))


def test_a_prior_below_the_floor_is_refused_only_when_it_matters():
    table = pd.DataFrame({"prior_0": [1e-30], "prior_1": [1.0], "reward": [20.0]})
    assert pwrl.replay(table, pwrl.Learner(q0=(0, 20), v0=1)).posterior_1.item() == pytest.approx(1)
    with pytest.raises(pwrl.OperatingRangeError, match=r"Raise Circuit\.c1"):
        pwrl.replay(table, pwrl.Learner(q0=(20, 0), v0=1))
