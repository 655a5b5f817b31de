"""Saved work is reused only if it is intact and still true, and padding is no data."""

import importlib
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import norm

import pwrl
from helpers import slow
from pwrl._fingerprint import fingerprint
from pwrl._own_code import is_users
from pwrl.experiments.running import jobs
from pwrl.figures import draw
from pwrl.learners import add_reward_model
from pwrl.learners.rewards import REWARD_MODELS

TASK, GRID = pwrl.Bandit(trials=30), pwrl.Gridworld(map="S.D\n..G", episodes=6)
PLAIN = {"over": {}, "engine": "algorithm", "workers": 1}
CUT_OFF = 1


def huber(reward, mean, variance):
    error = np.abs(reward - mean)
    return -np.where(error < CUT_OFF, error**2 / 2, CUT_OFF * (error - CUT_OFF / 2))


@pytest.fixture(autouse=True)
def _forget_models():
    yield
    REWARD_MODELS.pop("mine", None)


def test_a_redefined_reward_model_is_computed_again(tmp_path, monkeypatch):
    def sweep(shift):
        add_reward_model("mine", huber, lambda p, mean, variance: mean + shift + ndtri(p))
        task = pwrl.Bandit(trials=30, reward_model="mine")
        swept = pwrl.sweep(task, out=tmp_path, **PLAIN)
        np.testing.assert_array_equal(swept.q[0], pwrl.simulate(task, engine="algorithm").q)
        return len(list((tmp_path / "parts").iterdir()))

    assert [sweep(0), sweep(0), sweep(1)] == [1, 1, 2]
    monkeypatch.setattr(sys.modules[__name__], "CUT_OFF", 3)
    assert sweep(1) == 3


def test_edited_source_makes_parts_and_figures_stale(command, tmp_path, monkeypatch):
    def stamps():
        pwrl.sweep(TASK, out=tmp_path, **PLAIN)
        assert command("figures", "exploration", "--quick", "--out", ".")[0] == 0
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("parts/*.nc")}

    first = stamps()
    assert stamps() == first
    monkeypatch.setattr(jobs, "package_digest", lambda: "edited")
    assert len(stamps().keys() - first.keys()) == 2


def test_the_digest_follows_every_source_file(tmp_path):
    from pwrl._fingerprint import source_digest

    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "model.py").write_text("gain = 1")
    before = source_digest.__wrapped__(tmp_path)
    (tmp_path / "deep" / "model.py").write_text("gain = 2")
    assert source_digest.__wrapped__(tmp_path) != before


def test_a_part_that_is_damaged_inside_is_computed_again(tmp_path):
    whole = pwrl.sweep(TASK, out=tmp_path, **PLAIN)
    (part,) = (tmp_path / "parts").iterdir()
    values = whole.final_q.values.tobytes()
    assert values in part.read_bytes()
    part.write_bytes(part.read_bytes().replace(values, bytes(16)))
    assert pwrl.sweep(TASK, out=tmp_path, **PLAIN).identical(whole)


def test_a_subclass_is_kept():
    @dataclass(frozen=True, kw_only=True)
    class Rich(pwrl.Bandit):
        def draw(self, random, subjects, trials):
            drawn = super().draw(random, subjects, trials)
            return drawn | {"payoff": drawn["payoff"] + 100}

    options = {"over": {"task.rho": [0.6, 0.9]}, "engine": "algorithm", "workers": 2}
    np.testing.assert_allclose(
        pwrl.sweep(Rich(trials=30), **options).reward, pwrl.sweep(TASK, **options).reward + 100
    )


def test_plain_means_ignore_padding_and_a_whole_result_keeps_its_types():
    swept, group = pwrl.sweep(GRID, over={}, seeds=4, workers=1), pwrl.simulate(GRID, subjects=4)
    for result in (swept, group):
        assert result.in_range.mean() == 1
        assert result.in_range.count() == result.episode_moves.sum() == (result.cell >= 0).sum()
    task = pwrl.Gridworld(map="SG", rho=1)
    result = pwrl.sweep(task, over={"task.episodes": [2, 8]}, engine="algorithm", workers=1)
    assert result.reached_goal.mean(["seed", "subject", "episode"]).values.tolist() == [1, 1]
    assert result.episode_moves.min() >= 1
    whole = pwrl.sweep(TASK, over={}, seeds=2, workers=1)
    assert (whole.in_range.dtype, whole.choice.dtype) == (bool, np.int32)


def test_rules_are_swept_by_name_and_a_point_is_a_result():
    over = {"learner": ["pwrl", "winner-takes-all"], "task.slip": [0, 0.3]}
    result = pwrl.sweep(GRID, over=over, seeds=2, engine="algorithm", workers=1)
    point = result.sel(learner="winner-takes-all", task_slip=0.3, seed=1)
    alone = pwrl.simulate(
        pwrl.Gridworld(map=GRID.map, episodes=6, slip=0.3),
        "winner-takes-all",
        engine="algorithm",
        seed=1,
    )
    assert pwrl.regret(point).equals(pwrl.regret(alone))
    np.testing.assert_array_equal(*(draw(x).axes[0].lines[0].get_ydata() for x in (point, alone)))
    with pytest.raises(pwrl.InputError, match=r"Select one point.*seed=0"):
        pwrl.regret(result.sel(learner="pwrl", task_slip=0))


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


def test_a_cluster_gets_code_from_the_users_own_module_and_their_circuit(
    cluster, tmp_path, monkeypatch
):
    (tmp_path / "only_here.py").write_text(
        "SCALE = 2\ndef density(r, m, v):\n    return -abs(r - m) / SCALE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    add_reward_model("mine", importlib.import_module("only_here").density)
    learner, address = pwrl.Learner(reward_model="mine"), cluster.scheduler_address
    far = pwrl.sweep(TASK, learner, over={}, engine="algorithm", client=address)
    np.testing.assert_array_equal(far.q[0], pwrl.simulate(TASK, learner, engine="algorithm").q)
    circuit = pwrl.Circuit().add(
        pwrl.circuit.Parameter("mine", 1), pwrl.circuit.Readout("echo", "mine")
    )
    echoes = pwrl.sweep(TASK, circuit=circuit, over={"circuit.mine": [3, 4]}, client=address).echo
    assert echoes.mean(["seed", "subject", "trial"]).values.tolist() == [3, 4]


@pytest.mark.parametrize("trouble", [slow("stops"), "lacks pwrl"])
def test_a_troubled_scheduler_gives_one_message(cluster, command, tmp_path, monkeypatch, trouble):
    import distributed

    (tmp_path / "c.toml").write_text(
        'engine = "algorithm"\nseeds = 30\nsubjects = 200\ntask.trials = 5000\nkeep = []'
    )
    if trouble == "stops":
        monkeypatch.setattr(
            "pwrl.experiments.running.jobs.write_sealed",
            lambda *_: cluster.sync(cluster.scheduler.close),
        )
    else:

        def refuse(*_, **__):
            raise ModuleNotFoundError("No module named 'pwrl'")

        monkeypatch.setattr(distributed.scheduler, "deserialize", refuse)
    status, _, stderr = command("sweep", "c.toml", "--scheduler", cluster.scheduler_address)
    assert status == 2
    assert stderr.splitlines()[-1].split("\r")[-1].startswith("pwrl: The Dask")


@dataclass(slots=True)
class Slotted:
    gain: float


@pytest.mark.parametrize(
    "make",
    [
        lambda x: pd.DataFrame({"gain": [x]}),
        lambda x: pd.Series([x]),
        lambda x: Path(str(x)),
        Slotted,
        Fraction,
        np.random.default_rng,
        lambda x: [pair := [[1], [2]], pair[x - 1]],
    ],
)
def test_a_fingerprint_sees_inside_any_object(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_fingerprint_ignores_numpys_global_generator_and_an_unassigned_variable():
    def rule():
        return norm.cdf(later)

    before = fingerprint(rule)
    np.random.random()  # noqa: NPY002
    assert fingerprint(rule) == before
    later = 1
    assert fingerprint(rule) != before


def test_a_fingerprint_of_a_script_is_the_same_in_each_run_until_a_file_beside_it_changes(tmp_path):
    (tmp_path / "run.py").write_text(
        "import dataclasses, pwrl\nfrom pwrl._fingerprint import fingerprint\n"
        "@dataclasses.dataclass(frozen=True, kw_only=True)\nclass Own(pwrl.Bandit):\n"
        "    def draw(self, *x):\n        import helper\n"
        "print(fingerprint({'kind': Own}))"
    )

    def digest(helper):
        (tmp_path / "helper.py").write_text(helper)
        return subprocess.check_output([sys.executable, "run.py"], cwd=tmp_path)

    assert digest("a = 1") == digest("a = 1") != digest("a = 2")


def test_a_package_installed_for_one_user_is_not_their_own_code():
    module = ModuleType("other")
    module.__file__ = "/home/me/.local/lib/python3.11/site-packages/other.py"
    assert not is_users(module)
    module.__file__ = "/home/me/study/other.py"
    assert is_users(module)
