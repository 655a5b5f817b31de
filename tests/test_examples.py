"""Each example asserts its own main result."""

import ast
import runpy
from importlib import import_module

import numpy as np
import pytest
from scipy import stats

import pwrl
from pwrl.experiments.running import simulation
from pwrl.experiments.running.config import read_config, to_experiment


def run(root, name):
    """Return an example's variables, once it is seen to be short and to use only public names."""
    path = root / "examples" / f"{name}.py"
    source = path.read_text(encoding="utf-8")
    assert len(source.splitlines()) <= 40
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pwrl"):
            assert {x.name for x in node.names} <= set(import_module(node.module).__all__)
        assert not getattr(node, "attr", "").startswith("_")
    return runpy.run_path(str(path))


@pytest.mark.parametrize("name", ["own_population", "own_plasticity", "own_task", "own_learner"])
def test_an_example_is_short_uses_public_names_and_runs(root, name):
    assert run(root, name)


def test_the_oscillator_has_the_published_rates_and_rhythm(root):
    example = run(root, "stn_gp_oscillator")
    rates = [example["healthy"][f"{x}_rate"].mean().item() for x in ("stn", "gp")]
    assert rates == pytest.approx([18.15, 53.69], abs=0.01)
    ill = example["ill"].stn_rate.squeeze()
    rising = ill.time[1:][np.diff(np.sign(ill - ill.mean())) > 0]
    assert 1000 / np.diff(rising).mean() == pytest.approx(20.5, abs=0.2)


def test_the_selection_model_settles_where_it_does_by_hand(root):
    # At rest, stn = 0.25 - gp and gp = 0.2 + 2.7 stn. With one salience of 0.4 only its STN
    # channel is active: stn = 0.65 - gp and gp = 0.2 + 0.9 stn - 0.12.
    resting, active = 0.05 / 3.7, 0.57 / 1.9
    idle = 0.7 * (0.2 + 0.9 * active)
    expected = [[0.7 * (0.2 + 2.7 * resting)] * 3, [idle - 0.28 + 0.3 * 0.12, idle, idle]]
    np.testing.assert_allclose(run(root, "action_selection")["output"][:2], expected, atol=1e-9)


def simulated(root, name, **changes):
    path = root / "examples" / f"{name}.toml"
    assert len(path.read_text(encoding="utf-8").splitlines()) < 10
    config = read_config(path)
    return simulation.run(to_experiment(config | {"task": config["task"] | changes}))


def test_in_the_staircase_a_stop_that_fails_shortens_the_delay(root):
    own = (
        simulated(root, "stop-signal", trials=24)
        .isel(subject=0)
        .dropna("trial", subset=["stop_delay"])
    )
    assert own.sizes["trial"] > 2
    np.testing.assert_array_equal(np.diff(own.stop_delay) < 0, own.responded[:-1])


def test_go_is_learned_for_the_cue_that_pays_and_no_go_for_the_other(root):
    late = simulated(root, "go-no-go").isel(trial=slice(50, None))
    goes = [(late.choice == 1).where(late.true_state == x).mean() for x in (0, 1)]
    assert goes[1] < 0.25 < 0.75 < goes[0]  # softmax of the true values gives 0.05 and 0.95


def test_a_late_reward_brings_a_burst_and_its_omission_a_dip(root):
    result = simulated(root, "late-reward")
    found = pwrl.analyse(result, "aligned", by="rewarded", window=(30, 190)).vta.mean("time")
    assert found.sel(condition=False) < 6 - 3 < 6 + 3 < found.sel(condition=True)


def test_light_favours_its_action_on_the_trials_that_it_shines(root):
    takes = simulated(root, "light").choice == 1
    lit, dark = takes[:, 1::2], takes[:, ::2]
    assert stats.binomtest(int(lit.sum()), lit.size, float(dark.mean()), "greater").pvalue < 0.01


def test_after_a_reversal_the_values_are_the_new_means(root):
    result = simulated(root, "reversal")
    assert abs(result.true_mean[-1] - result.true_mean[0]).max() >= 4
    # A value's sd is sqrt(alpha / 2), which is 0.16.
    np.testing.assert_allclose(result.final_q[0], result.true_mean[-1], atol=4 * 0.16)
