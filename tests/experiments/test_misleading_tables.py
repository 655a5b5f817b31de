"""Tables that could be read as something else give their clean result, or a remedy that works."""

import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

import pwrl


@pytest.fixture
def clean():
    rng = np.random.default_rng(0)
    columns = {"subject": np.repeat(["ann", "bo"], 20), "action": rng.integers(1, 3, 40)}
    return pd.DataFrame(
        columns | {"reward": rng.integers(2, size=40), "rt": rng.gamma(9, 0.07, 40)}
    )


def values(table, **columns):
    columns = pwrl.Columns(certain=True, **columns)
    return pwrl.replay(table, engine="algorithm", columns=columns).q_0.dropna().tolist()


@pytest.mark.parametrize("header", ["participant", "Subject ID", "subj_idx", "mouse", "Proband"])
def test_people_are_not_pooled(clean, header):
    table = clean.assign(subject=np.repeat(["p01", "p02"], 20)).rename(columns={"subject": header})
    with pytest.raises(pwrl.InputError, match=f'--subject "{header}"'):
        values(table)
    assert values(table, subject=header) == values(clean)
    assert values(table, subject="") == values(clean.drop(columns="subject")) != values(clean)


def test_files_and_a_counter_that_starts_again_are_not_pooled(clean, tmp_path):
    for name, rows in clean.groupby("subject"):
        rows.drop(columns="subject").to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(pwrl.InputError, match='--subject "file"'):
        values(sorted(tmp_path.iterdir()))
    assert values(sorted(tmp_path.iterdir()), subject="file") == values(clean)
    counted = clean.rename(columns={"subject": "who"}).assign(trial=np.arange(40) % 20)
    with pytest.raises(pwrl.InputError, match=r"Row 20.*'trial' counts from the start"):
        values(counted)
    assert values(counted, block="who") == values(clean)


def test_an_empty_option_ignores_the_column_of_that_name(clean):
    assert values(clean.assign(block=np.arange(40) // 7), block="") == values(clean)


def test_a_miss_with_a_code_is_no_action_and_the_code_belongs_to_its_column(clean):
    table = clean.copy()
    table.loc[[4, 9], ["action", "reward", "rt"]] = 0, 0, np.nan
    with pytest.raises(pwrl.InputError, match=r'Row 4.*--missing "action=0"'):
        values(table)
    assert values(table, missing=["action=0"]) == values(clean.drop([4, 9]))
    assert len(values(table, actions=[0, 1, 2], missing=["rt=0"])) == 40
    with pytest.raises(pwrl.InputError, match="Did you mean 'action'"):
        values(table, missing=["acton=0"])


@pytest.mark.parametrize("missing", [[], ["rt=0"]])
def test_an_action_whose_time_is_0_is_kept(clean, missing):
    table = clean.assign(action=clean.action - 1, rt=clean.rt * (clean.action - 1))
    columns = pwrl.Columns(certain=True, rt="rt", missing=missing, deadline=float("inf"))
    fits = pwrl.fit(table, "pwrl", columns=columns)
    assert (fits.n_trials.sum(), fits.n_times.sum()) == (40, table.action.sum())


def test_quotation_marks_cannot_swallow_rows(tmp_path):
    path = tmp_path / "t.tsv"
    path.write_text('reward\tnote\n1\tok\n0\t"dim\n1\tok\n1\tfixed"\n', encoding="utf-8")
    with pytest.raises(pwrl.InputError, match=r"Line 3 .* line 5"):
        values(path)
    path.write_text('reward\tnote\n1\tok\n0\t"dim,\nthen fixed"\n', encoding="utf-8")
    assert len(values(path)) == 2


@pytest.mark.parametrize("stored", [(0, 0), (0, 1)])
def test_formulas_that_all_hold_0_were_never_computed(tmp_path, stored):
    book, path = Workbook(), tmp_path / "t.xlsx"
    for row in (["points", "reward"], [0, "=A2/10"], [10, "=A3/10"]):
        book.active.append(row)
    book.save(tmp_path / "bare.xlsx")
    with zipfile.ZipFile(tmp_path / "bare.xlsx") as bare, zipfile.ZipFile(path, "w") as filled:
        for name in bare.namelist():
            content = bare.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            for value in stored:
                content = content.replace(b"<v />", b"<v>%d</v>" % value, 1)
            filled.writestr(name, content)
    if any(stored):
        assert values(path) == values(pd.DataFrame({"reward": stored}))
    else:
        with pytest.raises(pwrl.InputError, match="never computed"):
            values(path)


def test_long_identifiers_stay_apart_or_are_refused(clean, tmp_path):
    import pyarrow.parquet

    long = [2**53 + (name == "bo") for name in clean.subject]
    columns = clean.to_dict("list") | {"subject": long}
    with_gap = pyarrow.table({name: [*x, None] for name, x in columns.items()})
    pyarrow.parquet.write_table(with_gap, tmp_path / "t.parquet")
    assert values(tmp_path / "t.parquet") == values(clean)
    for rounded in ("9.0072E+15", float(2**53)):
        with pytest.raises(pwrl.InputError, match="rounded"):
            values(clean.assign(subject=rounded))


def test_an_accent_is_the_same_in_either_encoding(clean, tmp_path):
    forms = [unicodedata.normalize(x, "é") for x in ("NFC", "NFD")]
    table = clean.assign(
        subject=clean.subject + forms * 20, action=clean.action.map({1: "b", 2: "caf"}) + forms * 20
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    assert values(table) == values(tmp_path / "t.csv") == values(clean)


@pytest.mark.parametrize("names", [("safe", "risky"), ("pay_safe", "pay risky"), ("x", "y")])
def test_rewards_are_matched_to_actions_by_name(names):
    table = pd.DataFrame({"action": ["safe", "risky"], names[0]: 1, names[1]: 0})
    if names[0] == "x":
        with pytest.raises(pwrl.InputError, match="--actions"):
            values(table, rewards=names)
    listed = ["safe", "risky"] if names[0] == "x" else None
    assert values(table, rewards=names, actions=listed) == pytest.approx([0.525, 0.45125])


def test_a_formula_names_its_columns_as_they_are_spelt():
    table = pd.DataFrame({"x³": [1, 0], "x3": [0, 1], "Target.RT": 1})
    assert values(table, derive=["reward=x³"]) == values(table.assign(reward=[1, 0]))
    with pytest.raises(pwrl.InputError, match="backticks"):
        values(table, derive=["reward=Target.RT/1000"])
