"""The stopping time of a user's table."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import pwrl
from pwrl.figures import draw

# Half of the stops fail, so the median go time of 400 ms is 250 ms after the signal.
TABLE = pd.DataFrame(
    {
        "trial": range(7),
        "rt": [0.2, 0.3, 0.4, 0.5, np.nan, 0.3, np.nan],
        "ssd": [*[np.nan] * 5, 0.15, 0.15],
    }
)


def test_the_stopping_time_is_that_worked_out_by_hand():
    found = pwrl.analyse(TABLE, "stopping").squeeze()
    names = ("stopping_time", "go_time", "failed_time", "failed_share", "mean_delay", "y")
    assert [found[x].item() for x in names] == pytest.approx([250, 350, 300, 0.5, 150, 0.5])


@pytest.mark.parametrize(
    "text",
    [
        "n;RT;SSD\n1;0,2;\n2;0,3;\n3;0,4;\n4;0,5;\n5;NA;NA\n6;0,3;0,15\n7;;0,15\n",
        "rt,ssd\n0.2,\n0.3,\n0.4,\n0.5,\n999,\n0.3,150\n999,150\n",
        "Trial Type,Response Time,Stop Delay\n"
        "Go,200,150\ngo,300,150\ngo,400,150\ngo,500,0\ngo,0,0\nStop,300,150\nstop,-1,150\n",
    ],
)
def test_the_form_of_the_table_changes_nothing(text, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8-sig")
    assert pwrl.analyse(tmp_path / "t.csv", "stopping").equals(pwrl.analyse(TABLE, "stopping"))


def staircase(seed=0, ssrt=220, n=600):
    """A race, in ms."""
    random, rows, delay = np.random.default_rng(seed), [], 200
    for go, is_stop in zip(250 + random.gamma(4, 65, n), random.random(n) < 0.25, strict=True):
        stops = is_stop and go > delay + ssrt
        rows.append(
            (
                "stop" if is_stop else "go",
                delay if is_stop else np.nan,
                np.nan if stops else round(go),
            )
        )
        delay += is_stop * (50 if stops else -50)
    return pd.DataFrame(rows, columns=["type", "ssd", "rt"])


CLEAN = staircase()
IS_STOP, IS_SILENT = CLEAN.type == "stop", CLEAN.rt.isna()


def ssrt(table, **columns):
    return pwrl.analyse(table, "stopping", columns=pwrl.Columns(**columns)).stopping_time.values


def test_a_staircase_gives_the_races_stopping_time_back():
    table = pd.concat([staircase(x, 220).assign(subject=x) for x in range(20)])
    assert ssrt(table).mean() == pytest.approx(220, abs=6)


@pytest.mark.parametrize("delays", [(250,), (0, 100, 200, 600), (250, 300, 350)])
def test_a_race_with_fixed_delays_gives_its_stopping_time_back(delays):
    random = np.random.default_rng(0)
    go = 200 + random.gamma(4, 70, 4000)
    delay = np.where(random.random(4000) < 0.4, random.choice(delays, 4000), np.nan)
    table = pd.DataFrame({"rt": np.where(go > delay + 220, np.nan, go), "ssd": delay})
    assert ssrt(table) == pytest.approx(220, abs=12)
    assert ssrt(table.sort_values("ssd")) == pytest.approx(ssrt(table))


def test_a_wide_staircase_keeps_the_consensus_formula_in_any_order():
    table = staircase(n=2000)
    table["ssd"] *= 4
    stops, go = table[table.type == "stop"], table.rt[table.type == "go"]
    nth = np.quantile(go, stops.rt.notna().mean(), method="weibull")
    assert stops.ssd.std() > go.std()
    assert ssrt(table.sample(frac=1, random_state=0)) == pytest.approx(nth - stops.ssd.mean())


def test_the_command_gives_each_notice_once(command, tmp_path):
    CLEAN.head(120).to_csv(tmp_path / "t.csv")
    assert command("stopping", "t.csv")[2].count("under 50 stop trials") == 1


def test_the_nth_go_time_is_that_of_stop_it():
    """Two of five stops fail. R's quantile of type 6 lies at place 0.4 * (9 + 1) of nine go trials,
    which include a premature response, and two omissions that count as the slowest."""
    go = [-80, 300, 340, 390, 460, 520, 700, np.nan, np.nan]
    table = pd.DataFrame(
        {"rt": [*go, -40, 310, *[np.nan] * 3], "ssd": [*[np.nan] * 9, 100, 150, 200, 150, 100]}
    )
    found = pwrl.analyse(table.assign(trial=range(14)), "stopping").squeeze("subject")
    shares = [found[x].item() for x in ("failed_share", "n_stops", "omitted_share")]
    assert shares == pytest.approx([0.4, 5, 2 / 9])
    assert found.stopping_time == pytest.approx(390 - 140)


def test_each_subject_without_an_estimate_has_a_reason():
    subjects = {
        "fine": CLEAN,
        "failed stops are slower": CLEAN.assign(rt=CLEAN.rt + 200 * IS_STOP),
        "under 25%": CLEAN.assign(rt=CLEAN.rt.mask(IS_STOP & (CLEAN.index > 100))),
        "over 75%": CLEAN.assign(
            rt=CLEAN.rt.mask(IS_STOP & (CLEAN.index > 100), 280 + CLEAN.index / 7)
        ),
        "no stop trial": CLEAN[~IS_STOP],
    }
    found = pwrl.analyse(pd.concat(subjects, names=["subject"]), "stopping")
    assert found.stopping_time.notnull().values.tolist() == [True] + [False] * 4
    assert all(
        x.startswith(y) for x, y in zip(found.reason.values[1:], [*subjects][1:], strict=True)
    )


RESTS = pd.DataFrame({"type": ["rest"] * 3})
WINDOW = CLEAN.assign(
    rt=CLEAN.rt.fillna(1500 + CLEAN.index.to_series() / 99), pressed=1 * ~IS_SILENT
)
APART = CLEAN.assign(go_rt=CLEAN.rt.where(~IS_STOP), failed_rt=CLEAN.rt.where(IS_STOP)).drop(
    columns="rt"
)
JOINED = "rt=go_rt if type == 'go' else failed_rt"
SAVED = {
    "a code below a real time": (CLEAN.assign(rt=CLEAN.rt.fillna(999)), {}),
    "rests": (pd.concat([RESTS, CLEAN]), {}),
    "yes and no": (CLEAN.assign(type=np.where(IS_STOP, "Yes", "no"), ssd=CLEAN.ssd.ffill()), {}),
    "endless delays": (CLEAN.assign(ssd=CLEAN.ssd.fillna(np.inf)).drop(columns="type"), {}),
    "other headers": (CLEAN.set_axis(["TrialType", "StopSignalDelay", "ReactionTime"], axis=1), {}),
    "delays on go rows": (
        CLEAN.assign(ssd=CLEAN.ssd.ffill()).rename(columns={"type": "condition"}),
        {},
    ),
    "the window": (WINDOW, {"require": "pressed", "missing": "pressed=0"}),
    "two columns": (APART, {"derive": JOINED}),
    "practice": (
        pd.concat([staircase(5, 90), CLEAN], keys=[0, 1], names=["main"]).reset_index(0),
        {"where": {"main": 1}},
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_it_was_saved_gives_the_clean_result(form, tmp_path):
    table, columns = SAVED[form]
    assert CLEAN.rt.max() > 999
    table.to_csv(tmp_path / "t.csv", index=False)
    assert ssrt(tmp_path / "t.csv", **columns) == ssrt(table, **columns) == ssrt(CLEAN)


def test_subjects_are_named_by_several_columns_and_may_differ_in_their_unit():
    other = staircase(1, 280)
    seconds = other.assign(rt=other.rt / 1000, ssd=other.ssd / 1000)
    table = pd.concat([CLEAN.assign(drug="off"), seconds.assign(drug="on")]).assign(who="a")
    found = pwrl.analyse(table, "stopping", subject=["who", "drug"]).stopping_time
    assert found.to_series().to_dict() == {"a/off": ssrt(CLEAN), "a/on": ssrt(other)}


def test_the_command_takes_the_remedy_that_it_gives(command, tmp_path):
    WINDOW.to_csv(tmp_path / "t.csv")
    status, _, stderr = command("stopping", "t.csv")
    remedy = "--require pressed --missing pressed=0"
    assert (status, remedy in stderr, "Python" in stderr) == (2, True, False)
    assert command("stopping", "t.csv", *remedy.split(), "--out", "o")[0] == 0
    assert pd.read_csv(tmp_path / "o" / "stopping.csv").stopping_time[0] == pytest.approx(
        ssrt(CLEAN)
    )
    assert (tmp_path / "o" / "stopping.png").exists()
    CLEAN.to_csv(tmp_path / "t.csv.gz")
    assert "is compressed" in command("stopping", "t.csv.gz")[2]


def test_many_trials_take_memory_in_proportion():
    table = pd.concat([CLEAN] * 100)
    tracemalloc.start()
    found, (_, peak) = ssrt(table), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == pytest.approx(ssrt(CLEAN), abs=2)
    assert peak < 2000 * len(table)  # each go time beside each delay would take 90,000 for a trial


def test_two_inhibition_functions_share_one_axis_and_each_has_its_ssrt():
    tracked = pd.concat([staircase(x, 150 + 40 * x).assign(subject=x) for x in range(4)])
    (ax,) = draw(CLEAN, "stopping", label="one").axes
    draw(tracked, "stopping", axes=ax, label="four")
    assert [x.get_xdata().mean() for x in ax.lines] == pytest.approx(
        [CLEAN.ssd.mean(), tracked.ssd.mean()], abs=50
    )
    wanted = [
        f"one: SSRT {ssrt(CLEAN)[0]:.0f} ms (n = 1)",
        f"four: SSRT {ssrt(tracked).mean():.0f} ms (n = 4)",
    ]
    assert [" ".join(x.get_text().split()) for x in ax.get_legend().texts] == wanted


def test_the_two_people_whom_the_consensus_leaves_out_have_no_estimate(public_data):
    found = pwrl.analyse(public_data / "stop_signal" / "trials.csv", "stopping")
    assert found.subject[found.stopping_time.isnull()].values.tolist() == ["11", "120"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename(columns={"ssd": "lag"}), "stop_delay="),
        (TABLE.assign(ssd=0.15), "both go and stop"),
        (TABLE.assign(ssd=-TABLE.ssd), "is no delay"),
        (TABLE.assign(ssd=[*TABLE.ssd[:-1], 99999]), "long after every response"),
        (WINDOW, r"Nobody ever stops.*pwrl\.Columns\(require="),
        (APART, "failed stops have their own"),
        (APART.rename(columns={"go_rt": "rt"}), r"Everybody always stops.*Columns\(derive="),
        (CLEAN.assign(ssd=CLEAN.ssd.ffill()).drop(columns="type"), "both go and stop"),
        (pd.concat([CLEAN.assign(idx=x) for x in (1, 2)]), r"Columns\(subject="),
        (TABLE.assign(type="catch"), "none of go, stop"),
        (TABLE.assign(stop_delay=TABLE.ssd), "could each be"),
    ],
)
def test_an_unclear_table_is_refused(table, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.analyse(table, "stopping")
