"""Circuits as values: mistakes are caught as they are written, and any circuit runs."""

import json
import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pwrl
from pwrl.circuit import (
    Check,
    CustomCircuit,
    Latch,
    Parameter,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
)
from pwrl.circuit.description.expressions import check_expression
from pwrl.experiments.running.config import to_experiment

IDEAL = pwrl.Circuit()
MINE = Population("mine", 10)
# Confidence weighting, as the least that a circuit can be.
BARE = CustomCircuit(dt=1).add(
    Phase("only", 60),
    Population("seen", 2, "prior"),
    Readout("posterior", "seen"),
    Plasticity("q", "q + learning_rate * chosen * seen * (reward - q)", start="q0"),
)
MATRIX = [[1, -0.5], [0.25, 0], [2, 1]]
# Every pattern, a delay, a transfer, both kinds of noise, and parameters by channel and subject.
EVERYTHING = BARE.add(
    Parameter("gain", [1, 2], channels="state", sd=0.1),
    Parameter("double", [3, 5], channels="subject"),
    Population("mixed", 2, channels=3),
    Population("summed", 2, channels=1),
    Population("rivals", 2, "gain * input"),
    Population(
        "late", 4, "input + double + 0.1 * xi", transfer="20 * tanh(x)", neurons=50, unit="Hz"
    ),
    Trace("area", "(time > 10) * input / 50", channels=3, lasting=True),
    Projection("seen", "mixed", pattern=MATRIX),
    Projection("mixed", "summed", 0.5, pattern="pooled"),
    Projection("seen", "rivals", pattern="others"),
    Projection("rivals", "late", -1, delay=7),
    Projection("mixed", "area", delay=3),
    Latch("midway", "summed", "only", every=25),
    Readout("kept", "midway + total(area)"),
    Check("lopsided", "seen > 0.9", "one state was too likely", "Lower rho."),
)
RECORD_ALL = {"record": pwrl.Recording([1, 2], interval=1), "subjects": 2}


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: Population("my unit", 5), "identifier .* not 'my unit'"),
        (lambda: Population("a;system()", 5), "identifier"),
        (lambda: Population("exp", 5), "'exp' is reserved"),
        (lambda: Population("mine", 5, "1; exit(0)"), "drive of population 'mine' cannot be"),
        (lambda: Population("mine", 5, "__import__('os')"), "has only numbers"),
        (lambda: Population("mine", 5, channels="states"), "Did you mean 'state'"),
        (lambda: Population("mine", 5, unit="mV"), "Unknown .*unit of population 'mine'.*Hz"),
        (lambda: Population("mine", 5, neurons=10), "needs a rate in Hz"),
        (lambda: IDEAL.add(Population("stn", 5)), "'stn' is repeated"),
        (lambda: IDEAL.add(Projection("stn", "gp")), "'stn->gp' is repeated"),
        (lambda: IDEAL.add(Parameter("reward", 1)), "'reward' is repeated"),
        (lambda: IDEAL.add(Parameter("hold_duration", 1)), "one that every circuit has"),
        (
            lambda: IDEAL.add(MINE, Projection("stm", "mine")),
            "Unknown population 'stm'. Did you mean 'stn'",
        ),
        (
            lambda: IDEAL.add(replace(MINE, drive="thetta")),
            "'mine': Unknown name 'thetta'. Did you mean 'theta'",
        ),
        (lambda: IDEAL.add(replace(MINE, drive="input / ms")), "'ms' is a unit"),
        (lambda: IDEAL.add(replace(MINE, drive="system(1)")), "Unknown function 'system'"),
        (lambda: IDEAL.add(replace(MINE, drive="maximum(1)")), "takes 2 argument"),
        (lambda: IDEAL.add(replace(MINE, drive="stn")), r"Add Projection\('stn', 'mine'\)"),
        (lambda: IDEAL.add(replace(MINE, drive="total(prior, action)")), "no such channels"),
        (
            lambda: IDEAL.add(replace(MINE, channels=1), Projection("stn", "mine")),
            "channel for each state",
        ),
        (
            lambda: IDEAL.add(MINE, Projection("stn", "mine", port="other")),
            "no use of the port 'other'",
        ),
        (lambda: IDEAL.add(replace(MINE, tau=0.1)), "below the time step"),
        (lambda: IDEAL.add(Readout("mine", "stn", at="rewrd")), "Did you mean 'reward'"),
        (lambda: IDEAL.replace(Plasticity("qq", "q")), "Unknown part 'qq'. Did you mean 'q'"),
        (lambda: IDEAL.remove("gpe"), "Did you mean 'gp'"),
        (lambda: IDEAL.remove("belief"), "Unknown .*'belief'|Unknown name"),
        (
            lambda: pwrl.describe(pwrl.Bandit(), circuit=BARE.remove("q")),
            "needs a Readout or Plasticity 'q'",
        ),
        (
            lambda: pwrl.describe(pwrl.Bandit(means=np.eye(2)), circuit=BARE),
            "'action' that is one number",
        ),
        (lambda: pwrl.simulate(pwrl.Bandit(means=[1, 2, 3]), circuit=EVERYTHING), "shape"),
        (
            lambda: pwrl.simulate(pwrl.Bandit(), circuit=BARE.add(Readout("choice", "1"))),
            "another use",
        ),
        (
            lambda: pwrl.simulate(pwrl.Bandit(), circuit=EVERYTHING, subjects=3),
            "no value for subject 2",
        ),
    ],
)
def test_a_mistake_gets_one_message_that_names_it(write, message):
    with pytest.raises(pwrl.InputError, match=message):
        write()


@given(st.text("ab1.+-*/()<=,;{}[]\"'#\\\n _:&|~@eéif", max_size=12))
def test_nothing_but_arithmetic_passes_for_an_expression(text):
    try:
        accepted = check_expression("It", text)
    except pwrl.InputError:
        return
    assert re.fullmatch(r"[\w .+\-*/()<=,]+", accepted, re.ASCII)


def test_a_circuit_of_ones_own_matches_its_algorithm_and_replays():
    assert pwrl.compare(pwrl.Bandit(trials=200), "confidence-weighted", circuit=BARE).passed
    assert pwrl.compare(pwrl.Bandit(trials=200), "pwrl", circuit=BARE).failed.startswith(
        "posterior"
    )
    table = pd.DataFrame({"prior_0": [0.25], "prior_1": [0.75], "reward": [2.0]})
    row = pwrl.replay(table, pwrl.Learner(alpha=0.5, q0=0), circuit=BARE).iloc[0]
    assert (row.q_0, row.q_1) == pytest.approx((0.25, 0.75))


@pytest.fixture(scope="module")
def everything():
    return pwrl.simulate(pwrl.Bandit(trials=4), circuit=EVERYTHING, **RECORD_ALL)


def test_each_pattern_settles_where_it_should_by_hand(everything):
    end = everything.isel(recorded_trial=0, trial=1, time=-1)
    mixed = np.maximum(end.prior.values @ np.transpose(MATRIX), 0)
    np.testing.assert_allclose(end.mixed_rate, mixed, atol=1e-9)
    np.testing.assert_allclose(end.summed_rate, 0.5 * mixed.sum(-1), atol=1e-9)
    gains = end.rivals_rate / end.prior.values[:, ::-1]
    assert 0 < abs(gains - [1, 2]).min() <= abs(gains - [1, 2]).max() < 0.4
    assert (gains[0] != gains[1]).all()
    assert everything.late_rate.attrs["units"] == "Hz"
    assert everything.kept.dims == ("subject", "trial")


@pytest.mark.parametrize("how", [{"layout": "anatomical"}, {"target": "numpy"}], ids=str)
def test_every_layout_and_target_gives_the_same(everything, how):
    other = pwrl.simulate(pwrl.Bandit(trials=4), circuit=replace(EVERYTHING, **how), **RECORD_ALL)
    for name in everything:
        np.testing.assert_allclose(other[name], everything[name], atol=1e-9, err_msg=name)


def test_a_run_does_not_depend_on_how_it_is_cut_into_chunks(everything):
    whole = pwrl.simulate(pwrl.Bandit(trials=4), circuit=EVERYTHING, subjects=2)
    np.testing.assert_allclose(whole.kept, everything.kept, atol=1e-12)


def test_ones_own_check_raises_with_its_remedy():
    with pytest.raises(pwrl.OperatingRangeError, match=r"too likely\. Lower rho"):
        pwrl.simulate(pwrl.Bandit(rho=0.95), circuit=EVERYTHING, subjects=2)


def test_the_result_stores_a_description_and_parameters_that_make_it_again(everything, tmp_path):
    pwrl.save(everything, tmp_path / "result.nc")
    stored = pwrl.load(tmp_path / "result.nc")
    assert to_experiment(json.loads(stored.parameters)).circuit == EVERYTHING
    parts = json.loads(stored.description)["parts"]
    assert [x["delay"] for x in parts if x.get("target") == "late"] == [7]


def test_own_numbers_are_swept_by_name_without_a_new_build(everything, caplog):
    over = {
        "circuit.mixed->summed.weight": [1.0, 2.0],
        "circuit.double": [[0, 1], [2, 3]],
        "circuit.rivals->late.delay": [20],
    }
    with caplog.at_level(logging.INFO, "pwrl"):
        result = pwrl.sweep(
            pwrl.Bandit(trials=4), circuit=EVERYTHING, over=over, workers=1, **RECORD_ALL
        )
    assert "Compiling" not in caplog.text
    np.testing.assert_allclose(result.summed_rate[1], 2 * result.summed_rate[0], atol=1e-12)
    assert result.late_rate[:, 1].mean() > result.late_rate[:, 0].mean() + 2


def test_poisson_noise_has_the_variance_of_so_many_neurons():
    cells = Population("cells", 5, "40", neurons=200, unit="Hz", start=40)
    run = pwrl.simulate(
        pwrl.Bandit(trials=400),
        circuit=BARE.add(cells),
        record=pwrl.Recording(range(1, 400), "cells", 1),
    )
    rate = run.cells_rate.values[0].reshape(-1, 2)
    # 40 Hz / (200 * 1 ms), through Euler steps of a 5 ms synapse, which keep a ninth of it.
    np.testing.assert_allclose(rate.var(0), 40 / 0.2 / 9, rtol=0.06)
    np.testing.assert_allclose(rate.mean(0), 40, atol=0.3)
    assert abs(np.corrcoef(rate.T)[0, 1]) < 0.05


@pytest.mark.validate
def test_large_populations_run_for_many_subjects():
    crowd = [Population(f"crowd{n}", 2, str(n), channels=3200) for n in range(12)]
    circuit = BARE.add(*crowd, Readout("last", "total(crowd11)"))
    np.testing.assert_allclose(
        pwrl.simulate(pwrl.Bandit(trials=1), circuit=circuit, subjects=32).last, 35_200
    )


def test_removing_a_population_takes_its_projections_and_its_checks():
    parts = pwrl.describe(pwrl.Bandit(), circuit=IDEAL.remove("likelihood"))
    assert not [name for name in parts if re.search(r"\blikelihood\b", name)]
    assert "surprise" in parts
    assert IDEAL.add(MINE, Projection("stn", "mine")).remove("mine") == IDEAL


def test_the_back_end_names_no_nucleus(root):
    for source in (root / "circuit" / "backend").rglob("*.[pc][yp]*"):
        if source.suffix != ".pyc":
            assert not re.search(
                r"(?i)\b(striatum|stn|thalamus|belief|dopamine|cortex)\b", source.read_text()
            )


def test_every_function_and_uneven_beats_have_their_values_by_hand():
    formulas = {
        "abs(-v) + sign(-v) + floor(v) + int(-v) + v % 1": 2.5 - 1 + 2 - 2 + 0.5,
        "sin(v) + cos(v) + tanh(v) + v**0.5": np.sin(2.5) + np.cos(2.5) + np.tanh(2.5) + 2.5**0.5,
        "own + sqrt(v**2)": 5,  # of two trials; Brian2 rewrites it with abs
        "(v > 2) / 3 + (v > 2 and not v > 3)": 4 / 3,
    }
    parts = [Readout(f"f{n}", x.replace("own", f"f{n}")) for n, x in enumerate(formulas)]
    circuit = CustomCircuit(dt=1).add(
        Phase("first", 3),
        Phase("second", 4900),
        Parameter("v", 2.5),
        Readout("posterior", "prior"),
        Plasticity("q", "q", start="q0"),
        Readout("beats", "beats + 1", at="second", every=49),
        Readout("last", "time", at="second", every=49),
        *parts,
    )
    result = pwrl.simulate(pwrl.Bandit(trials=2), circuit=circuit).isel(subject=0, trial=-1)
    np.testing.assert_allclose([result[x.name] for x in parts], list(formulas.values()), 1e-14)
    assert (result.beats, result.last) == (200, 3 + 99 * 49)
