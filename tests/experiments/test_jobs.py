"""The one runner, and that each workflow resumes and takes a cluster through it."""

import importlib
import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pwrl
from pwrl._fingerprint import fingerprint
from pwrl._system import count_workers
from pwrl.experiments.fitting.simulated import trials_of
from pwrl.experiments.running import jobs as runner
from pwrl.experiments.running.jobs import Jobs

CIRCUIT = pwrl.PhysiologicalCircuit()
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"subject": np.arange(160) // 40, "block": np.arange(160) // 20}
    | {name: RANDOM.integers(2, size=160) for name in ("action", "reward")}
).assign(arm=lambda x: x.subject % 2)
HASTE = pwrl.Finding("haste", lambda circuit: circuit.haste + np.arange(3), 5, 7)
FIT = {"held_out": True, "columns": pwrl.Columns(certain=True, group="arm")}
WORKFLOWS = {
    "sweep": partial(pwrl.sweep, pwrl.Bandit(trials=9), over={"task.rho": [0.6, 0.7, 0.8]}),
    "score": partial(pwrl.score, findings=[HASTE], only=["haste", "STN at rest"]),
    "calibration": partial(pwrl.calibrate, CIRCUIT, [HASTE], {"haste": (0, 20)}),
    "fit": partial(pwrl.fit, TABLE, "pwrl", **FIT),
}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_workflow_resumes_here_what_a_cluster_began(name, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("pwrl.experiments.fitting.moments._RESAMPLES", 20)
    with monkeypatch.context() as patch:
        patch.setattr(Jobs, "_pool", None)
        patch.setattr("pwrl.experiments.fitting.estimates.search", None)
        patch.setattr("pwrl.circuit.backend.runner.prepare", None)
        far = WORKFLOWS[name](out=tmp_path, client=cluster)
    assert pwrl.load(tmp_path / f"{name}.nc").equals(far)

    parts = sorted((tmp_path / "parts").iterdir())
    parts[0].unlink()
    written, write = [], runner.write_sealed
    monkeypatch.setattr(runner, "write_sealed", lambda *x: written.append(x[0]) or write(*x))
    assert WORKFLOWS[name](out=tmp_path, workers=1).identical(far)
    assert written == parts[:1]
    assert WORKFLOWS[name](out=tmp_path, workers=1, fresh=True).identical(far)
    assert sorted(written[1:]) == parts


def square(x, fails=()):
    if x in fails:
        raise KeyboardInterrupt
    return xr.Dataset({"y": x**2, "cores": count_workers(None)})


def test_each_job_is_saved_as_it_ends_and_a_repeated_one_runs_once(tmp_path):
    calls = [partial(square, x, fails=[3]) for x in (1, 2, 2, 3, 4)]
    with pytest.raises(KeyboardInterrupt), Jobs("", tmp_path, workers=1) as jobs:
        jobs.map(calls)
    assert sorted(pwrl.load(x).y.item() for x in (tmp_path / "parts").iterdir()) == [1, 4]


def test_jobs_share_the_cores_and_one_that_cannot_be_sent_runs_here():
    lock = threading.Lock()
    with Jobs("", workers=2) as jobs:
        assert [x.cores for x in jobs.map([partial(square, 1)])] == [2]
        found = jobs.map(
            [partial(square, 2), lambda: square(3 + lock.locked()), partial(square, 4)]
        )
    assert [(x.y, x.cores) for x in found] == [(4, 1), (9, 2), (16, 1)]


def test_a_job_is_known_by_all_of_its_trials():
    def key(table):
        return fingerprint(trials_of(table, FIT["columns"], None))

    changed = [
        TABLE.assign(**{x: TABLE[x].mask(TABLE.index == 7, 1 - TABLE[x])})
        for x in ("action", "reward", "block")
    ]
    assert key(TABLE) == key(TABLE.assign(note="unused"))
    assert len({key(TABLE), *map(key, changed), key(TABLE.assign(arm=1 - TABLE.arm))}) == 5


def test_the_jobs_of_a_study_have_the_same_keys_in_each_process(tmp_path):
    for hash_seed in "12":
        command = [sys.executable, "-m", "pwrl", "figures", "online-em", "--quick", "--out", "."]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        subprocess.run([*command, "--workers", "1"], cwd=tmp_path, env=environment, check=True)
    assert len(list((tmp_path / "parts").iterdir())) == 2


def test_every_row_of_a_table_is_in_its_digest():
    one, other = (pd.DataFrame({"reward": [x, 1]}, index=[0, 0]) for x in (5, 9))
    assert fingerprint(one) == fingerprint(one.copy()) != fingerprint(other)


def test_the_source_of_an_installed_class_is_in_its_digest(tmp_path, monkeypatch):
    (file := tmp_path / "site-packages" / "labtask.py").parent.mkdir()
    file.write_text("class Task:\n    pays = 5\n")
    monkeypatch.syspath_prepend(file.parent)
    before = fingerprint(task := importlib.import_module("labtask").Task())
    assert fingerprint(task) == before
    file.write_text("class Task:\n    pays = 9\n")
    assert fingerprint(task) != before
