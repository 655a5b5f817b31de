"""One reading of behaviour: misses, deadlines, payoffs and percepts, in every function."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

import pwrl
from calibration.studies import Design, draw_people, simulate
from pwrl.experiments.tables.reading import read_trials

COINS = Design(np.array([[0.7, 0.3]]), n_trials=90, block_length=30)
TIMED = replace(COINS, extra="times")
SEEN = {"stimulus": "stimulus", "noise": 0.5, "stimulus_range": 1}
CIRCUIT = pwrl.PhysiologicalCircuit(warm_up=60, hold=50, reward=10, burst=10, plasticity=10)


def table_of(design, n=3, seed=0, **traits):
    rng = np.random.default_rng(seed)
    return simulate(rng, design, draw_people(rng, design, n).assign(**traits))[0]


def fit(table, learner="pwrl", **columns):
    columns = pwrl.Columns(rt="rt" if "rt" in table else None, **columns)
    return pwrl.fit(table, learner, columns=columns).squeeze("learner")


def test_without_a_deadline_the_share_of_lapses_is_that_of_the_misses_and_moves_nothing_else():
    table = table_of(replace(TIMED, lapses=0.1), n=2)
    table = table[table.action.notna() | (table.subject == 0)]
    fits, clean = fit(table, deadline=np.inf), fit(table.dropna(), deadline=np.inf)
    k, n = table.action.isna().sum(), (table.subject == 0).sum()
    assert fits.n_missed.values.tolist() == [k, 0]
    np.testing.assert_allclose(fits.lapse_share, [k / n, 0], atol=1e-3)
    for end in (fits.lapse_share_low[0], fits.lapse_share_high[0]):
        loss = stats.binom.logpmf(k, n, k / n) - stats.binom.logpmf(k, n, end)
        assert loss == pytest.approx(1.96**2 / 2, abs=0.1)
    np.testing.assert_allclose(fits.bound, clean.bound, rtol=5e-3)


def deadlines(table, **columns):
    return read_trials(table, pwrl.Columns(rt="rt", **columns), None, to_fit=True).deadline


def test_a_deadline_is_a_column_or_is_found_by_block_in_spite_of_a_stray_time():
    design = replace(TIMED, n_trials=400, block_length=50, deadlines=(1, 3))
    table = table_of(design, bound=2.0).dropna(subset="rt", ignore_index=True)
    np.testing.assert_array_equal(deadlines(table, deadline="limit"), table.limit)
    table.loc[table[table.limit == 1].groupby("subject").head(1).index, "rt"] = 1.9
    found = deadlines(table)
    assert 0.9 < found[table.limit == 1].min() <= found[table.limit == 1].max() <= 1
    assert np.median(found[table.limit == 3]) > 2


def test_a_column_of_deadlines_may_say_that_there_was_none():
    table = table_of(TIMED, n=1)
    table["limit"] = np.where(table.block == 0, 9, np.inf)
    np.testing.assert_array_equal(deadlines(table, deadline="limit"), table.limit)


def test_a_subject_without_times_is_fitted_by_their_choices_alone():
    table = table_of(TIMED, n=2)
    table.loc[table.subject == 1, "rt"] = np.nan
    fits = fit(table)
    own, alone = fits.isel(subject=1), fit(table.query("subject == 1").drop(columns="rt"))
    assert np.isnan([own.bound, own.non_decision]).all()
    for name in ("alpha", "beta", "bic", "at_bound"):
        assert own[name].item() == pytest.approx(alone[name].item(), rel=5e-3), name
    both = pwrl.replay(table, fits=fits.expand_dims("learner"), circuit=CIRCUIT, choose=True)
    assert (both.groupby("subject").predicted_rt.count() > 45).all()


def test_a_deadline_in_milliseconds_is_refused():
    with pytest.raises(pwrl.InputError, match=r"Give it in s, as 1\.2"):
        pwrl.Columns(rt="rt", deadline=1200)
    with pytest.raises(pwrl.InputError, match="no deadline in s"):
        deadlines(table_of(TIMED).assign(limit=1200), deadline="limit")


@pytest.mark.parametrize("sd", [0, 0.1])
def test_other_payoffs_in_some_blocks_change_only_the_unit_of_their_values(sd):
    table = table_of(replace(COINS, sd=sd, n_trials=60, block_length=60))
    twice = pd.concat([table, table.assign(block=1), table.assign(block=2)], ignore_index=True)
    is_other = twice.block == 2
    other = twice.assign(reward=twice.reward.mask(is_other, 10 * twice.reward - 30))
    same, found = fit(twice, "pwrl+q0"), fit(other, "pwrl+q0")
    for name in ("alpha", "beta", "q0", "log_likelihood"):
        np.testing.assert_allclose(found[name], same[name], rtol=2e-3, atol=2e-3, err_msg=name)
    np.testing.assert_allclose(
        found.q[is_other.values], 10 * same.q[is_other.values] - 30, atol=0.02
    )
    for engine in ("algorithm", "circuit"):
        replayed = pwrl.replay(
            other, fits=found.expand_dims("learner"), learner="pwrl+q0", engine=engine
        )
        np.testing.assert_allclose(replayed.q_0, found.q[:, 0], atol=1e-3)


def gains_and_losses(**design):
    table = table_of(replace(COINS, **design), n=1)
    return table.assign(reward=table.reward - 5 * design.get("sd", 0.2) * (table.block == 1))


def test_a_replay_of_some_rows_has_the_scales_of_the_fit():
    table = gains_and_losses(sd=0.5)
    fits, first = fit(table).expand_dims("learner"), table.groupby("block").head(6)
    replayed = pwrl.replay(first, fits=fits, engine="algorithm")
    np.testing.assert_allclose(replayed.q_0, fits.q.values[0, first.index, 0], atol=1e-9)


def test_gains_and_losses_are_bernoulli_rewards_whether_or_not_that_is_said(caplog):
    table, learner = gains_and_losses(), pwrl.Learner(reward_model="bernoulli")
    replayed = pwrl.replay(table, learner, engine="algorithm")
    assert replayed.equals(pwrl.replay(table, engine="algorithm"))
    assert "showed one outcome" not in caplog.text
    pwrl.replay(table.assign(reward=table.reward.mask(table.block == 2, 0)), engine="algorithm")
    assert "1 block(s) that showed one outcome" in caplog.text
    table.loc[40, "reward"] = 7
    with pytest.raises(pwrl.InputError, match=r"Row 40 .*has no bernoulli reward"):
        pwrl.replay(table, learner, engine="algorithm")


def test_groups_with_other_payoffs_differ_in_beta_alone():
    table = table_of(COINS, n=4)
    paid = [table.assign(group="a"), table.assign(group="b", reward=10 * table.reward - 10)]
    means = fit(pd.concat(paid, ignore_index=True), group="group").group_mean
    np.testing.assert_allclose(means.sel(cohort="a") / means.sel(cohort="b"), [1, 10], rtol=0.02)


@pytest.mark.parametrize(
    ("design", "columns"),
    [
        (replace(COINS, sd=0.3), {}),
        (replace(TIMED, n_trials=60), {}),
        (
            replace(COINS, means=np.array([[0.8, 0.2], [0.2, 0.8]]), noise=0.5),
            {"stimulus": "stimulus", "noise": 0.5},
        ),
    ],
    ids=["rewards", "times", "stimulus"],
)
def test_no_subjects_result_depends_on_anothers_rows(design, columns):
    own = table_of(design, n=1)
    odd = replace(
        design, unit=7, offset=50, lapses=0.1, deadlines=(1.2 if design.extra else np.inf,)
    )
    other = table_of(odd, n=1, seed=1, non_decision=0.6).assign(subject=1)
    other = other.assign(stimulus=3 * other.stimulus) if design.noise else other
    alone, beside = (
        fit(x, **columns).isel(subject=0)
        for x in (own, pd.concat([other, own]).sort_values("subject", kind="stable"))
    )
    for name in ("alpha", "beta", "log_likelihood", "bic"):
        assert beside[name].item() == pytest.approx(alone[name].item(), rel=2e-3), name
    assert beside.log_evidence.item() == pytest.approx(alone.log_evidence.item(), abs=0.1)


def test_a_stray_reward_that_would_change_everyones_model_is_refused():
    table = table_of(replace(COINS, means=np.array([[0.7, 0.3], [0.3, 0.7]]), rho=0.8))
    table.loc[len(table) - 1, "reward"] = 50
    with pytest.raises(pwrl.InputError, match="'0' has two outcomes, and subject '2' has more"):
        fit(table)


@pytest.mark.parametrize("rule", ["winner-takes-all", "confidence-weighted", "pwrl"])
def test_the_choice_and_the_update_are_integrals_over_the_percept(rule):
    design = replace(COINS, means=np.array([[0.8, 0.2], [0.2, 0.8]]), noise=0.5, rule=rule)
    table = table_of(replace(design, n_trials=40, block_length=40), n=1, beta=6.0, alpha=0.3)
    fits = fit(table, rule, **SEEN).squeeze()
    alpha, beta = (fits[f"{x}_median" if fits.at_bound else x].item() for x in ("alpha", "beta"))
    seen = np.linspace(-5, 5, 4000)
    belief = np.diff(stats.norm.cdf([[-1], [0], [1]], seen, 0.5) - (seen < 0), axis=0).T + 1e-300
    belief, q = belief / belief.sum(-1, keepdims=True), np.full((2, 2), 0.5)
    for n, (stimulus, action, reward) in enumerate(table[["stimulus", "action", "reward"]].values):
        own = q[:, int(action)]
        joint = stats.norm.pdf(seen, stimulus, 0.5) * expit(beta * belief @ (2 * own - q.sum(-1)))
        weights = {
            "winner-takes-all": 1.0 * (belief > 0.5),
            "confidence-weighted": belief,
            "pwrl": belief * (own if reward else 1 - own),
        }[rule]
        weight = joint @ (weights / weights.sum(-1, keepdims=True)) / joint.sum()
        assert fits.choice_probability[n] == pytest.approx(
            integrate.trapezoid(joint, seen), abs=3e-3
        )
        np.testing.assert_allclose(fits.posterior[n], weight, atol=3e-3)
        own += alpha * weight * (reward - own)


def test_a_fit_of_random_dots_sees_the_stimulus_unless_it_is_told_the_belief():
    task = pwrl.RandomDots(means=np.eye(2), reward_model="bernoulli", trials=30)
    run = pwrl.simulate(task, engine="algorithm", policy=pwrl.Softmax(5))
    hidden = run.assign(prior=run.prior * 0 + 0.5)
    told = pwrl.Columns(priors=["prior_0", "prior_1"])
    one, other = (pwrl.fit(x, "pwrl").log_likelihood.item() for x in (run, hidden))
    assert one == other
    one, other = (pwrl.fit(x, "pwrl", columns=told).log_likelihood.item() for x in (run, hidden))
    assert abs(one - other) > 0.1


@pytest.mark.parametrize(
    ("learner", "columns", "name"),
    [("pwrl+stickiness", {}, "stickiness"), ("pwrl", {"no_go": 0}, "go_bias")],
)
def test_a_replay_names_the_fitted_parameter_that_the_circuit_cannot_follow(learner, columns, name):
    table = table_of(COINS, n=1)
    fits = pwrl.fit(table, learner, columns=pwrl.Columns(**columns))
    with pytest.raises(pwrl.InputError, match=f"{name}.*cannot follow"):
        pwrl.replay(table, learner, fits=fits, circuit=CIRCUIT, choose=True)


def test_a_replay_of_a_weak_learner_takes_the_median_and_not_the_bound():
    table = table_of(COINS, n=8, beta=0.0)
    fits = pwrl.fit(table, "pwrl")
    assert 0 < fits.at_bound.sum() < 8
    first = pwrl.replay(table, "pwrl", fits=fits, engine="algorithm").groupby("subject").head(1)
    wanted = fits.alpha_median.where(fits.at_bound, fits.alpha).squeeze()
    np.testing.assert_allclose((first.q_0 - 0.5) / (first.reward - 0.5), wanted)
    np.testing.assert_allclose(fits.q.values[0, first.index, 0], first.q_0)


def test_a_replay_takes_a_calibrated_model():
    model = {"circuit": CIRCUIT, "learner": pwrl.Learner(), "interventions": []}
    table = table_of(COINS, n=1)
    one = pwrl.replay(table, **model, policy=pwrl.Softmax(9), choose=True)
    assert one.equals(pwrl.replay(table, **model, beta=9, choose=True))
    assert "predicted_rt" not in pwrl.replay(table, **model, policy=pwrl.Softmax(9))


def test_a_retyped_subject_is_refused_or_named(caplog):
    table = table_of(COINS, n=3).assign(subject=np.repeat(["ann", "bob", "cy"], 90))
    table.loc[7, "subject"] = "ann."
    with pytest.raises(pwrl.InputError, match=r"'ann\.' may be an earlier one"):
        pwrl.replay(table, engine="algorithm")
    table.loc[7, "subject"] = "nana"
    pwrl.replay(table, engine="algorithm")
    assert "'nana' has only 1 trial" in caplog.text


def test_a_schedule_is_read_through_columns():
    table = pd.DataFrame({"who": [*"aabb"], "day": 1, "points": [1, 2, 3, 4], "main": [1, 0, 1, 0]})
    columns = pwrl.Columns(where={"main": 1}, derive="reward=2 * points", subject=["who", "day"])
    task = pwrl.Schedule.from_table(table, columns=columns)
    assert (task.reward, task.subject) == ((2, 6), ("a/1", "b/1"))


@pytest.mark.validate
@pytest.mark.parametrize(("deadline", "lapses"), [(1400, 0), (600, 0), (1400, 0.1)])
def test_a_calibration_finds_the_threshold_whatever_is_missed(deadline, lapses):
    values = [[0.8, 0.2], [0.4, 0.5]]
    task = pwrl.Bandit(means=values, rho=1, reward_model="bernoulli", trials=100)
    circuit, learner = (
        replace(CIRCUIT, haste=0, deadline=deadline),
        pwrl.Learner(alpha=0, q0=values),
    )
    run = pwrl.simulate(task, learner, circuit=circuit, policy=pwrl.Softmax(4), subjects=16, seed=1)
    is_lapse = np.random.default_rng(0).random(run.choice.shape) < lapses
    assert (run.choice < 0).mean() > 0.03
    run = run.assign(choice=run.choice.where(~is_lapse, -1))
    found = pwrl.calibrate(circuit, run, {"motor_threshold": (0.6, 0.95)}, learner=learner)
    assert found.motor_threshold_low < 0.8 < found.motor_threshold_high < 0.9
    # Only the trials that would have been in time can show a lapse.
    margin = 0.05 if deadline > 1000 else found.lapse_share_margin.item()
    assert abs(found.lapse_share.item() - lapses) < margin < 0.15


@pytest.mark.validate
def test_a_calibration_finds_no_lapses_in_a_group_that_missed_nothing():
    table = table_of(replace(TIMED, n_trials=30), n=4).eval("group = subject // 2")
    table.loc[[3, 9, 40], ["action", "rt", "reward"]] = np.nan
    # With so late a deadline, the circuit's slowness explains hardly any miss.
    columns, free = pwrl.Columns(rt="rt", group="group", deadline=6), {"non_decision": (100, 400)}
    found = pwrl.calibrate(CIRCUIT, table, free, columns=columns).lapse_share
    assert 0 < found[0] <= 3 / 60
    assert found[1] == 0


def test_the_noise_of_rewards_is_fitted_for_the_learner_whose_choices_it_bears_on():
    design = replace(COINS, means=np.array([[0.7, 0.3], [0.3, 0.7]]), rho=0.8, sd=0.2)
    fits = pwrl.fit(table_of(design, n=1), ["confidence-weighted", "pwrl"])
    assert fits.v0.notnull().values.ravel().tolist() == [False, True]
