"""The layouts and targets are one model, and none of them disturbs the user's Brian2."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import pwrl
from helpers import slow


def run_python(code):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "task",
    [pwrl.Bandit(trials=10), slow(pwrl.Gridworld(map="S.\nDG", episodes=2, max_moves=4))],
    ids=["bandit", "grid"],
)
def test_the_fused_layout_has_the_anatomical_networks_rates(task):
    fused, anatomical = (
        pwrl.simulate(task, circuit=pwrl.Circuit(layout=x), record=pwrl.Recording([1]))
        for x in ("fused", "anatomical")
    )
    for name in fused:
        np.testing.assert_allclose(anatomical[name], fused[name], atol=1e-8, err_msg=name)


def test_without_a_compiler_it_says_so_in_one_line_and_gives_the_same(monkeypatch, caplog):
    task = pwrl.Bandit(trials=2)
    compiled = pwrl.simulate(task, subjects=2)
    monkeypatch.setenv("CXX", "no-such-compiler")
    interpreted = pwrl.simulate(task, subjects=2)
    assert caplog.messages == ["No C++ compiler found: using Brian2's much slower numpy target."]
    np.testing.assert_allclose(interpreted.q, compiled.q, atol=1e-10)


def test_a_subject_does_not_depend_on_the_batch_or_the_workers():
    task = pwrl.Bandit(trials=1100)  # more than one chunk
    batch = pwrl.simulate(task, subjects=40, workers=2)
    assert batch.identical(pwrl.simulate(task, subjects=40, workers=1))
    np.testing.assert_allclose(batch.q[:2], pwrl.simulate(task, subjects=2).q, atol=1e-10)


def test_importing_and_simulating_change_no_global_state():
    run_python("""
        import sys, matplotlib, numpy
        before = matplotlib.rcParams.copy()
        state = numpy.random.get_state()[1].copy(), numpy.geterr(), sys.excepthook
        import pwrl, pwrl.figures
        pwrl.figures.draw(pwrl.compare(pwrl.Bandit(trials=3)))
        assert "brian2" not in sys.modules and "matplotlib.pyplot" not in sys.modules
        assert dict.items(matplotlib.rcParams) == dict.items(before)
        assert (numpy.random.get_state()[1] == state[0]).all()
        assert (numpy.geterr(), sys.excepthook) == state[1:]
    """)


def test_the_user_gets_brian_objects_under_anatomical_names():
    import brian2 as b2

    task = pwrl.Bandit(trials=1)
    for _ in range(2):  # building twice in one process works
        built = pwrl.build_network(task)
    network = built.network
    for name in ("sensory", "cortex", "striatum", "stn", "gp", "output", "thalamus", "likelihood"):
        assert isinstance(network[name], b2.NeuronGroup)
    for name in ("stn_to_gp", "gp_to_stn", "thalamus_to_cortex", "corticostriatal"):
        assert isinstance(network[name], b2.Synapses)
    network.run(built.duration, namespace={})
    expected = pwrl.simulate(task, engine="algorithm").final_q.values.ravel()
    np.testing.assert_allclose(network["corticostriatal"].q[:], expected, atol=1e-6)


def test_the_circuit_and_the_reference_share_no_code(root):
    for folder, forbidden in (
        ("circuit", ["pwrl.learners", "pwrl.experiments"]),
        ("learners", ["pwrl.circuit", "brian2"]),
    ):
        for source in (root / folder).rglob("*.py"):
            imports = [line for line in source.read_text().splitlines() if "import " in line]
            assert not [line for line in imports for name in forbidden if name in line], source
