"""In a world the physiological circuit stands still from a response to the deadline."""

import numpy as np

import pwrl
from pwrl.circuit.backend.runner import Runner
from pwrl.figures import draw

WALK = pwrl.Gridworld(map="S.\nDG", episodes=6, max_moves=3)
CIRCUIT = pwrl.PhysiologicalCircuit(warm_up=40, dt=0.5)
FIRST_MOVE = pwrl.Recording([0], ["stn", "action_cortex", "striosome"], interval=1)


def walk(circuit=CIRCUIT, subjects=2, **options):
    return pwrl.simulate(WALK, circuit=circuit, subjects=subjects, **options)


def test_nothing_moves_after_the_response(caplog):
    result = walk(record=FIRST_MOVE)
    assert "stand still" not in caplog.text
    pwrl.analyse(result, "spectrum")
    assert "stand still" in caplog.text
    result = result.isel(subject=0, trial=0)
    onset = CIRCUIT.rest + CIRCUIT.stimulus
    response = onset + float(result.reaction_time)
    for name in (f"{x}_rate" for x in FIRST_MOVE.populations):
        change = abs(result[name].diff("time"))
        assert change.sel(time=slice(onset, response)).max() > 0.01
        assert change.sel(time=slice(response + 4, onset + CIRCUIT.deadline - 3)).max() < 1e-9


def test_a_subject_does_not_depend_on_when_the_program_may_jump_ahead(monkeypatch):
    """It jumps only when all of a batch have responded, and never past a recorded sample."""
    alone = walk()
    others = [walk(subjects=12), walk(record=pwrl.Recording(range(4), ["stn"], interval=1))]
    chunks = Runner._chunks
    monkeypatch.setattr(Runner, "_chunks", lambda self, n, _: chunks(self, n, 2))
    assert alone.responded.any()
    for other in (*others, walk()):
        for name in ("reaction_time", "choice", "posterior", "q"):
            np.testing.assert_array_equal(other[name][:2, : alone.sizes["trial"]], alone[name])


def test_the_methods_say_so_only_where_it_happens():
    sentence = "all else stands still"
    assert sentence in pwrl.equations(CIRCUIT, WALK)
    assert sentence in pwrl.equations(walk())
    assert sentence not in pwrl.equations(CIRCUIT, pwrl.Bandit(means=[[1, 0], [0, 1]]))


def test_the_figure_of_the_activity_says_why_the_rates_are_flat():
    note = " ".join(draw(walk(record=FIRST_MOVE), "activity").get_supxlabel().split())
    assert "wait is not simulated" in note
