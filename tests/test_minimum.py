"""One pass through every dependency. CI runs it on their lowest versions too."""

import errno

import gymnasium as gym
import numpy as np
import pytest

import pwrl
from pwrl.figures import draw, save


def test_a_sweep_is_saved_resumed_and_drawn(tmp_path):
    options = {"over": {"task.rho": [0.6, 0.9]}, "out": tmp_path, "workers": 2}
    result = pwrl.sweep(pwrl.Bandit(trials=20), **options)
    assert pwrl.sweep(pwrl.Bandit(trials=20), **options).equals(pwrl.load(tmp_path / "sweep.nc"))
    save(draw(result), tmp_path / "sweep.png")
    assert result.in_range.all()


def test_a_table_is_fitted_and_drawn(tmp_path):
    task = pwrl.Bandit(means=[[0.9, 0.1], [0.1, 0.9]], reward_model="bernoulli", trials=200)
    run = pwrl.simulate(task, pwrl.Learner(alpha=0.3), engine="algorithm", policy=pwrl.Softmax(5))
    run["prior_0"] = run.prior.isel(state=0, drop=True)
    run[["prior_0", "choice", "reward"]].to_dataframe().to_csv(tmp_path / "t.csv")
    columns = pwrl.Columns(derive=["action=choice"])
    fits = pwrl.fit(tmp_path / "t.csv", ["pwrl+q0"], reward_model="bernoulli", columns=columns)
    assert fits.beta.item() == pytest.approx(5, abs=2)
    assert draw(fits, "predictive").axes


def test_a_gymnasium_world():
    world = pwrl.World.from_gymnasium(gym.make("FrozenLake-v1", is_slippery=False), gamma=0.5)
    np.testing.assert_allclose(world.optimal_q()[0].max(), 0.5**5)


def test_a_cache_without_locks_names_the_remedy(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setenv("PWRL_CACHE", str(tmp_path))
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    with pytest.raises(pwrl.PwrlError, match="Set PWRL_CACHE"):
        pwrl.simulate(pwrl.Bandit(trials=1))
