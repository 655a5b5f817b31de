"""A script, run by Brian2 without pwrl, gives what `simulate` gives."""

import ast
import os
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pwrl
from helpers import slow
from networks import BARE, CHOICES, WARMED_UP, draw_network, with_events
from pwrl.circuit import (
    CustomCircuit,
    Define,
    Latch,
    Parameter,
    Population,
    Projection,
    Readout,
    Trace,
)
from pwrl.circuit.brian.names import spelt

SEEDS = (2, 8)
RUN = """
import pickle, runpy, sys
sys.modules["pwrl"] = None
made = runpy.run_path("model.py")
rates = {x.source.name: x.rate_[:].T for x in made["monitors"]}
made["figure"].canvas.draw()
pickle.dump((made["results"], rates), open("made.pickle", "wb"))
"""
BRIEF = pwrl.Circuit(
    dt=1, stimulus=60, hold=40, reward=40, settle=60, plasticity=20, check_range=False
)


@pytest.fixture
def run(tmp_path):
    def run(text):
        (tmp_path / "model.py").write_text(text, encoding="utf-8")
        options = {"cwd": tmp_path, "env": os.environ | {"MPLBACKEND": "agg"}, "text": True}
        done = subprocess.run([sys.executable, "-c", RUN], capture_output=True, **options)
        assert not done.returncode, done.stderr[-3000:]
        assert "WARNING" not in done.stderr
        return pickle.loads((tmp_path / "made.pickle").read_bytes())

    return run


@pytest.fixture
def assert_same(run):
    def assert_same(task, learner=None, subject=0, **options):
        trials, rates = run(pwrl.brian2_script(task, learner, subject=subject, **options))
        record = pwrl.Recording([task.shape[0] - 1], interval=options["circuit"].dt)
        result = pwrl.simulate(task, learner, record=record, subjects=subject + 1, **options)
        own = result.isel(subject=subject, recorded_trial=0)
        for name in trials[0].keys() & own.data_vars.keys() if trials else ():
            found = np.reshape([x[name] for x in trials], own[name].shape)
            np.testing.assert_allclose(found, own[name], 1e-9, 1e-9, err_msg=name)
        for name, rate in rates.items():
            expected = own[f"{name.removeprefix('own_')}_rate"].dropna("time")
            expected = expected.transpose("time", "state", "action", ..., missing_dims="ignore")
            found = rate[:-1].reshape(expected.shape)
            np.testing.assert_allclose(found, expected, 1e-9, 1e-9, err_msg=name)
        return result

    return assert_same


def without_noise(circuit, task):
    for part in pwrl.describe(task, circuit=circuit).values():
        if isinstance(part, Population) and "xi" in part.drive:
            circuit = circuit.replace(replace(part, drive=part.drive.replace("xi", "0")))
    return circuit


@pytest.mark.parametrize(
    ("task", "learner"),
    [
        (pwrl.Bandit(trials=3), None),
        (replace(CHOICES, trials=4, delay=(20, 60)), pwrl.Learner(persistence=0.7, alpha=0.3)),
        slow(pwrl.Bandit(trials=4, means=[1, 4, 6]), "pwrl-variance"),
        slow(pwrl.Switching(trials=12, switches=[6]), "pwrl-cusum"),
        slow(pwrl.Bandit(trials=3), "winner-takes-all"),
        slow(pwrl.Bandit(trials=3), "belief-td"),
    ],
)
def test_the_ideal_circuit(assert_same, task, learner):
    result = assert_same(task, learner, circuit=BRIEF, subject=2, seed=5)
    assert np.ptp(result.final_q.values) > 0


def test_the_physiological_circuit_with_its_homeostasis_and_a_disease(assert_same):
    changes = [pwrl.Depletion(0.7), pwrl.DeepBrainStimulation(0.5, when="total(stn) > 35")]
    options = {"circuit": replace(WARMED_UP, neurons=0), "interventions": changes}
    result = assert_same(pwrl.Bandit(trials=1), subject=1, **options)
    assert 0.05 < result.deepbrainstimulation1_share[1] < 0.95


@pytest.mark.validate
def test_the_physiological_circuit_as_it_chooses(assert_same):
    task = pwrl.Schedule(prior=[[0.9, 0.1]] * 2, means=[[[1, 0], [0, 1]]] * 2, sd=0.2)
    circuit = replace(WARMED_UP, neurons=0, motor_delay=20, deadline=1500)
    learner, policy = pwrl.Learner(q0=[[0.9, 0.1], [0.4, 0.6]]), pwrl.Softmax(8)
    result = assert_same(task, learner, circuit=without_noise(circuit, task), policy=policy)
    assert result.responded.all()


@pytest.mark.validate
def test_the_physiological_circuit_at_rest(assert_same):
    assert_same(pwrl.FreeRun(330, actions=1), circuit=replace(WARMED_UP, neurons=0))


def test_a_random_network_with_its_interventions(assert_same, random):
    circuit = with_events(draw_network(random), random)
    circuit = circuit.add(Projection("ramp", "unit0", 0.3, delay=4, name="feed"))
    cells = [x for x in circuit.added if isinstance(x, Population)]
    circuit = circuit.replace(
        *(replace(x, drive=x.drive.replace("xi", "0"), neurons=None) for x in cells)
    )
    matrices = [x for x in circuit.added if not isinstance(getattr(x, "pattern", ""), str)]
    circuit = circuit.replace(*(replace(x, weight=0.1) for x in matrices))
    changes = [
        pwrl.Stimulate("unit1", 2, phase="late", window=(3, 15), waveform=[1, 3, 2]),
        pwrl.Stimulate("unit3", 5, rate=130, width=0.3, channels=[1], when="total(unit0) > 1"),
        pwrl.Scale("unit2", 0.5, trials=[2]),
        pwrl.Delay("feed", 9, trials=[1]),
    ]
    assert_same(pwrl.Bandit(trials=3), circuit=circuit, interventions=changes)


def test_awkward_circuits(assert_same):
    """Each few parts are a case of their own, such as one definition at two ports."""
    circuit = BARE.add(
        *(Population(x, 5, f"{n + 1} + prior") for n, x in enumerate(("pre", "post", "a"))),
        Define("square", "input**2"),
        *(Population(x, 5, "total(square)", channels=1) for x in ("one", "other")),
        *(Projection("pre", "one"), Projection("post", "other")),
        Population("b", 5, "input + from_a + 8 / -1 * n_states + 30 * (time / dt == 26) + 20"),
        *(Projection("a", "b", 2), Projection("a", "b", 3, name="a_to_b")),
        *(Projection("pre", "b"), Projection("post", "b", port="from_a")),
        Population("lit", 5, "1", transfer="x + prior"),
        Readout("first", "lit", "start"),
        Parameter("pair", [1, 2], channels="state"),
        Latch("wide", "3", start="pair"),
        Readout("summed", "total(wide)"),
    )
    assert_same(pwrl.Bandit(trials=2), circuit=circuit)
    assert_same(pwrl.Bandit(trials=1), circuit=replace(circuit, target="numpy"))


def test_noise_has_the_distribution_that_it_has_in_simulate(run):
    circuit = CustomCircuit(dt=1).add(
        Population("white", 10, "5 + 2 * xi", channels=400),
        Population("growing", 10, "5 + x * xi / 2", channels=400, transfer="x"),
        Population("spiking", 10, "40", channels=400, neurons=100, unit="Hz"),
        Population("disturbed", 10, "5", channels=400),
    )
    options = {"circuit": circuit, "interventions": [pwrl.Noise("disturbed", 0.3, interval=2)]}
    _, rates = run(pwrl.brian2_script(pwrl.FreeRun(600), **options))
    result = pwrl.simulate(pwrl.FreeRun(600), record=pwrl.Recording(interval=1), **options)
    for name, rate in rates.items():
        own, theirs = rate[100:600], result[f"{name}_rate"].values[0, 0, 100:]
        # Each has about 400 * 500 / 20 independent samples, which give an sd to within 1%.
        assert own.mean() == pytest.approx(theirs.mean(), abs=0.06 * theirs.std()), name
        assert own.std() == pytest.approx(theirs.std(), rel=0.04), name
        kept = [np.corrcoef(x[5:].ravel(), x[:-5].ravel())[0, 1] for x in (own, theirs)]
        assert kept[0] == pytest.approx(kept[1], abs=0.03), name


def test_names_and_notes_stay_text(assert_same):
    note = 'one\nraise SystemExit(3)\r""" \\ \x0c \u2028 é {dt} coding: rot13'
    names = ["rate", "np", "volt", "channels", "N", "lambda_1", "a_syn", "EOF", "delete", "print"]
    circuit = BARE.add(
        *(Parameter(x, n + 1, note=note, unit=note, source=note) for n, x in enumerate(names)),
        Define("network", "rate + np", note=note),
        Latch("results", "volt * prior", note=note),
        Trace("name", "cos(time)", note=note),
        Population("tell", 5, " + ".join([*names, "network", "results", "name"]), note=note),
        Population("clip", 5, note=note),
        Projection("tell", "clip", "N", delay=2, note=note),
    )
    assert_same(pwrl.Bandit(trials=2), circuit=circuit)
    assert "raise" not in ast.unparse(ast.parse(pwrl.brian2_script(pwrl.Bandit(), circuit=circuit)))


def test_every_name_that_brian2_has_a_use_for_is_respelt():
    """If this fails with a new Brian2, add its new names to circuit/brian/names.py."""
    code = """
import brian2 as b2
from brian2.core import functions, namespace
group = b2.NeuronGroup(1, "")
synapses = b2.Synapses(group, group)
own = [*dir(group), *group.variables, *dir(synapses), *synapses.variables]
print(*own, *namespace.DEFAULT_UNITS, *functions.DEFAULT_FUNCTIONS, *functions.DEFAULT_CONSTANTS)
"""
    found = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert len(found) > 1000
    possible = (x for x in found if re.fullmatch(r"[A-Za-z]\w*(?<!_)(?<!_pre)(?<!_post)", x))
    assert [x for x in possible if spelt(x) == x] == ["dt"] * found.count("dt")


def test_the_real_network_has_the_equations_of_the_script():
    code = """
import pwrl
task, circuit = pwrl.Bandit(trials=1), pwrl.PhysiologicalCircuit(warm_up=0)
script = " ".join(pwrl.brian2_script(task, circuit=circuit).split())
network = pwrl.build_network(task, circuit=circuit).network
for name in ("stn", "gp", "cortex", "thalamus"):
    equations = network[name].user_equations
    assert "xi_spikes" in equations.stochastic_variables and "pwrl" not in str(equations)
    assert equations["rate"].dim.get_dimension("s") == -1
    for line in (equations["x"], equations["noise"], equations[name + "_bias"]):
        assert line.expr.code.replace(" + (external + inlets)", "") in script, line
assert network["stn_to_gp"].summed_updaters["from_stn_post"].expression.code in script
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("task", "circuit", "message"),
    [
        (pwrl.Gridworld(), pwrl.Circuit(), "Gridworld"),
        (pwrl.RandomDots(), pwrl.Circuit(), "RandomDots"),
        (pwrl.StopSignal(), pwrl.PhysiologicalCircuit(), "StopSignal"),
        (pwrl.Bandit(trials=10**7), pwrl.Circuit(), "fewer trials"),
        (pwrl.Bandit(), BARE.add(Population("p", 5), Projection("p", "p", delay=2.6)), "multiple"),
        (
            pwrl.Bandit(),
            BARE.add(Population("p", 5), Projection("p", "p", pattern=np.eye(3))),
            "shape",
        ),
        (pwrl.Bandit(), BARE.add(Population("p", 5, "1", transfer="x / total(x + 1)")), "'p'"),
    ],
)
def test_what_a_script_cannot_hold_is_refused_by_name(task, circuit, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.brian2_script(task, circuit=circuit)


def test_the_command_writes_the_same_text(command, tmp_path):
    (tmp_path / "own.toml").write_text("seed = 3\n[task]\ntrials = 2")
    assert command("export", "own.toml", "--subject", 1, "--out", "model.py")[0] == 0
    expected = pwrl.brian2_script(pwrl.Bandit(trials=2), subject=1, seed=3)
    assert (tmp_path / "model.py").read_text() == expected
    assert command("export", "own.toml", "--out", "own.toml")[0] == 2
