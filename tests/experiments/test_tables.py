import io

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import pwrl
from pwrl.experiments.tables import files

CLEAN = """\
subject,block,prior_0,prior_1,action,reward
ann,1,0.8,0.2,0,1.5
ann,1,0.3,0.7,1,-0.25
ann,1,0.5,0.5,,
ann,2,0.6,0.4,0,2.0
bob,1,0.1,0.9,1,3.5
ann,2,0.25,0.75,0,0.5
"""


@pytest.fixture
def replay(tmp_path):
    def run(text, learner=pwrl.Learner(alpha=0.5, q0=0, v0=1), **columns):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return pwrl.replay(path, learner, engine="algorithm", columns=pwrl.Columns(**columns))

    return run


def test_values_start_afresh_with_each_subject_and_block(replay, caplog):
    result = replay(CLEAN, pwrl.Learner("confidence-weighted", alpha=0.5, q0=0))
    np.testing.assert_allclose(result.q_0, [0.6, -0.0375, np.nan, 0.6, 0.175, 0.5875])
    assert "1 trial(s) without a response" in caplog.text


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("prior_0", " Prior 0").replace("reward", "REWARD "),
        CLEAN.replace(",", ", "),
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
        "Reward\nStudy 3, final\n\n" + CLEAN,
        CLEAN.replace("\nbob", "\n\n,,,,,\nbob") + "\n\n",
        CLEAN.replace(",,", ",n/a,N/A"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_a_file_as_people_save_it_gives_the_clean_result(replay, saved):
    clean = replay(CLEAN)
    pd.testing.assert_frame_equal(replay(saved).set_axis(clean.columns, axis=1), clean)


def test_a_dataframe_gives_the_same_and_keeps_its_index(replay):
    frame = pd.read_csv(io.StringIO(CLEAN)).set_axis(list("abcdef"))
    result = pwrl.replay(frame, pwrl.Learner(alpha=0.5, q0=0, v0=1), engine="algorithm")
    np.testing.assert_array_equal(result.iloc[:, -4:], replay(CLEAN).iloc[:, -4:])
    assert list(result.index) == list("abcdef")


@pytest.mark.parametrize("labels", [("1", "2"), ("Left", "right"), ("37", "39"), ("1.0", "2.0")])
def test_actions_may_be_labels_or_start_from_one(replay, labels):
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame["action"] = frame["action"].map(dict(enumerate(labels)))
    np.testing.assert_array_equal(replay(frame.to_csv(index=False)).q_1, replay(CLEAN).q_1)


def test_options_name_the_columns_and_select_rows_and_nothing_is_guessed(replay):
    text = "id,phase,said,conf,pts\n1,test,b,0.9,1\n2,test,a,0.6,1\n2,practice,a,1,9\n"
    options = {"reward": "pts", "report": "said", "where": {"phase": "TEST"}}
    result = replay(
        text, pwrl.Learner("confidence-weighted", alpha=1, q0=0), confidence="conf", **options
    )
    np.testing.assert_allclose(result[["posterior_a", "posterior_b"]], [[0.1, 0.9], [0.6, 0.4]])
    assert result.q_a[1] == pytest.approx(0.1 + 0.6 * 0.9)  # `id` did not start the values afresh
    three = replay(text, confidence=0.8, states=("a", "b", "c"), **options)
    np.testing.assert_allclose(three.filter(like="posterior").iloc[0], [0.1, 0.8, 0.1])


def test_rounded_priors_are_renormalised(replay):
    assert replay(
        "prior_0,prior_1,prior_2,reward\n.33,.33,.33,1\n"
    ).posterior_0.item() == pytest.approx(1 / 3)


@pytest.mark.parametrize("report", [None, "said"])
def test_a_signed_stimulus_gives_the_ideal_observers_expected_belief(replay, report):
    learner = pwrl.Learner("confidence-weighted")
    text = "u,said,reward\n0.3,0,1\n1,1,1\n-1,0,1\n"
    result = replay(text, learner, stimulus="u", noise=0.5, report=report)

    def belief(seen):
        below, zero, above = stats.norm.cdf([-1, 0, 1], seen, 0.5)
        return (above - zero) / (above - below)

    span, seen = (-3, 0 if report else 3), stats.norm(0.3, 0.5).pdf
    expected = (
        integrate.quad(lambda x: belief(x) * seen(x), *span)[0] / integrate.quad(seen, *span)[0]
    )
    assert result.posterior_1[0] == pytest.approx(expected, abs=1e-4)


def test_sensory_noise_is_fitted_for_each_subject():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"subject": np.repeat([0, 1], 4000), "u": rng.uniform(-1, 1, 8000), "reward": 0}
    )
    noise = np.array([0.2, 0.8])
    frame["said"] = (frame.u + noise[frame.subject] * rng.normal(size=8000) > 0).astype(int)

    def priors(rows, **options):
        columns = pwrl.Columns(stimulus="u", report="said", stimulus_range=1, **options)
        return pwrl.replay(
            rows, pwrl.Learner("confidence-weighted"), engine="algorithm", columns=columns
        ).posterior_1

    fitted = priors(frame)
    for subject, rows in frame.groupby("subject"):
        np.testing.assert_allclose(
            fitted[rows.index], priors(rows, noise=noise[subject]), atol=0.02
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.3,0.7", "0.3,0.9"), r"Line 3 \(row 2 .*prior_0.*sum to 1.2"),
        (CLEAN.replace("0.3,0.7", "-0.3,1.3"), "Line 3 .*'prior_0': '-0.3' is no probability"),
        (CLEAN.replace("3.5", "lots"), "Line 6 .*'reward': 'lots' is not a finite number"),
        (CLEAN.replace("3.5", "inf"), "Line 6 .*'reward'"),
        (CLEAN.replace("3.5", ""), "Line 6 .*'reward': '' is missing"),
        (CLEAN.replace("3.5", "3,5"), "Line 6 has 7 fields and the header has 6"),
        (CLEAN.replace(",3.5", ""), "Line 6 has 5 fields"),
        (CLEAN.replace("bob", '"bob'), "Line 6 cannot be read"),
        (CLEAN.replace("bob", ""), "Line 6 .*'subject'"),
        (CLEAN.replace("0.9,1", "0.9,-1"), "Line 6 .*'action': '-1'.*--actions"),
        (CLEAN.replace("bob", "ANN"), "Line 6 .*'ANN' may be an earlier one"),
        (CLEAN.replace("3.5", "1e200"), "Line 6 .*no longer finite"),
        (CLEAN.replace("block", "reward"), "2 columns are named"),
        (CLEAN.replace("prior_1", "prior_2"), "without a gap"),
        (CLEAN.replace("reward", "outcome"), "No header with the column 'reward'.*outcome"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "No header"),
        ("prior_0,prior_1,reward\n", "no trial"),
        ("prior_0\tprior_1\treward\n1\t0\t1,234\n", "Line 2 .*decimal or over a thousand"),
        ("prior_0;prior_1;reward\n0,5;0,5;1.234\n", "Line 2 .*decimal mark"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_a_bad_or_ambiguous_table_is_refused_with_its_line(replay, text, message):
    with pytest.raises(pwrl.InputError, match=message):
        replay(text)


def test_a_reward_that_the_model_cannot_give_is_refused(replay):
    with pytest.raises(pwrl.InputError, match=r"Line 2 .*no bernoulli reward"):
        replay(CLEAN, pwrl.Learner(reward_model="bernoulli"))


def test_a_table_past_the_limit_is_refused_before_it_is_parsed(replay):
    with pytest.raises(pwrl.InputError, match="limit of 2,000,000 rows"):
        replay("prior_0,reward\n" + "unparsable\n" * (files.MAX_ROWS + 1))


def test_the_published_raw_files_need_options_alone(public_data):
    columns = pwrl.Columns(
        subject="participant",
        block="b_t",
        action="a_t",
        reward="r_t",
        stimulus="u_t",
        report="d_t",
        stimulus_range=0.08,
        where={"trial_type": "main_unc", "missIndex": 0},
        require="decision2.corr",
    )
    derived = pd.read_csv(public_data / "gabor_bandit" / "trials.csv")
    for path in (public_data / "gabor_bandit" / "raw").glob("*.tsv"):
        learner = pwrl.Learner("confidence-weighted", reward_model="bernoulli")
        prior = (
            pwrl.replay(path, learner, engine="algorithm", columns=columns)
            .posterior_0.dropna()
            .values
        )
        assert min(abs(own.prior_0 - prior).max() for _, own in derived.groupby("subject")) < 1e-3


def test_a_named_index_counts_as_a_column(replay):
    frame = pd.read_csv(io.StringIO(CLEAN)).set_index(["subject", "block"])
    result = pwrl.replay(frame, pwrl.Learner(alpha=0.5, q0=0, v0=1), engine="algorithm")
    np.testing.assert_array_equal(result.q_1, replay(CLEAN).q_1)


def test_text_that_only_looks_missing_is_kept(replay):
    result = replay(
        "subject,drug,prior_0,action,reward\nNA,none,1,none,2\n", actions=["none", "go"]
    )
    assert result.iloc[0].tolist() == ["NA", "none", 1, "none", 2, 1, 1]


def test_a_stray_code_does_not_become_an_action_to_choose_from():
    frame = pd.DataFrame({"prior_0": 1, "action": [0, 1, 9], "reward": 0})
    with pytest.raises(pwrl.InputError, match=r"Row 2 .*'9' leaves a gap"):
        pwrl.fit(frame)


def test_reports_coded_against_the_stimulus_are_refused(replay):
    with pytest.raises(pwrl.InputError, match="--states 1,0"):
        replay("u,said,reward\n1,0,1\n-1,1,1\n", stimulus="u", report="said", noise=1)
