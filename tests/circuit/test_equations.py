"""The Methods of any circuit, in both formats."""

import re
import shutil
import subprocess

import pytest

import pwrl
from pwrl.circuit import CustomCircuit, Parameter, Population, inhibits

AWKWARD = r"50% of a|b & <i>$x_1$</i> \input{gone} *τ* µV ~ é 猫"
OWN = CustomCircuit(dt=1).add(
    Parameter("gain", 1 / 3, unit="Hz^2", source=AWKWARD, note="[see](me)\n\n# two"),
    Population("my_cell", 7, "gain * (1 - (input - 2)) ** 2 / (3 * gain)", channels=1),
    inhibits("my_cell", "my_cell", 0.123456789, delay=4),
)
CASES = {
    "own": (OWN, pwrl.FreeRun(10)),
    "ideal": (pwrl.Circuit(), pwrl.Gridworld()),
    "physiological": (pwrl.PhysiologicalCircuit(), pwrl.RandomDots(means=[[1, 2], [2, 1]])),
}


def test_a_users_circuit_has_its_tables_and_its_text_stays_text():
    text = pwrl.equations(*CASES["own"])
    assert "| `my_cell` | `my_cell` | `input` | inhibits | `-0.123456789` | matched | 4 |" in text
    assert (
        "`7 d(my_cell)/dt = -my_cell + rectify(gain * (1 - (input - 2)) ** 2 / (3 * gain))`" in text
    )
    (row,) = re.findall(r"^\| `gain`.*", text, re.MULTILINE)
    cells = [re.sub(r"\\(.)", r"\1", x.strip()) for x in re.split(r"(?<!\\)\|", row)[1:-1]]
    assert cells == ["`gain`", "0.333333333333", "Hz^2", AWKWARD, "[see](me) # two"]
    assert not re.search(r"(?<!\\)[<$*\[]", row)


def test_latex_keeps_the_brackets_that_matter():
    text = pwrl.equations(*CASES["own"], format="latex").replace(r"\mathrm", "")
    assert r"\dfrac{{gain} \cdot (1 - ({input} - 2))^{2}}{3 \cdot {gain}}" in text
    assert r"\input" not in text


@pytest.mark.parametrize("name", ["ideal", "physiological"])
def test_every_built_in_parameter_has_a_unit_and_a_source(name):
    table = pwrl.equations(*CASES[name]).partition("## Parameters")[2].partition("## Exp")[0]
    rows = [x.split(" | ") for x in table.splitlines() if x.startswith("| `")]
    assert len(rows) > 10
    assert all(source and (unit or source == "task or learner") for _, _, unit, source, _ in rows)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX here")
@pytest.mark.parametrize("name", CASES)
def test_the_latex_compiles(name, tmp_path):
    (tmp_path / "m.tex").write_text(pwrl.equations(*CASES[name], "latex"), encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "m.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-800:]


def test_the_command_reads_a_saved_result(command, root, tmp_path):
    changes = [pwrl.Scale("stn", 0.75)]
    pwrl.save(pwrl.simulate(pwrl.Bandit(trials=1), interventions=changes), tmp_path / "run.nc")
    text = pwrl.equations(pwrl.Circuit(), pwrl.Bandit(trials=1), interventions=changes)
    assert "| `scale0` | 0.75 |" in text
    assert command("equations", "run.nc")[:2] == (0, text)
    assert command("equations", "run.nc", "--out", "m.tex")[0] == 0
    assert r"\mathrm{stn}" in (tmp_path / "m.tex").read_text()
    status, _, stderr = command("equations", root / "tests" / "released" / "fit-2.nc")
    assert (status, "No circuit made" in stderr) == (2, True)


def test_a_point_of_a_sweep_has_the_equations_of_its_simulation():
    sweep = pwrl.sweep(pwrl.Bandit(trials=2), over={"task.rho": [0.6, 0.8]}, workers=1)
    alone = pwrl.simulate(pwrl.Bandit(trials=2, rho=0.6))
    assert pwrl.equations(sweep.sel(task_rho=0.6, seed=0)) == pwrl.equations(alone)


def test_a_value_that_was_given_is_credited_to_no_source():
    usual, own = (pwrl.PhysiologicalCircuit(dopamine_tonic=x) for x in (6, 9))
    sources = [
        pwrl.describe(pwrl.Bandit(), circuit=x)["dopamine_tonic"].source for x in (usual, own)
    ]
    assert sources == ["Dabney et al. 2020 (mouse)", "given"]
