import errno
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pwrl

TABLE = "subject,prior_0,prior_1,action,reward,note\n=1+1,0.9,0.1,0,1,@x\n=1+1,0.2,0.8,1,0,007\n"
SMALL = """
curve_subjects = 2
bandit.trials = 50
switching = { trials = 60, switches = [30] }
gridworld = { map_file = "map.txt", episodes = 4 }
"""


def test_compare_writes_everything_for_every_task(command, tmp_path):
    (tmp_path / "map.txt").write_text("S . D\n. . G\n", encoding="utf-8-sig")
    (tmp_path / "small.toml").write_text(SMALL, encoding="utf-8-sig", newline="\r\n")
    status, stdout, _ = command("compare", "--config", "small.toml", "--seed", 3, "--out", "out")
    assert status == 0
    assert "pwrl-variance" in stdout
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert list(summary) == ["bandit", "switching", "gridworld"]
    for task, entry in summary.items():
        result = pwrl.load(tmp_path / "out" / f"{task}.nc")
        assert entry["passed"] is True
        assert 0 < abs(result.q.diff("engine")).max() <= entry["max_q_error"] < 1e-4
        assert result.seed == 3
    for figure in (
        "bandit-agreement",
        "bandit-activity",
        "gridworld-maps",
        "gridworld-belief",
        "gridworld-curves",
    ):
        assert (tmp_path / "out" / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
        assert (tmp_path / "out" / f"{figure}.png").exists()


def test_compare_exits_non_zero_on_a_mismatch(command, tmp_path):
    (tmp_path / "hasty.toml").write_text(
        "bandit.trials = 30\ncircuit = { settle = 50, check_range = false }"
    )
    status, stdout, _ = command("compare", "bandit", "--config", "hasty.toml", "--out", ".")
    assert (status, "NO" in stdout) == (1, True)
    assert json.loads((tmp_path / "summary.json").read_text())["bandit"]["passed"] is False


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("compare --config c.toml", "[circuit]\ntau_stm = 3", "Did you mean 'tau_stn'"),
        ("compare bandit --config c.toml", "[gridworld]\nslipp = 3", "Did you mean 'slip'"),
        ("compare --config c.toml", "sead = 3", "Did you mean 'seed'"),
        ("compare --config c.toml", "bandit = 3", "as a section"),
        ("compare --config c.toml", "rho = = 3", "not valid TOML"),
        ("simulate c.toml", "a = " + "[" * 2000 + "]" * 2000, "over 20 deep"),
        ("simulate c.toml", "task.means = " + "[" * 90 + "]" * 90, "over 20 deep"),
        ("simulate c.toml", "task.sd = 1" + "0" * 400, "about 401 digits"),
        ("simulate c.toml", "task.trials = 1" + "0" * 5000, "not valid TOML"),
        ("simulate c.toml", "[[task]]", "single brackets"),
        ("simulate c.toml", "[circuit]\nneurons = 3", "Set kind = 'physiological'"),
        ("compare bandt", "", "Did you mean 'bandit'"),
        ("compare --seed -1", "", "at least 0"),
        ("simulate missing.toml", "", "missing.toml: No such file"),
        ("simulate c.toml", 'task = "bandit"', "kind = 'bandit'"),
        (
            "simulate c.toml",
            '[[interventions]]\nkind = "scale"\ntarget = "gp"',
            "lacks the key 'factor'",
        ),
        ("simulate c.toml", '[interventions]\nkind = "scale"', "double brackets"),
        ("simulate c.toml", "[policy]\nbeta = 3", "Set kind = 'softmax'"),
        ("simulate c.toml", "trials = 100", "task.trials"),
        ("simulate c.toml", "seeds = 3", "pwrl sweep"),
        ("simulate c.toml", "engine = 'CIRCUIT'", "Unknown engine 'CIRCUIT'. Did you mean"),
        ("simulate c.toml --out c.toml", "", "where a folder is needed"),
        (
            "simulate c.toml",
            'interventions = [{kind="stimulate", population="gp", amplitude=1, trials=[2000]}]',
            "count from 0 to 1999",
        ),
        ("sweep c.toml", "seed = 1", "`seeds`"),
        ("sweep c.toml", "sweep.rho = [0.6, 0.8]", "task.rho"),
        ("replay c.toml --out r.xlsx", "", "The output is CSV"),
        ("replay c.toml --fits fits.csv", "", "folder with its fit.nc"),
        ("replay c.toml", ",p,r_t\n0,0.5,1", "found: p, r_t"),
        ("figures larsen-9", "", "Unknown figure"),
        ("replay c.toml --out c.toml", "", "would be lost"),
        ("replay c.toml --out .", "", "not an ordinary file"),
        ("fit c.toml", "prior_0,reward\n1,1", "only one action"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_gets_one_clear_message(command, tmp_path, arguments, config, message):
    (tmp_path / "c.toml").write_text(config)
    status, _, stderr = command(*arguments.split())
    assert status == 2
    assert message in stderr
    assert len(stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["c.toml"]


def test_replay_keeps_rows_text_and_precision(command, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    status, *_ = command(
        "replay",
        "t.csv",
        "--engine",
        "algorithm",
        "--alpha",
        0.5,
        "--q0",
        "0,1",
        "--v0=1",
        "--out",
        "r.csv",
    )
    result = pd.read_csv(tmp_path / "r.csv", dtype={"note": str})
    assert status == 0
    assert list(result)[6:] == ["posterior_0", "posterior_1", "q_0", "q_1"]
    assert (list(result.subject), list(result.note)) == (["'=1+1"] * 2, ["'@x", "007"])
    assert result.posterior_0[0] == pytest.approx(0.9 / (0.9 + 0.1 * np.exp(0.5)), abs=1e-15)


def test_what_was_read_is_reported(command, tmp_path):
    (tmp_path / "t.csv").write_text("who,prior_0,action,reward\na,1,1,0\nb,1,2,1\nb,1,0,0\nb,1,2,1")
    status, _, stderr = command("replay", "t.csv", "--engine", "algorithm")
    assert status == 0
    assert "1 subject(s) and 1 block(s)" in stderr
    assert "0 (n = 1), 1 (n = 1), 2 (n = 2)" in stderr
    assert "No column was given for --subject, --block," in stderr
    assert "Replaying pwrl with bernoulli rewards of 0 and 1, and q0 0.5." in stderr


def test_a_refused_table_leaves_the_old_output(command, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE.replace("0.2", "x"))
    (tmp_path / "r.csv").write_text("precious")
    status, _, stderr = command("replay", "t.csv", "--out", "r.csv")
    assert (status, (tmp_path / "r.csv").read_text()) == (2, "precious")
    assert "Line 3" in stderr
    assert "prior_0" in stderr


def test_fit_writes_its_tables_and_they_replay(command, tmp_path):
    rng = np.random.default_rng(1)
    columns = {name: rng.integers(1, 3, 120) for name in ("Who", "Said", "Key")}
    pd.DataFrame(columns | {"reward": rng.integers(2, size=120)}).to_csv(
        tmp_path / "t.tsv", sep="\t"
    )
    table = [
        "t.tsv",
        "--subject",
        "who",
        "--action",
        "key",
        "--report",
        "said",
        "--confidence",
        0.8,
    ]
    model = [
        "--reward-model",
        "bernoulli",
        "--q0",
        0.5,
        "--learner",
        "pwrl",
        "--learner",
        "winner-takes-all",
    ]
    assert command("fit", *table, *model, "--recover", "--out", "fit")[0] == 0
    fits = pd.read_csv(tmp_path / "fit" / "fits.csv")
    assert list(fits)[:6] == ["subject", "learner", "alpha", "beta", "log_likelihood", "bic"]
    assert len(fits) == 4
    for name in ("comparison.pdf", "recovery.png", "recovery.csv"):
        assert (tmp_path / "fit" / name).exists()

    assert (
        command("replay", *table, "--fits", "fit", "--engine", "algorithm", "--out", "r.csv")[0]
        == 0
    )
    regressors = pd.read_csv(tmp_path / "fit" / "regressors.csv").query("learner == 'pwrl'")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "r.csv").q_2, regressors.q_2)
    assert "prediction_error_1" in regressors


@pytest.mark.parametrize("name", ["bandit", "beta", "random-dots", "stimulation"])
def test_the_example_simulations(command, tmp_path, root, name):
    assert command("simulate", root / "examples" / f"{name}.toml", "--out", ".")[0] == 0
    result = pwrl.load(tmp_path / "simulation.nc")
    assert result.stn_rate.max() > 1
    if name == "beta":
        power = pwrl.analyse(result, "spectrum", populations="stn", phase="hold").power
        assert 13 < power.idxmax("frequency") < 30
        assert 15 < np.ptp(result.stn_rate.mean("state").values) < 150
    else:
        assert result.in_range.all()
    assert (tmp_path / "activity.png").exists()


@pytest.mark.validate
def test_the_example_sweep(command, tmp_path, root):
    assert command("sweep", root / "examples" / "sweep.toml", "--out", ".")[0] == 0
    q = pwrl.load(tmp_path / "sweep.nc").final_q.sel(task_rho=0.8, state=0, action=0)
    np.testing.assert_allclose(q.median(["seed", "subject"]), [5.2, 6], atol=0.15)


@pytest.mark.parametrize(
    "arguments",
    ["simulate c.toml", "sweep c.toml", "compare", "figures", "fit t.csv", "replay t.csv"],
)
def test_a_folder_that_cannot_be_written_is_refused_before_the_run(
    command, tmp_path, monkeypatch, arguments
):
    def read_only(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    (tmp_path / "c.toml").write_text("")
    (tmp_path / "t.csv").write_text(TABLE)
    # Root may write anywhere, so the refusal is planted. Any run would fail on these.
    monkeypatch.setattr("pwrl._system.tempfile", SimpleNamespace(TemporaryFile=read_only))
    monkeypatch.setattr("pwrl.circuit.backend.runner.prepare", None)
    monkeypatch.setattr("pwrl.experiments.fitting.estimates.search", None)
    status, _, stderr = command(
        *arguments.split(), "--out", "out/r.csv" if "replay" in arguments else "out"
    )
    assert (status, "out: Permission denied" in stderr) == (2, True)


def test_a_reused_folder_keeps_no_figure_of_the_earlier_run(command, tmp_path):
    for engine in ("circuit", "algorithm"):
        (tmp_path / "mine.png").touch()
        (tmp_path / "run.toml").write_text(f"engine = '{engine}'\ntask.trials = 3")
        assert command("simulate", "run.toml", "--out", ".")[0] == 0
        assert (tmp_path / "activity.png").exists() == (engine == "circuit")
    assert {x.name for x in tmp_path.glob("[!.]*.p*")} == {"mine.png", "values.png", "values.pdf"}

    for rule in ("pwrl", "confidence-weighted"):
        (tmp_path / "run.toml").write_text(
            f"learner.rule = '{rule}'\nswitching = {{trials = 4, switches = [2]}}"
        )
        assert command("compare", "switching", "--config", "run.toml", "--out", ".")[0] == 0
        assert len(list(tmp_path.glob("switching-variance*"))) == 5 * (rule == "pwrl")
