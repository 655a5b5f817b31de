import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import pwrl

OPTIONS = {"reward_model": "bernoulli", "q0": 0.5}


def simulated(rule, subjects=4, trials=600, **rates):
    task = pwrl.Bandit(means=[[0.85, 0.15], [0.15, 0.85]], reward_model="bernoulli", trials=trials)
    learner = pwrl.Learner(rule, **{"alpha": 0.3} | rates)
    run = pwrl.simulate(
        task, learner, engine="algorithm", policy=pwrl.Softmax(6), subjects=subjects
    )
    frame = (
        run[["choice", "reward"]].to_dataframe().reset_index().rename(columns={"choice": "action"})
    )
    frame[["prior_0", "prior_1"]] = run.prior.values.reshape(-1, 2)
    return frame


def plain_log_likelihood(rows, alpha, beta):
    """Eq. 3.7 and a softmax, sharing no code with the product."""
    q, total = np.full((2, 2), 0.5), 0
    for row in rows.itertuples():
        prior = np.array([row.prior_0, row.prior_1])
        odds = np.exp(beta * prior @ q)
        total += np.log(odds[row.action] / odds.sum())
        joint = prior * (q[:, row.action] if row.reward else 1 - q[:, row.action])
        q[:, row.action] += alpha * joint / joint.sum() * (row.reward - q[:, row.action])
    return total


def test_the_fit_is_the_maximum_of_an_independently_written_likelihood():
    rows = simulated("pwrl", subjects=1, trials=200)
    fit = pwrl.fit(rows, ["pwrl"], **OPTIONS).squeeze()
    assert fit.log_likelihood == pytest.approx(
        plain_log_likelihood(rows, fit.alpha.item(), fit.beta.item())
    )
    best = minimize(
        lambda x: -plain_log_likelihood(rows, *x), [0.3, 5], bounds=[(0.001, 0.99), (0, 50)]
    )
    assert fit.log_likelihood >= -best.fun - 1e-3
    assert fit.bic == pytest.approx(2 * np.log(200) - 2 * fit.log_likelihood.item())


@pytest.mark.validate
@pytest.mark.parametrize("rule", ["winner-takes-all", "pwrl"])
def test_the_generating_learner_and_its_parameters_are_found(rule):
    fits = pwrl.fit(simulated(rule), **OPTIONS)
    assert fits.bic.sum("subject").idxmin() == rule
    own = fits.sel(learner=rule).mean("subject")
    assert own.alpha == pytest.approx(0.3, abs=0.06)
    assert own.beta == pytest.approx(6, abs=0.7)


@pytest.mark.validate
def test_separate_rates_are_recovered():
    rows = simulated("pwrl", alpha=0.1, alpha_unrewarded=0.5)
    own = pwrl.fit(rows, ["pwrl"], separate_rates=True, **OPTIONS).median("subject")
    assert own.alpha.item() == pytest.approx(0.1, abs=0.04)
    assert own.alpha_unrewarded.item() == pytest.approx(0.5, abs=0.1)


def test_recovery_finds_what_it_simulated():
    # The learners differ most while they learn, so each subject has many short blocks.
    rows = simulated("pwrl", subjects=80, trials=50)
    rows["block"], rows["subject"] = divmod(rows.subject, 4)
    fits = pwrl.fit(rows, ["winner-takes-all", "pwrl"], recover=True, **OPTIONS)
    # Single subjects can be confused; the group should not be.
    assert (fits.recovered_bic.sum("subject").idxmin("learner") == fits.generator).all()
    np.testing.assert_allclose(fits.model_recovery.sum("learner"), 1)
    recovered = fits.recovered_alpha.sel(generator="pwrl", learner="pwrl")
    assert float(recovered.mean()) == pytest.approx(0.3, abs=0.08)
    assert not np.allclose(recovered, fits.alpha.sel(learner="pwrl"))


def test_a_parameter_at_a_bound_is_reported(caplog):
    perverse = pd.DataFrame(
        {"prior_0": 1.0, "prior_1": 0.0, "action": [0, 1] * 20, "reward": [1, 0] * 20}
    )
    with caplog.at_level("INFO", "pwrl"):
        assert pwrl.fit(perverse, ["pwrl"], **OPTIONS).at_bound.all()
    assert "at a bound" in caplog.text


def test_fitted_parameters_replay_through_the_circuit_to_the_fits_regressors():
    rows = simulated("pwrl", subjects=2, trials=40)
    fits = pwrl.fit(rows, ["pwrl"], tied=True, **OPTIONS)
    result = pwrl.replay(rows, fits=fits, activity=["dopamine_burst", "stn"])
    np.testing.assert_allclose(result[["q_0", "q_1"]], fits.q[0], atol=1e-4)
    bursts = fits.prediction_error[0].clip(0).mean("state")
    np.testing.assert_allclose(result.dopamine_burst_plasticity, bursts, atol=1e-4)
    np.testing.assert_allclose(result.stn_hold, 3 / 2, atol=1e-4)


def test_a_replay_reads_the_table_as_the_fit_did_and_warns_of_departures(caplog, tmp_path):
    rows = simulated("pwrl", subjects=2, trials=40).rename(columns={"action": "key"})
    rows["half"] = rows.trial // 20
    fits = pwrl.fit(rows, "pwrl", columns=pwrl.Columns(action="key", block="half"), **OPTIONS)
    pwrl.save(fits, tmp_path / "fit.nc")
    caplog.clear()
    second = pwrl.Columns(where={"subject": 1})
    result = pwrl.replay(rows, "pwrl", engine="algorithm", fits=tmp_path, columns=second)
    np.testing.assert_allclose(result[["q_0", "q_1"]], fits.q[0, 40:])
    assert not caplog.messages

    other = pwrl.Columns(block="subject")
    pwrl.replay(rows, pwrl.Learner(alpha=0.9), engine="algorithm", fits=fits, columns=other)
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["block.", "alpha."]


def test_real_data_reach_the_independent_optima(public_data):
    table = public_data / "gabor_bandit" / "trials.csv"
    summed = pwrl.fit(table, **OPTIONS).log_likelihood.sum("subject").values
    np.testing.assert_allclose(summed[:2], [-7970.7, -8330.9], atol=3)
    assert summed[2] > -7628.8 - 3


def test_the_optimum_that_the_independent_search_missed_is_real(public_data):
    """PWRL's sum lies 3.7 above the cross-check's, because of a peak just below alpha = 1."""
    rows = pd.read_csv(public_data / "gabor_bandit" / "trials.csv").query("subject == 's08'")
    fit = pwrl.fit(rows, ["pwrl"], **OPTIONS).squeeze()
    assert 0.99 < fit.alpha < 0.999
    plain = sum(
        plain_log_likelihood(x, fit.alpha.item(), fit.beta.item()) for _, x in rows.groupby("block")
    )
    assert fit.log_likelihood == pytest.approx(plain, abs=0.05)
