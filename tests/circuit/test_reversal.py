"""The switch detector in both circuits."""

import numpy as np
import pytest
from matplotlib.colors import to_hex

import pwrl
from pwrl.figures import draw

MEANS = [[10, 50, 90], [50, 90, 10], [90, 10, 50], [30, 70, 20], [60, 20, 80]]
MANY = pwrl.Switching(means=MEANS, sd=8, rho=0.9, trials=900, switches=[500])
PAIR = pwrl.Switching(rho=0.9, trials=300, switches=[150])
CUSUM = pwrl.Learner("pwrl-cusum", alpha=0.1)


@pytest.mark.parametrize("task", [PAIR, MANY])
def test_the_ideal_circuit_swaps_as_the_algorithm_does(task):
    result = pwrl.compare(task, CUSUM, subjects=4)
    assert result.passed, result.verdict
    assert result.swapped[:, task.switches[0] :].any("trial").all()


@pytest.mark.validate
def test_brian2s_own_objects_swap_too():
    task = pwrl.Schedule(means=[[[2, 0], [0, 9]]] * 3, reward=[9] * 3, prior=[[0.99, 0.01]] * 3)
    learner = pwrl.Learner("pwrl-cusum", q0=[[2, 0], [9, 1]], switch_threshold=6)
    result = pwrl.compare(task, learner, circuit=pwrl.Circuit(layout="anatomical"))
    assert result.passed, result.verdict
    assert result.swapped.values.tolist() == [[0, 1, 0]]


def test_the_physiological_circuit_recovers_where_pwrl_does_not():
    options = {"circuit": pwrl.PhysiologicalCircuit(), "subjects": 16}
    result = pwrl.compare(PAIR, CUSUM, **options)
    assert result.passed, result.verdict
    np.testing.assert_allclose(result.final_q.median("subject").squeeze(), [[6, 2]] * 2, atol=0.3)

    deaf = pwrl.PhysiologicalCircuit(changes={"switch_threshold": 1e9})
    stuck = pwrl.compare(PAIR, CUSUM, **options | {"circuit": deaf})
    assert "drift" in stuck.failed


def test_learning_curves_show_chance_and_the_switch_and_tell_results_apart():
    runs = [pwrl.simulate(MANY, x, engine="algorithm", subjects=8) for x in (CUSUM, "pwrl")]
    figure = draw(runs[0], "learning", label="cusum")
    (ax,) = draw(runs[1], "learning", axes=figure.axes, label="pwrl").axes
    lines, labels = ax.get_legend_handles_labels()
    assert labels == [x.get_text() for x in ax.get_legend().texts] == ["cusum", "pwrl"]
    assert to_hex(lines[0].get_color()) != to_hex(lines[1].get_color())
    assert lines[0].get_ydata()[-1] > 0.6 > 0.3 > lines[1].get_ydata()[-1]
    assert any(np.allclose(x.get_ydata(), 1 / 3) for x in ax.lines)
    assert any(np.allclose(x.get_xdata(), 500) for x in ax.lines)
