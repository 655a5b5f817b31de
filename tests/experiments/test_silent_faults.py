"""Analyses, tasks and saved work give the right value, or say why they cannot."""

import subprocess
import sys
import textwrap

import gymnasium as gym
import numpy as np
import pytest
import xarray as xr

import pwrl
from pwrl._system import progress_bar
from pwrl.learners import add_rule
from pwrl.learners.rules import RULES

TASK = pwrl.Bandit(trials=20)


@pytest.fixture(autouse=True)
def _forget_rules():
    yield
    RULES.pop("mine", None)


@pytest.fixture(scope="module")
def recorded():
    return pwrl.simulate(TASK, record=pwrl.Recording([3, 4], "cortex"))


def script(folder, code, *arguments):
    (folder / "study.py").write_text(textwrap.dedent(code))
    command = [sys.executable, "-B", "study.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("onset", [0, 400, 1000])
def test_a_burst_has_the_same_power_wherever_it_lies_in_the_trial(recorded, onset):
    time = recorded.time
    burst = np.sin(2 * np.pi * time / 50).where((time >= onset) & (time < onset + 200), 0)
    result = recorded.assign(cortex_rate=xr.ones_like(recorded.cortex_rate) * burst)
    result = result.assign_coords(time=time.values)  # as these are not smoothed
    power = pwrl.analyse(result, "spectrum", band=(0, 250)).band_power
    assert power.item() == pytest.approx(0.5 * 200 / 1200, rel=1e-6)


def test_a_selection_does_not_shift_an_aligned_view(recorded):
    whole = pwrl.analyse(recorded, "aligned", window=(-100, 100))
    later = recorded.sel(time=slice(100, None))
    assert pwrl.analyse(later, "aligned", window=(-100, 100)).identical(whole)
    second = pwrl.analyse(recorded.sel(state=[1]), "aligned", channel=1)
    assert second.identical(pwrl.analyse(recorded, "aligned", channel=1))
    one = pwrl.analyse(recorded.sel(trial=slice(4, None)), "aligned", channel=0, window=(0, 2))
    assert one.cortex[0, 0] == recorded.cortex_rate.sel(recorded_trial=4, time=400, state=0)


@pytest.mark.parametrize(
    ("view", "options", "message"),
    [
        ("spectrum", {"band": (30, 13)}, "lower first"),
        ("spectrum", {"band": (200, 300)}, "nothing above 167"),
        ("spectrum", {"band": (13.2, 13.4)}, "none in the band"),
        ("aligned", {"window": (100, -100)}, "lower first"),
    ],
)
def test_an_empty_span_is_refused(recorded, view, options, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.analyse(recorded, view, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: gym.wrappers.ClipReward(x, 0, 0.5),
        lambda x: gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TransformReward(x, abs)),
        lambda x: gym.wrappers.StickyAction(x, 0.5),
    ],
)
def test_a_wrapper_that_changes_an_environment_is_refused(wrap):
    with pytest.raises(pwrl.InputError, match=r"wrapper (Clip|Transform|Sticky)"):
        pwrl.World.from_gymnasium(wrap(gym.make("FrozenLake-v1")))


def test_an_environments_time_limit_is_kept_and_its_lack_is_told(caplog):
    env = gym.make("CliffWalking-v1")
    assert pwrl.World.from_gymnasium(gym.wrappers.TimeLimit(env, 7)).max_moves == 7
    assert not caplog.messages
    pwrl.World.from_gymnasium(env)
    assert "Give max_moves" in caplog.text


def test_labels_that_differ_only_in_case_are_refused(tmp_path):
    (tmp_path / "s.csv").write_text("mean_0,label\n1,drug\n1,saline\n1,Drug\n")
    with pytest.raises(pwrl.InputError, match=r"Line 4.*'Drug' may be an earlier one"):
        pwrl.Schedule.from_table(tmp_path / "s.csv")
    task = pwrl.Schedule(means=[[1], [1]], labels=["drug", "Drug"])
    with pytest.raises(pwrl.InputError, match="Spell them alike"):
        pwrl.simulate(task, interventions=[pwrl.Scale("stn", 0, labels="drug")])


@pytest.mark.parametrize("name", ["prior", "reward", "error", "q0"])
def test_a_rule_cannot_change_its_trial(name):
    def halving(q, trial):
        array = getattr(trial, name)
        array *= 0.5
        return q

    add_rule("mine", halving)
    with pytest.raises(pwrl.InputError, match="read-only"):
        pwrl.simulate(TASK, "mine", engine="algorithm")


def test_a_rule_that_raises_loses_only_its_own_point(tmp_path):
    def fragile(q, trial):
        return q + 1 / float(trial.alpha.max())

    add_rule("mine", fragile)
    over = {"learner.alpha": [0.5, 0, 1]}
    result = pwrl.sweep(TASK, "mine", over=over, engine="algorithm", out=tmp_path, workers=1)
    assert result.final_q[:, 0, 0, 0, 0].values.tolist()[::2] == [44, 24]
    assert "fragile" in result.failure[1].item()
    assert "ZeroDivisionError" in result.failure[1].item()
    assert len(list((tmp_path / "parts").iterdir())) == 2


def test_saved_parts_follow_the_users_packages_and_are_announced(tmp_path):
    code = """
        import functools, sys, pwrl, lab.maths
        from pathlib import Path

        @functools.cache
        def unit():
            return 1

        def rule(q, trial):
            from lab import other
            return q + unit() * lab.maths.step() + other.STEP + float(Path("step.txt").read_text())

        if __name__ == "__main__":
            pwrl.learners.add_rule("mine", rule)
            options = {"engine": "algorithm", "out": "out", "fresh": "fresh" in sys.argv}
            task, over = pwrl.Bandit(trials=1), {"task.rho": [0.6, 0.7]}
            workers = 2 if "pool" in sys.argv else 1
            print(pwrl.sweep(task, "mine", over=over, workers=workers,
            **options).final_q.mean().item())
    """
    (tmp_path / "lab").mkdir()

    def run(*arguments, maths=1, other=10, file=100):
        (tmp_path / "lab" / "maths.py").write_text(f"def step():\n    return {maths}")
        (tmp_path / "lab" / "other.py").write_text(f"STEP = {other}")
        (tmp_path / "step.txt").write_text(str(file))
        done = script(tmp_path, code, *arguments)
        return float(done.stdout) - 4, "2 of 2 parts are reused" in done.stderr

    assert run("pool") == (111, False)
    assert run(maths=2) == (112, False)
    assert run(other=20) == (121, False)
    assert run(file=200) == (111, True)
    assert run("fresh", file=200) == (211, False)


def test_a_plugin_imports_its_neighbour_and_its_fault_is_one_message(command, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "next_door.py").write_text("def rule(q, trial):\n    return q[99]")
    (tmp_path / "code" / "plugin.py").write_text(
        "import next_door, pwrl\npwrl.learners.add_rule('mine', next_door.rule)"
    )
    (tmp_path / "c.toml").write_text('engine = "algorithm"\nlearner = "mine"')
    status, _, stderr = command("simulate", "c.toml", "--plugin", "code/plugin.py")
    assert status == 2
    assert "next_door.py, line 2): IndexError" in stderr


@pytest.mark.parametrize("limit", [2_000, 200_000])
def test_a_write_past_the_limit_on_file_size_names_its_path(tmp_path, limit):
    pytest.importorskip("resource")
    pwrl.simulate(TASK)
    (tmp_path / "c.toml").write_text("task.trials = 2000")
    code = f"""
        import resource
        from pwrl.cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        assert main(["simulate", "c.toml"]) == 2
    """
    (message,) = script(tmp_path, code).stderr.strip().splitlines()
    assert "/" in message


def test_a_sweep_draws_its_figure_with_the_target_on_its_axis(command, tmp_path):
    (tmp_path / "c.toml").write_text(
        'task.trials = 20\ninterventions = [{kind = "scale", target = "stn", factor = 1}]\n'
        'sweep = {"interventions.0.factor" = [0.5, 1]}'
    )
    assert command("sweep", "c.toml", "--out", "out", "--workers", 1)[0] == 0
    assert (tmp_path / "out" / "sweep.png").exists()
    summary = pwrl.analyse(pwrl.load(tmp_path / "out" / "sweep.nc"), "sweep")
    assert summary.xlabel == "scale of stn: factor"


def test_slips_in_saving_loading_and_naming_are_explained(recorded, tmp_path, caplog):
    pwrl.save(recorded, tmp_path / "run.nc")
    assert not caplog.messages
    pwrl.save(recorded, tmp_path / "run.csv")
    assert "is a NetCDF file" in caplog.text
    with pytest.raises(pwrl.InputError, match=r"is a folder.*run\.nc"):
        pwrl.load(tmp_path)
    add_rule("mine", lambda q, trial, decay: q, decay=(0.1, 0, 1))
    with pytest.raises(pwrl.InputError, match=r"parameters=\{'decay': 0.2\}"):
        pwrl.Learner("mine", decay=0.2)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_progress_bar_needs_a_terminal(monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert progress_bar(1, "run", "trial", True).disable != is_terminal
