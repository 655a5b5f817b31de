"""A subject's result depends on nothing but the experiment, and an intervention on its trials."""

from dataclasses import replace

import numpy as np
import pytest

import pwrl
from helpers import on_no_trial, slow
from pwrl.circuit.backend.runner import Runner

SEEDS = (1, 3)
TRIALS = 12
CIRCUITS = {
    "ideal": pwrl.Circuit(),
    "physiological": pwrl.PhysiologicalCircuit(warm_up=40, deadline=1200),
}
both_circuits = pytest.mark.parametrize("circuit", CIRCUITS.values(), ids=CIRCUITS)


def draw_schedule(random):
    return pwrl.Schedule(
        means=random.uniform(0, 4, (TRIALS, 2, 2)),
        rho=random.uniform(0.6, 0.95),
        labels=random.permutation(["ill", "well"] * (TRIALS // 2)).tolist(),
    )


def draw_task(random):
    schedule = draw_schedule(random)
    others = [
        pwrl.Bandit(means=random.uniform(0, 6, random.integers(2, 18)), trials=TRIALS),
        pwrl.RandomDots(threshold=random.uniform(0.7, 0.95), duration=200, trials=TRIALS),
        pwrl.Gridworld(map="S.\nDG", episodes=TRIALS, max_moves=3),
    ]
    return schedule if random.random() < 0.5 else others[random.integers(3)]


def draw_interventions(random, circuit):
    """One of every kind, each strong enough to be seen."""
    size, is_ideal = random.uniform(0.5, 1), isinstance(circuit, pwrl.Circuit)
    territory = None if is_ideal else "state"
    kinds = [
        pwrl.Scale("stn", 1 - size / 2),
        pwrl.Scale("gp->stn", 1 - size / 4),
        pwrl.Stimulate("output", size, channels=[0], rate=100, width=5, territory=territory),
        pwrl.Dopamine(positive=1 - size, offset=size, shared=True),
        pwrl.Delay("cortex->striatum", int(4 * size)),
        pwrl.Noise(["thalamus"], size / 10),
    ]
    clinical = [pwrl.Depletion(size), pwrl.Levodopa(size), pwrl.DeepBrainStimulation(size)]
    return kinds if is_ideal else kinds + clinical


def draw_trials(random):
    return sorted(random.choice(range(1, TRIALS), 4, replace=False).tolist())


def assert_same(result, other, trials=slice(None)):
    for name in ("posterior", "q", "choice", "reward", "in_range", "reaction_time"):
        if name in result:
            n = min(result.sizes["trial"], other.sizes["trial"])
            own, theirs = (x[name][:2, :n][:, trials].astype(float) for x in (result, other))
            np.testing.assert_allclose(theirs, own, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    "circuit", [CIRCUITS["ideal"], slow(CIRCUITS["physiological"])], ids=CIRCUITS
)
def test_a_subject_does_not_depend_on_how_the_run_is_organised(
    circuit, random, monkeypatch, tmp_path
):
    task = draw_task(random)
    changes = [replace(x, trials=draw_trials(random)) for x in draw_interventions(random, circuit)]
    options = {"circuit": circuit, "interventions": changes, "policy": pwrl.Softmax(2)}
    alone = pwrl.simulate(task, subjects=2, workers=1, **options)

    assert_same(alone, pwrl.simulate(task, subjects=35, workers=2, **options))
    record = pwrl.Recording(draw_trials(random), ["stn"], interval=1)
    assert_same(alone, pwrl.simulate(task, subjects=2, record=record, **options))

    swept = {"over": {}, "subjects": 2, "out": tmp_path, "workers": 1} | options
    pwrl.sweep(task, seeds=[1], **swept)
    assert_same(alone, pwrl.sweep(task, seeds=[1, 0], **swept).sel(seed=0))

    chunks, length = Runner._chunks, int(random.integers(1, 4))
    monkeypatch.setattr(Runner, "_chunks", lambda self, n, _: chunks(self, n, length))
    assert_same(alone, pwrl.simulate(task, subjects=2, **options))


@both_circuits
def test_an_intervention_acts_on_exactly_the_trials_that_it_names(circuit, random):
    """Nothing is learned here, so a trial should look like one of a run that has it throughout."""
    task, kinds = draw_schedule(random), draw_interventions(random, circuit)

    def rates(number, **when):
        # The others stay, on no trial, so that one build serves all.
        changes = [
            replace(x, **when) if n == number else on_no_trial(x) for n, x in enumerate(kinds)
        ]
        result = (
            pwrl.simulate(
                task,
                pwrl.Learner(alpha=0, q0=[[3, 1], [1, 2]]),
                circuit=circuit,
                policy=pwrl.Softmax(2),
                interventions=changes,
                record=pwrl.Recording(range(TRIALS), interval=1),
            )
            .sel(time=slice(200, None))
            .pad(time=(0, 3500))
            .isel(time=slice(3500))
            .fillna(0)
        )
        names = [name for name in result if name.endswith("_rate")]
        return np.hstack([result[name].values.reshape(TRIALS, -1) for name in names])

    never = rates(None)
    for number, kind in enumerate(kinds):
        always, trials = rates(number), draw_trials(random)
        # A change of dopamine shows only on a trial with a response.
        tells = abs(always - never).mean(-1) > 1e-3
        assert tells.sum() >= TRIALS - 3, kind
        for when, named in (
            ({"trials": trials}, np.isin(range(TRIALS), trials)),
            ({"labels": "ill"}, np.equal(task.labels, "ill")),
        ):
            sometimes, first = rates(number, **when), named.argmax()
            np.testing.assert_array_equal(sometimes[:first], never[:first], err_msg=str(kind))
            to_always, to_never = (abs(sometimes - x).mean(-1) for x in (always, never))
            is_like_always = to_always < to_never
            np.testing.assert_array_equal(is_like_always[tells], named[tells], err_msg=str(kind))


@both_circuits
def test_an_intervention_changes_no_trial_before_its_first(circuit, random):
    task, first = draw_schedule(random), int(random.integers(2, TRIALS - 2))
    changes = [replace(x, trials=range(first, TRIALS)) for x in draw_interventions(random, circuit)]
    plain, changed = (
        pwrl.simulate(task, circuit=circuit, policy=pwrl.Softmax(2), interventions=x, subjects=2)
        for x in ((), changes)
    )
    assert_same(plain, changed, slice(first))
    assert abs(plain.q - changed.q)[:, first].max() > 1e-3


def test_means_and_band_powers_do_not_depend_on_the_recordings_interval(random):
    """The pulses' harmonics are far stronger than anything in the band."""
    frequency, band = random.uniform(90, 180), (random.uniform(5, 12), random.uniform(20, 33))
    changes = [pwrl.Depletion(0.8), pwrl.DeepBrainStimulation(0.9, rate=frequency)]
    options = {"circuit": pwrl.PhysiologicalCircuit(warm_up=40), "interventions": changes}
    found = []
    for interval in (1, 2, 5, 10):
        record = pwrl.Recording([0], ["stn", "gp"], interval)
        result = pwrl.simulate(pwrl.FreeRun(6000, actions=1), record=record, **options)
        inner = result.sel(time=slice(1000, 5899))
        spectrum = pwrl.analyse(inner, "spectrum", band=band)
        found.append([result.stn_rate.mean(), *spectrum.band_power.values])
        assert result.stn_rate.min() >= 0
    means, stn, gp = np.transpose(found)
    np.testing.assert_allclose(means, means[0], rtol=0.01)
    # The pulses have a power of thousands, of which a trace leaks in at the window's ends.
    np.testing.assert_allclose(gp, gp[1], rtol=0.1)
    assert stn.max() < 2
    with pytest.raises(pwrl.InputError, match="resolve nothing above 33"):
        pwrl.analyse(result, "spectrum", band=(13, 40))
    with pytest.raises(pwrl.InputError, match="left out"):
        pwrl.analyse(result.isel(time=slice(0, None, 2)), "spectrum", band=(2, 8))


@both_circuits
def test_an_offset_in_the_rewards_moves_the_values_and_nothing_else(circuit, random):
    means, offset = np.array([[2.0, 0], [0, 2]]), 10 ** random.uniform(1, 4)

    def run(lowest):
        """The physiological circuit counts from the end of its range that is nearest to 0."""
        own = circuit
        if isinstance(circuit, pwrl.PhysiologicalCircuit):
            own = replace(circuit, reward_range=(lowest, lowest + 2))
        task = pwrl.Bandit(means=means + lowest, trials=TRIALS)
        return pwrl.simulate(task, circuit=own, policy=pwrl.Softmax(2), subjects=2)

    for low in (0, -2):
        plain, moved = (run(low + x) for x in (0, -offset if low else offset))
        np.testing.assert_array_equal(moved.choice, plain.choice)
        np.testing.assert_allclose(moved.posterior, plain.posterior, atol=1e-3)
        np.testing.assert_allclose(moved.q + (offset if low else -offset), plain.q, atol=2e-3)


def test_an_intervention_has_the_same_effect_early_and_late(random):
    factor, amplitude = random.uniform(0.6, 0.8), random.uniform(0.2, 0.4)
    task, record = pwrl.Bandit(trials=200), pwrl.Recording([2, 3, 198, 199], "stn")

    def effect(circuit, factor, amplitude):
        changes = [pwrl.Scale("stn", factor), pwrl.Stimulate("stn", amplitude)]
        result = pwrl.simulate(
            task, circuit=circuit, interventions=changes, record=record, subjects=8
        )
        rest = result.stn_rate.sel(time=slice(150, 240)).mean(["subject", "time", "state"])
        return rest.values.reshape(2, 2).mean(1) - 20

    for doses in ((factor, 0), (1, amplitude)):
        early, late = effect(pwrl.PhysiologicalCircuit(), *doses)
        assert abs(early) > 1
        assert late == pytest.approx(early, rel=0.2)
    early, late = effect(pwrl.PhysiologicalCircuit(freeze_homeostasis=False), 1, amplitude)
    assert abs(late) < 0.3 * abs(early)


@pytest.mark.validate
def test_the_parkinsonian_rhythm_does_not_depend_on_the_step(random):
    task, loss = pwrl.Bandit(means=np.eye(2), trials=3), random.uniform(0.92, 1)
    powers = []
    for dt in (1, 0.25):
        result = pwrl.simulate(
            task,
            circuit=pwrl.PhysiologicalCircuit(dt=dt, warm_up=40, neurons=0),
            interventions=[pwrl.Depletion(loss)],
            record=pwrl.Recording([2], "gp"),
        )
        powers.append(pwrl.analyse(result, "spectrum", phase="choice").band_power.item())
    assert powers[0] == pytest.approx(powers[1], rel=0.05)
    assert powers[1] > 10
