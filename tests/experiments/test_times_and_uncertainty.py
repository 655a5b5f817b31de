"""Reaction times, intervals, evidence and groups, each against theory or a plainer method."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pwrl
from helpers import slow
from pwrl.experiments.fitting.diffusion import passage_density, passage_times, survival
from pwrl.figures import draw
from pwrl.learners.rewards import REWARD_MODELS, RewardModel

COINS = {"reward_model": "bernoulli", "progress": False}
PLAIN, TIMED = pwrl.Columns(certain=True), pwrl.Columns(certain=True, rt="rt")


def walk(rng, drift, bound, step=1e-3):
    """Simulate the diffusion itself. Narrowing the bounds makes up for missed crossings."""
    place, time, on = np.zeros(len(drift)), np.zeros(len(drift)), np.arange(len(drift))
    while len(on):
        place[on] += drift[on] * step + rng.normal(0, step**0.5, len(on))
        time[on] += step
        on = on[np.abs(place[on]) < bound[on] / 2 - 0.5826 * step**0.5]
    return 1 * (place > 0), time


def people(n, n_trials, seed=0, timed=False, **given):
    """A reversal task. It returns the table, and each person's true parameters."""
    rng, everyone = np.random.default_rng(seed), np.arange(n)
    ranges = {"alpha": (0.05, 0.6), "beta": (2, 8), "bound": (1, 2), "non_decision": (0.2, 0.5)}
    truth = {name: given.get(name, rng.uniform(*x, n)) for name, x in ranges.items()}
    q, rows = np.full((n, 2), 0.5), []
    for trial in range(n_trials):
        odds = truth["beta"] * (q[:, 1] - q[:, 0])
        action, time = 1 * (rng.logistic(size=n) < odds), 0
        if timed:
            action, time = walk(rng, odds / truth["bound"], truth["bound"])
        reward = 1 * (rng.random(n) < np.where(action == trial // 25 % 2, 0.8, 0.2))
        q[everyone, action] += truth["alpha"] * (reward - q[everyone, action])
        row = {"subject": everyone, "action": action, "reward": reward}
        rows.append(pd.DataFrame(row | {"rt": time + truth["non_decision"]}))
    return pd.concat(rows, ignore_index=True), truth


@pytest.mark.parametrize("drift", [-6, 0, 0.7, 12])
def test_the_density_is_the_sum_over_images_and_has_the_known_moments(drift):
    time, images = np.geomspace(0.005, 3, 200), 0.5 + 2 * np.arange(-40, 41)[:, None]
    undrifted = (images * stats.norm.pdf(images, scale=time**0.5) / time).sum(0)
    expected = undrifted * np.exp(drift / 2 - drift**2 * time / 2)
    np.testing.assert_allclose(passage_density(time, drift), expected, rtol=1e-8, atol=1e-12)
    mass, moment = (
        integrate.quad(lambda t, n=n: t**n * passage_density(t, drift), 1e-4, 8)[0] for n in (0, 1)
    )
    mean = np.tanh(drift / 2) / (2 * drift) if drift else 0.25
    assert (mass, moment / mass) == pytest.approx((special.expit(drift), mean), rel=1e-6)


@pytest.mark.parametrize("drift", [-6, 0, 0.7, 40])
@pytest.mark.parametrize("time", [0.01, 0.15, 0.17, 1])
def test_the_chance_of_being_late_is_what_the_density_leaves(time, drift):
    def either_bound(t):
        return passage_density(t, drift) + passage_density(t, -drift)

    left = 1 - integrate.quad(either_bound, 1e-5, time, points=[time / 50, time / 10])[0]
    assert survival(np.array([time]), np.array([drift])) == pytest.approx(left, abs=1e-7)


@pytest.mark.parametrize("odds", [0, -3, 20])
def test_drawn_times_are_those_of_a_random_walk(odds):
    rng, n = np.random.default_rng(0), 3000
    drawn = 2.0**2 * passage_times(np.full(n, odds), rng.random(n))
    assert stats.ks_2samp(drawn, walk(rng, np.full(n, odds / 2), np.full(n, 2))[1]).statistic < 0.04


@pytest.fixture(scope="module")
def timed():
    return people(24, 200, timed=True)


@pytest.mark.validate
def test_all_four_parameters_are_recovered_in_spite_of_stray_times(timed):
    table, truth = timed
    table = table.copy()
    table.loc[240:263, "rt"], table.loc[480:503, "rt"], table.loc[720:743, "rt"] = 0.01, 25, np.nan
    fits = pwrl.fit(table, "pwrl", columns=replace(TIMED, deadline=np.inf), **COINS)
    covered = []
    for name, values in truth.items():
        own = fits.squeeze()
        assert stats.spearmanr(own[name], values).statistic > 0.8
        assert np.median(own[name] / values) == pytest.approx(1, abs=0.08)
        covered.append((own[f"{name}_low"] <= values) & (values <= own[f"{name}_high"]))
    assert 0.88 <= np.mean(covered) <= 0.99
    # Both histograms are samples, so they are compared by a two-sample chi-squared test.
    scale = fits.n_times.sum() * (fits.rt[1] - fits.rt[0])
    observed, predicted = (scale * x.squeeze() for x in (fits.observed_times, fits.predicted_times))
    terms = ((observed - predicted) ** 2 / (observed + predicted)).where(observed + predicted > 10)
    assert terms.sum() < stats.chi2.ppf(0.999, terms.count())
    assert "reaction time (s)" in [ax.get_xlabel() for ax in draw(fits, "predictive").axes]


@pytest.mark.parametrize(
    "form", ["no response", *map(slow, ["no time", "no row", "code", "stated"])]
)
def test_a_deadline_does_not_bias_the_bound(form):
    table, _ = people(12, 150, timed=True, bound=np.full(12, 1.8))
    in_time, columns = table.rt < 1.5, TIMED
    assert 0.08 < 1 - in_time.mean() < 0.2
    if form == "no row":
        table = table[in_time]
    elif form == "stated":
        columns = pwrl.Columns(certain=True, rt="rt", deadline=1.5)
    elif form == "no response":
        table.loc[~in_time, ["action", "reward", "rt"]] = np.nan
    else:
        table["rt"] = table.rt.where(in_time, 999 if form == "code" else np.nan)
    fits = pwrl.fit(table, "pwrl", columns=columns, **COINS)
    assert fits.deadline.median() == pytest.approx(1.5, abs=0.05)
    assert fits.bound.median() == pytest.approx(1.8, abs=0.1)
    assert ((fits.bound_low < 1.8) & (fits.bound_high > 1.8)).sum() >= 10


def test_codes_and_anticipations_are_counted_and_are_as_empty_cells(caplog):
    table, _ = people(2, 100, timed=True)
    odd = dict.fromkeys(range(0, 20, 2), 999) | {31: -0.012, 33: 0.05, 35: 0, 37: -1, 39: 40}
    rest, columns = table.rt.drop(list(odd)), replace(TIMED, deadline=np.inf)
    with caplog.at_level("INFO", "pwrl"):
        fits, clean = (
            pwrl.fit(
                table.assign(rt=pd.Series(x).combine_first(rest)), "pwrl", columns=columns, **COINS
            )
            for x in (odd, {31: 0.1, 33: 0.1})
        )
    np.testing.assert_allclose(fits.log_likelihood, clean.log_likelihood)
    assert fits.n_times.values.tolist() == [90, 95]
    assert "13 time(s) are codes" in caplog.text
    assert "2 response(s) are anticipations" in caplog.text


def test_times_that_cannot_be_fitted_are_refused_with_the_remedy(timed):
    table, _ = timed
    for changed, message in (
        (table.assign(rt=table.rt * 1000), r"milliseconds.*/ 1000"),
        (table.assign(action=table.index % 3), "more than two actions.*--offered"),
        (table.assign(action=table.action.where(table.index != 55, 2)), "Row 55.*stray"),
    ):
        with pytest.raises(pwrl.InputError, match=message):
            pwrl.fit(changed, columns=TIMED, **COINS)


def surface(rows, alpha, beta):
    q, total = np.full((2, *np.shape(alpha)), 0.5), 0
    for row in rows.itertuples():
        total = total + special.log_expit(beta * (q[row.action] - q[1 - row.action]))
        q[row.action] += alpha * (row.reward - q[row.action])
    return total


def test_evidence_and_intervals_are_those_of_a_fine_grid():
    table, _ = people(6, 100)
    fits, logits = (
        pwrl.fit(table, "pwrl", columns=PLAIN, **COINS).squeeze(),
        np.linspace(-9, 9, 361),
    )
    alpha, beta = 0.001 + 0.999 * special.expit(logits), 50 * special.expit(logits)
    prior = np.outer(stats.norm.pdf(logits, 0, 1.5), stats.norm.pdf(logits, -np.log(9), 1.5))
    for subject, rows in table.groupby("subject"):
        heights, own = surface(rows, alpha[:, None], beta), fits.isel(subject=subject)
        expected = special.logsumexp(heights, b=prior * 0.05**2)
        assert own.log_evidence == pytest.approx(expected, abs=0.06)
        profile = heights.max(1)
        for end in (own.alpha_low, own.alpha_high):
            loss = profile.max() - np.interp(end, alpha, profile)
            assert loss == pytest.approx(1.92, abs=0.35) or (end in (0.001, 1) and loss < 1.92)


def test_intervals_cover_the_truth_with_60_trials():
    table, truth = people(400, 60)
    fits = pwrl.fit(table, "pwrl", columns=PLAIN, **COINS).squeeze()
    for name in ("alpha", "beta"):
        covered = (fits[f"{name}_low"] <= truth[name]) & (truth[name] <= fits[f"{name}_high"])
        assert 0.9 <= covered.mean() <= 0.98


def test_the_command_finds_a_planted_difference_between_conditions(command, tmp_path):
    off, truth = people(12, 150)
    on, _ = people(12, 150, seed=1, alpha=truth["alpha"], beta=truth["beta"] / 2)
    pd.concat([off.assign(drug="off"), on.assign(drug="=on")]).to_csv(tmp_path / "t.csv")
    options = ("--certain", "--reward-model", "bernoulli", "--learner", "pwrl", "--out", "fit")
    assert command("fit", "t.csv", "--group", "drug", *options)[0] == 0
    found = pd.read_csv(tmp_path / "fit" / "differences.csv", index_col="parameter")
    assert (found.n_paired.tolist(), found.pair.iloc[0]) == ([12, 12], "'=on less off")
    assert (
        found.difference_low["beta"] < -truth["beta"].mean() / 2 < found.difference_high["beta"] < 0
    )
    assert found.difference_low["alpha"] < 0 < found.difference_high["alpha"]
    assert (tmp_path / "fit" / "differences.png").exists()
    groups = pd.read_csv(tmp_path / "fit" / "groups.csv").query("parameter == 'beta'")
    np.testing.assert_allclose(groups.group_mean, truth["beta"].mean() * np.r_[1, 0.5], atol=0.6)


def test_subjects_shrink_toward_their_own_group():
    tables = [people(15, 60, seed=n, alpha=np.full(15, x))[0] for n, x in enumerate((0.1, 0.6))]
    table = pd.concat([x.assign(group=n, subject=x.subject + 15 * n) for n, x in enumerate(tables)])
    columns = pwrl.Columns(certain=True, group="group")
    fits = pwrl.fit(table, "pwrl", columns=columns, **COINS).squeeze()
    truth = np.repeat([0.1, 0.6], 15)
    assert abs(fits.alpha_median - truth).mean() < 0.5 * abs(fits.alpha - truth).mean()
    np.testing.assert_allclose(fits.group_mean.sel(parameter="alpha"), [0.1, 0.6], atol=0.08)
    assert fits.n_paired == 0


@pytest.mark.validate
def test_with_exact_estimates_a_difference_is_about_the_t_tests():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 0.6, 16) + rng.normal([[-2.3], [-2.1]], 0.3, (2, 16))
    bounds = 0.1 + 19.9 * special.expit(logits - 0.5)
    given = {"alpha": np.full(16, 0.3), "beta": np.full(16, 3.0)}
    tables = [
        people(16, 150, n, True, bound=x, **given)[0].assign(g=n) for n, x in enumerate(bounds)
    ]
    columns = pwrl.Columns(certain=True, rt="rt", group="g")
    fits = pwrl.fit(pd.concat(tables), "pwrl", columns=columns, **COINS)
    found, logs = fits.sel(parameter="bound").squeeze(), np.log(bounds)
    expected = np.median(bounds) * np.diff(stats.ttest_rel(*logs).confidence_interval()).item()
    unpaired = np.median(bounds) * np.diff(stats.ttest_ind(*logs).confidence_interval()).item()
    assert found.difference_high - found.difference_low == pytest.approx(expected, rel=0.25)
    assert expected < 0.6 * unpaired


@pytest.mark.validate
def test_the_evidence_finds_a_second_rate_that_the_bic_overcharges():
    task = pwrl.Bandit(means=[[0.75, 0.25]], rho=1, reward_model="bernoulli", trials=100)
    learner = pwrl.Learner(alpha=0.4, alpha_unrewarded=0.12)
    run = pwrl.simulate(task, learner, engine="algorithm", policy=pwrl.Softmax(5), subjects=60)
    learners = {"one": "pwrl", "two": "pwrl+separate-rates"}
    chosen = [
        pwrl.fit(run, learners, select=x, **COINS).frequency.idxmax() for x in ("evidence", "bic")
    ]
    assert chosen == ["two", "one"]


def test_a_parameter_whose_optimum_is_its_bound_ends_there():
    table = pd.DataFrame({"action": [0] * 30, "reward": [1, 0, 0] * 10})
    columns = pwrl.Columns(certain=True, actions=[0, 1])
    fit = pwrl.fit(table, "pwrl+q0", columns=columns, **COINS).squeeze()
    assert (fit.q0.item(), fit.at_bound.item()) == (0, True)


@pytest.mark.validate
def test_persistence_is_recovered_from_a_simulation():
    means = np.broadcast_to([[0.9, 0.1], [0.1, 0.9]], (300, 2, 2))
    task = pwrl.Schedule(
        means=means, rho=0.7, true_state=np.arange(300) // 15 % 2, reward_model="bernoulli"
    )
    runs = {
        str(p): pwrl.simulate(
            task,
            pwrl.Learner(alpha=0.2, persistence=p),
            engine="algorithm",
            policy=pwrl.Softmax(6),
            subjects=8,
        )
        for p in (0.2, 0.8)
    }
    fits = pwrl.fit(runs, "pwrl+persistence", **COINS).squeeze()
    np.testing.assert_allclose(fits.persistence.groupby("group").median(), [0.2, 0.8], atol=0.12)
    assert fits.difference_low.sel(parameter="persistence") > 0.3


@pytest.mark.validate
def test_the_circuits_choices_and_times_are_fitted_and_replayed():
    task = pwrl.Bandit(means=[[0.8, 0.2]], rho=1, reward_model="bernoulli", trials=150)
    circuit, learner = (
        pwrl.PhysiologicalCircuit(),
        pwrl.Learner(alpha=0.2, reward_model="bernoulli"),
    )
    run = pwrl.simulate(task, learner, circuit=circuit, policy=pwrl.Softmax(4), subjects=8)
    # Haste ends the slow races, so the deadline cuts none off.
    fits = pwrl.fit(run, "pwrl", columns=pwrl.Columns(rt="rt", deadline=np.inf), **COINS)
    assert fits.beta.median() == pytest.approx(4, rel=0.3)
    assert 0.05 < fits.non_decision.median() < 0.25

    # These subjects always take the worse action, so the circuit learns that and prefers the other.
    table = pd.DataFrame(
        {"subject": np.arange(8).repeat(150), "prior_0": 1, "action": 1, "reward": 0}
    )
    options = {"circuit": circuit, "choose": True, "columns": pwrl.Columns(actions=[0, 1])}
    led = pwrl.replay(table, learner, beta=4, activity=["action_stn"], **options)
    late = led[led.index % 150 > 30]
    assert abs(late.q_0.mean()) < 0.02
    assert (late.predicted_action == "0").mean() == pytest.approx(special.expit(2), abs=0.05)
    # A simulation of the same offer takes as long when it ends in that action.
    offer = pwrl.Bandit(means=[[0.5, 0]], reward_model="bernoulli", trials=300)
    knowing = pwrl.Learner(alpha=0, q0=[[0.5, 0]], reward_model="bernoulli")
    free = pwrl.simulate(offer, knowing, circuit=circuit, policy=pwrl.Softmax(4), subjects=8)
    expected = free.reaction_time.where(free.choice == 1).mean().item() / 1000
    assert late.predicted_rt.mean() == pytest.approx(expected, rel=0.1)
    assert late.action_stn_choice.mean() == pytest.approx(28, abs=5)
    again = pwrl.replay(run, "pwrl", fits=fits, circuit=circuit, choose=True)
    assert again.predicted_rt.mean() == pytest.approx(again.rt.mean(), rel=0.15)
    with pytest.raises(pwrl.InputError, match="needs a beta"):
        pwrl.replay(table, learner, **options)


def test_a_fit_does_not_depend_on_the_number_of_cores(monkeypatch):
    monkeypatch.setattr("pwrl.experiments.workflows.fit._LONG_FIT", 0)
    table, options = people(3, 30)[0], {"columns": pwrl.Columns(certain=True), **COINS}
    one, two = (pwrl.fit(table, ["pwrl", "pwrl+q0"], workers=n, **options) for n in (1, 2))
    assert one.identical(two)


def test_a_long_fit_knows_a_users_reward_model_in_any_of_its_learners(monkeypatch):
    monkeypatch.setattr("pwrl.experiments.workflows.fit._LONG_FIT", 0)
    monkeypatch.setitem(REWARD_MODELS, "laplace", RewardModel(lambda r, m, v: -abs(r - m)))
    learners = {"usual": "pwrl", "own": pwrl.Learner("pwrl", reward_model="laplace")}
    result = pwrl.fit(people(3, 30)[0], learners, columns=PLAIN, workers=2, q0=0.5, **COINS)
    # With one state, the likelihood of a reward cannot matter.
    np.testing.assert_allclose(*result["log_likelihood"].transpose("learner", ...))


def test_recovery_does_not_depend_on_the_order_of_learners_with_unlike_reward_models():
    table = people(3, 30)[0]
    learners = [(x, pwrl.Learner("pwrl", reward_model=x)) for x in ("normal", "bernoulli")]
    one, other = (
        pwrl.fit(table, dict(x), columns=PLAIN, recover=True, progress=False)["recovered_alpha"]
        for x in (learners, learners[::-1])
    )
    np.testing.assert_allclose(one, other.reindex_like(one))
