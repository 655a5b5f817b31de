"""`analyse` and `draw` take a sweep as they take a run."""

import numpy as np
import pytest
import xarray as xr

import pwrl
from pwrl.figures import draw

TASK, RECORD = pwrl.Bandit(trials=20), pwrl.Recording([3, 4], ["stn", "gp"])


@pytest.fixture(scope="module")
def swept():
    over = {"task.rho": [0.9, 0.6, 7], "learner.alpha": [0.1, 0.3]}
    return pwrl.sweep(TASK, over=over, seeds=2, subjects=2, record=RECORD)


def alone(rho, alpha):
    task, learner = pwrl.Bandit(trials=20, rho=rho), pwrl.Learner(alpha=alpha)
    runs = [pwrl.simulate(task, learner, record=RECORD, subjects=2, seed=x) for x in (0, 1)]
    return xr.concat(runs, "subject", data_vars="minimal").assign_coords(subject=range(4))


@pytest.mark.parametrize("name", ["spectrum", "aligned", "learning"])
def test_each_point_has_the_summary_of_its_own_runs_with_the_seeds_as_subjects(swept, name):
    found = pwrl.analyse(swept, name)
    assert found.task_rho.values.tolist() == [0.9, 0.6, 7]
    own = found.sel(task_rho=0.6, learner_alpha=0.3, drop=True)
    xr.testing.assert_allclose(own, pwrl.analyse(alone(0.6, 0.3), name))
    assert all(x.isnull().all() for x in found.sel(task_rho=7).values())  # an invalid point


def test_a_summary_has_a_curve_for_each_point_in_ordered_colours(swept):
    (ax,) = draw(swept.sel(learner_alpha=0.1), "learning").axes
    assert [x.get_text() for x in ax.get_legend().texts] == ["task rho 0.9", "task rho 0.6"]
    np.testing.assert_allclose(
        ax.lines[1].get_ydata(), pwrl.analyse(alone(0.6, 0.1), "learning").y[0]
    )
    (ax,) = draw(swept, "spectrum", populations="stn").axes
    assert len({x.get_color() for x in ax.lines}) == 4


def test_a_view_of_one_run_is_drawn_for_each_point(swept):
    figure = draw(swept.sel(task_rho=0.6), "values")
    assert [x.get_suptitle() for x in figure.subfigs] == ["learner alpha 0.1", "learner alpha 0.3"]
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), alone(0.6, 0.3).q[0, :, 0, 0])
    with pytest.raises(pwrl.InputError, match=r"Every selected point failed.*rho"):
        draw(swept.sel(task_rho=7), "values")


def test_too_many_points_for_a_figure_are_refused():
    many = pwrl.sweep(TASK, over={"task.rho": np.linspace(0.5, 1, 13)}, engine="algorithm")
    with pytest.raises(pwrl.InputError, match="at most 12"):
        draw(many, "learning")


def test_a_spectrum_allows_for_the_sampling_of_its_own_point():
    swept = pwrl.sweep(TASK, over={"record.interval": [0.5, 4]}, record=RECORD)
    for interval in (0.5, 4):
        run = pwrl.simulate(TASK, record=pwrl.Recording([3, 4], ["stn", "gp"], interval))
        found = pwrl.analyse(swept, "spectrum").band_power.sel(record_interval=interval)
        np.testing.assert_allclose(found, pwrl.analyse(run, "spectrum").band_power)
