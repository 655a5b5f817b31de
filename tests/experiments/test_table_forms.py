"""Tables in the forms that programs export, and the columns that users derive from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pwrl
from pwrl import Columns

CLEAN = pd.DataFrame(
    {"prior_0": [0.75, 0.4], "prior_1": [0.25, 0.6], "action": [1, 0], "reward": [-3.5, 2400.25]}
)
HEAD = "prior_0,prior_1,action,reward"


@pytest.fixture
def replay(tmp_path):
    def run(text, name="t.csv", **columns):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return pwrl.replay(
            tmp_path / name,
            pwrl.Learner(alpha=0.5, q0=0, v0=1),
            engine="algorithm",
            columns=Columns(**columns),
        )

    return run


def expected():
    return pwrl.replay(CLEAN, pwrl.Learner(alpha=0.5, q0=0, v0=1), engine="algorithm").iloc[:, -4:]


@pytest.mark.parametrize(
    "text",
    [
        "The reward data\nprior_0,prior_1,action,reward\n0.75,0.25,1,-3.5\n0.4,0.6,0,2400.25\n",
        "  prior_0  prior_1 action reward\n  0.75  0.25  1    -3.5 \n  0.4 0.6 0 2400.25\n",
        'prior_0 prior_1 action reward\n"1" 0.75 0.25 1 -3.5\n"2" 0.4 0.6 0 2400.25\n',
        f'{HEAD}\n"a",0.75,0.25,1,-3.5\n"b",0.4,0.6,0,2400.25\n',
        f"{HEAD}\n0.75,0.25,1,-3.5\n\ufeff{HEAD}\n0.4,0.6,0,2400.25\n*** End ***\n",
        f'{HEAD}\n0.75,0.25,1,\u22123.5\n0.4,0.6,0,"2,400.25"\n',
        f"{HEAD.replace(',', ';')}\n0,75;0,25;1;-3,5\n0,4;0,6;0;2.400,25\n",
        f"{HEAD},Reward\n0.75,0.25,1,-3.5,{'x' * 140_000}\n0.4,0.6,0,2400.25,win\n",
        "prior_1,action,reward\n0.25,1,-3.5\n0.6,0,2400.25\n",
    ],
    ids=[
        "title",
        "spaces",
        "R",
        "R with commas",
        "joined",
        "typeset",
        "German",
        "twin",
        "one prior",
    ],
)
def test_a_form_gives_what_the_clean_table_does(replay, text):
    np.testing.assert_allclose(replay(text).iloc[:, -4:], expected())


def test_unquoted_decimal_commas_are_not_taken_for_row_names(replay):
    with pytest.raises(pwrl.InputError, match="Line 2 has 4 fields"):
        replay("trial,prior_0,reward\n1,1,0,5\n2,1,2,5\n")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_spreadsheets_and_parquet(tmp_path, suffix):
    pytest.importorskip({".xlsx": "openpyxl", ".parquet": "pyarrow"}[suffix])
    path = tmp_path / f"t{suffix}"
    CLEAN.to_excel(path, startrow=2) if suffix == ".xlsx" else CLEAN.to_parquet(path)
    np.testing.assert_allclose(
        pwrl.replay(path, pwrl.Learner(alpha=0.5, q0=0, v0=1), engine="algorithm").iloc[:, -4:],
        expected(),
    )
    path.write_bytes(b"nonsense")
    with pytest.raises(pwrl.InputError, match="cannot be read as"):
        pwrl.replay(path)


@pytest.mark.parametrize(
    ("name", "remedy"), [("t.mat", "writetable"), ("t.txt", "E-Prime"), ("t.csv", "CSV UTF-8")]
)
def test_a_file_that_is_no_text_gets_the_remedy_for_its_kind(tmp_path, name, remedy):
    (tmp_path / name).write_text(HEAD, encoding="utf-16")
    with pytest.raises(pwrl.InputError, match=remedy):
        pwrl.replay(tmp_path / name)


def test_several_files_are_one_table(command, tmp_path):
    (tmp_path / "ann.csv").write_text("prior_0,reward\n1,2\n1,2\n")
    (tmp_path / "bo.tsv").write_text("Reward\tnote\tPrior 0\n4\tx\t1\n")
    arguments = (
        "replay",
        "ann.csv",
        "bo.tsv",
        "--subject",
        "file",
        "--engine",
        "algorithm",
        "--alpha=0.5",
        "--q0=0",
        "--out",
        "r.csv",
    )
    assert command(*arguments)[0] == 0
    result = pd.read_csv(tmp_path / "r.csv")
    assert (result.file.tolist(), result.q_0.tolist()) == (
        ["ann.csv", "ann.csv", "bo.tsv"],
        [1, 1.5, 2],
    )
    (tmp_path / "bo.tsv").write_text("reward\tprior_0\n4\t1\nx\t1\n")
    assert "Line 3 of bo.tsv" in command(*arguments)[2]


def test_blocks_within_sessions(replay, caplog):
    text = "day,block,reward\n1,1,2\n1,2,2\n2,1,2\n2,2,2\n"
    assert replay(text, certain=True).q_0.tolist() == [1, 1, 1.5, 1.5]
    assert "Line 4 (row 3 below the header) goes on with an earlier block" in caplog.text
    for both in (["day", "block"], "day,block"):
        assert replay(text, certain=True, block=both).q_0.tolist() == [1] * 4


def test_the_space_bar_is_an_action_or_a_miss_as_the_user_says(replay):
    text = 'action,reward\n" ",2\n"k",2\n"null",0\n" ",2\n'
    with pytest.raises(pwrl.InputError, match=r"Line 2 .*space bar.*'space'"):
        replay(text, certain=True)
    np.testing.assert_array_equal(
        replay(text, certain=True, actions=["space", "k"]).q_0, [1, 1, np.nan, 1.5]
    )
    np.testing.assert_array_equal(
        replay(text, certain=True, missing="space").q_0, [np.nan, 1, np.nan, np.nan]
    )
    assert replay("reward, action, n\n2, k, 1\n2, , 1\n", certain=True).q_0.isna().tolist() == [
        False,
        True,
    ]


def test_a_code_for_a_miss_keeps_its_row(replay, caplog):
    text = "action,reward\nL,2\n?,0\nL,2\n"
    replay(text, certain=True)
    assert "give --missing=?" in caplog.text
    np.testing.assert_array_equal(replay(text, certain=True, missing=["?"]).q_0, [1, np.nan, 1.5])


def test_confidence_below_chance_is_named_and_labels_stay_as_typed(replay, caplog):
    result = replay(
        "subject,seen,sure,reward\n2.1,0,0.9,1\n2.10,1,0.2,1\n", report="seen", confidence="sure"
    )
    assert (
        "Line 3 (row 2 below the header) and 0 more have a confidence below chance" in caplog.text
    )
    assert result.subject.tolist() == ["2.1", "2.10"]


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("strength if side == 'R' else -strength", [0.5, -0.25]),
        ("(2 * (side != 'l') - 1) * strength", [0.5, -0.25]),
        ("(right or 0) - (left or 0)", [-1, 3]),
        ("0 if left == '' else left", [1, 0]),
        ("(`the rating` - 1) / 4 + 2 ** 3 % 5", [4, 3.25]),
        ("0.3 < strength <= 0.5 and not right", [1, 0]),
    ],
)
def test_a_derived_column_by_hand(replay, expression, values):
    text = "side;strength;left;right;the rating\nR;0,5;1;;5\nL;0,25;;3;2\n"
    assert (
        replay(text, certain=True, derive=[f"half={expression}", "reward = 2 * half"]).q_0[0]
        == values[0]
    )
    assert replay(text, certain=True, derive=[f"reward={expression}"]).reward.tolist() == values


@pytest.mark.parametrize(
    "text",
    [
        "x=__import__('os').system('true')",
        "x=reward.real",
        "x=[reward]",
        "x=abs(reward)",
        "x=(lambda: 1)()",
        "reward",
        "x=" + "-" * 600 + "1",
    ],
)
def test_nothing_else_is_evaluated(text):
    with pytest.raises(pwrl.InputError, match="Cannot derive"):
        Columns(derive=[text])


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_derived_arithmetic_keeps_full_precision(values):
    columns = Columns(certain=True, derive=["reward=x / 3 + 0.1"])
    result = pwrl.replay(
        pd.DataFrame({"x": values}), pwrl.Learner(alpha=1), engine="algorithm", columns=columns
    )
    np.testing.assert_allclose(result.q_0, np.divide(values, 3) + 0.1, rtol=1e-9, atol=1e-9)


def test_a_code_for_a_miss_is_sought_in_the_file_and_not_in_what_is_derived(replay):
    rows = "key,reward\n1,4\n2,4\n0,4\n1,4\n"
    result = replay(rows, derive=["action=key == 2"], missing=["0"], certain=True)
    np.testing.assert_array_equal(result.q_0, [2, 2, np.nan, 3])


def test_one_column_is_a_table(replay):
    assert list(replay("reward\n2\n3\n", certain=True).q_0) == [1, 2]


def test_taking_a_column_for_row_names_is_announced(replay, caplog):
    replay("trial\treward\n1\t5\t0.4\n2\t6\t0.5\n", certain=True)
    assert "If the header lacks a name" in caplog.text
