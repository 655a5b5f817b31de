import errno
import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import pwrl
from helpers import slow
from pwrl._streams import batches
from pwrl.cli import main
from pwrl.experiments.running.points import as_simulation

TASK = pwrl.Bandit(trials=30)
GRID = {"over": {"task.rho": [0.6, 0.9], "engine": ["circuit", "algorithm"]}, "seeds": [3, 4]}
SLOW = """
engine = "algorithm"
keep = []
task.trials = 3000
sweep."learner.q0" = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
"""


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "parts").glob("*.nc")}


@pytest.fixture(scope="module")
def serial():
    return pwrl.sweep(TASK, workers=1, **GRID)


def test_each_point_is_the_simulation_with_its_parameters(serial):
    point = serial.sel(task_rho=0.9, engine="circuit", seed=4)
    np.testing.assert_array_equal(point.q, pwrl.simulate(pwrl.Bandit(trials=30, rho=0.9), seed=4).q)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (TASK, {"circuit": pwrl.PhysiologicalCircuit(warm_up=3), "record": pwrl.Recording([2])}),
        (pwrl.Gridworld(map="S.\nDG", episodes=3), {"engine": "algorithm"}),
    ],
)
def test_seeds_that_run_side_by_side_give_what_each_gives_alone(task, options):
    result = pwrl.sweep(task, over={}, seeds=range(5, 17), subjects=3, workers=1, **options)
    for seed in (5, 14, 16):
        alone = pwrl.simulate(task, subjects=3, seed=seed, **options)
        xr.testing.assert_allclose(as_simulation(result.sel(seed=seed)), alone, atol=1e-9)


def test_one_seeds_failure_spares_those_beside_it():
    circuit = pwrl.circuit.CustomCircuit().add(
        pwrl.circuit.Phase("only", 1),
        pwrl.circuit.Readout("posterior", "prior"),
        pwrl.circuit.Plasticity("q", "q + 0 * prior * chosen", start="q0"),
        pwrl.circuit.Check("rich", "reward > 6", "the reward was high", "Pay less."),
    )
    task = pwrl.Bandit(trials=1)
    rewards = pwrl.sweep(task, over={}, seeds=12, engine="algorithm").reward.squeeze()
    result = pwrl.sweep(task, over={}, seeds=12, circuit=circuit)
    assert 0 < (rewards > 6).sum() < 12
    np.testing.assert_array_equal(result.failure != "", rewards > 6)


@given(st.lists(st.integers(0, 99), unique=True), st.integers(1, 9), st.integers(1, 9))
def test_batches_hold_everyone_once_in_order_and_are_full(seeds, n_subjects, width):
    dealt = list(batches(seeds, range(n_subjects), width))
    everyone = [(x.seed, subject) for batch in dealt for x in batch for subject in x.subjects]
    assert everyone == list(itertools.product(seeds, range(n_subjects)))
    for batch in dealt[:-1]:
        assert [n for x in batch for n in range(width)[x.places]] == list(range(width))


def test_the_number_of_workers_changes_nothing_and_none_is_left(serial):
    assert pwrl.sweep(TASK, workers=2, **GRID).identical(serial)
    assert not [x for x in psutil.Process().children(True) if "popen_loky" in str(x.cmdline())]


def test_a_real_cluster_gives_the_same(serial):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(processes=True, **options) as cluster:
        assert pwrl.sweep(TASK, client=cluster.scheduler_address, **GRID).identical(serial)
        with distributed.Client(cluster) as client:
            assert pwrl.sweep(TASK, client=client, **GRID).identical(serial)
            assert client.status == "running"


def test_only_missing_and_damaged_parts_run_again(tmp_path, serial):
    pwrl.sweep(TASK, out=tmp_path, workers=1, **GRID)
    before = stamps(tmp_path)
    lost, damaged = sorted(before)[:2]
    (tmp_path / "parts" / lost).unlink()
    (tmp_path / "parts" / damaged).write_bytes(b"half a file")
    assert pwrl.sweep(TASK, out=tmp_path, workers=1, **GRID).identical(serial)
    assert {x for x, stamp in stamps(tmp_path).items() if stamp != before[x]} == {lost, damaged}
    assert pwrl.load(tmp_path / "sweep.nc").equals(serial)


def test_a_changed_configuration_is_not_mixed_with_old_parts(tmp_path):
    pwrl.sweep(TASK, out=tmp_path, workers=1, **GRID)
    changed = pwrl.sweep(TASK, pwrl.Learner(alpha=0), out=tmp_path, workers=1, **GRID)
    assert (changed.q == 4).all()


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, serial):
    write, written = Path.write_bytes, []

    def fill_up(path, data):
        if path.suffix == ".partial" and len(written) >= 3:
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        written.extend([path] * (path.suffix == ".partial"))
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(OSError, match="No space left"):
            pwrl.sweep(TASK, out=tmp_path, workers=1, **GRID)
    assert len(list((tmp_path / "parts").iterdir())) == 3
    assert pwrl.sweep(TASK, out=tmp_path, workers=1, **GRID).identical(serial)


@pytest.fixture
def default_ctrl_c():
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("default_ctrl_c")
@pytest.mark.parametrize(("blow", "status"), [("ctrl-c", 130), slow("worker", 2), ("parent", -9)])
def test_an_interrupted_command_leaves_no_process_and_resumes(tmp_path, blow, status):
    (tmp_path / "slow.toml").write_text(SLOW)
    command = [sys.executable, "-m", "pwrl", "sweep", "slow.toml", "--out", ".", "--workers", "2"]
    process = psutil.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while not stamps(tmp_path) and process.poll() is None:
        time.sleep(0.02)
    children = process.children(recursive=True)
    if blow == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        (
            process
            if blow == "parent"
            else next(x for x in children if "popen_loky" in str(x.cmdline()))
        ).kill()
    stderr = process.communicate(timeout=120)[1]
    assert process.returncode == status
    assert "Traceback" not in stderr
    assert all(
        x.status() == psutil.STATUS_ZOMBIE for x in psutil.wait_procs(children, timeout=5)[1]
    )

    done = stamps(tmp_path)
    assert 0 < len(done) < 12
    with chdir(tmp_path):
        assert main(command[3:-2]) == 0
    assert done.items() <= stamps(tmp_path).items()
    last = pwrl.simulate(pwrl.Bandit(trials=3000), pwrl.Learner(q0=11), engine="algorithm")
    np.testing.assert_array_equal(pwrl.load(tmp_path / "sweep.nc").final_q[-1, 0], last.final_q)


def test_a_failing_point_is_recorded_and_the_rest_go_on():
    result = pwrl.sweep(TASK, over={"circuit.settle": [10, 500, -1]}, workers=1).squeeze("seed")
    unsettled, fine, invalid = result.failure.values
    assert "had not settled" in unsettled
    assert not fine
    assert "Circuit.settle must be" in invalid
    assert result.q.isnull().all(["subject", "trial", "state", "action"]).values.tolist() == [
        True,
        False,
        True,
    ]


def test_points_of_different_shapes_are_padded():
    over = {"task.trials": [2, 4], "task.means": [[1, 2], [1, 2, 3]]}
    result = pwrl.sweep(TASK, over=over, engine="algorithm", workers=1)
    assert result.posterior.notnull().sum(
        ["seed", "subject", "trial", "state"]
    ).values.tolist() == [[4, 6], [8, 12]]


def test_the_amount_of_an_intervention_can_be_swept():
    result = pwrl.sweep(
        TASK,
        interventions=[pwrl.Dopamine(negative=0)],
        over={"interventions.0.positive": [0, 1]},
        workers=1,
    )
    assert (result.final_q == 4).all(["seed", "subject", "state", "action"]).values.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": {"task.roh": [0.6]}}, "Did you mean 'rho'"),
        ({"over": {}, "seeds": 9000, "subjects": 32, "record": pwrl.Recording(range(30))}, "GB"),
        ({"over": {"task.rho": 0.6}}, "must be a list"),
        ({"over": {"interventions.0.factor": [1]}}, "interventions"),
        ({"over": {"task.rho": np.linspace(0.5, 1, 1000)}, "subjects": 10**6}, r"about [\d,.]+ GB"),
    ],
)
def test_a_bad_sweep_is_refused_at_once(options, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.sweep(TASK, **options)


def test_a_gridworld_sweep_keeps_its_map(tmp_path):
    task = pwrl.Gridworld(map="S.G", episodes=2)
    pwrl.sweep(task, over={"task.slip": [0, 0.5]}, engine="algorithm", out=tmp_path, workers=1)
    assert pwrl.load(tmp_path / "sweep.nc").symbol[0, 0].values.tolist() == ["S", ".", "G"]
