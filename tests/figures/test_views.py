import numpy as np
import pytest

import pwrl
from pwrl.figures import draw, save


@pytest.fixture(scope="module")
def result():
    task = pwrl.Bandit(means=[[6, 2], [2, 6]], trials=30)
    return pwrl.simulate(task, engine="algorithm", subjects=2)


def test_a_selected_subject_is_drawn_with_its_values_named(result):
    (ax,) = draw(result.isel(subject=[1])).axes
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.q[1, :, 0, 0])
    assert "Q(1, 0)" in [text.get_text() for text in ax.get_legend().get_texts()]
    with pytest.raises(pwrl.InputError, match="Keep the subject axis"):
        draw(result.isel(subject=1))


@pytest.mark.parametrize(
    ("arguments", "written"),
    [(["rho0.8"], ["rho0.8.pdf", "rho0.8.png"]), (["a", "svg"], ["a.svg"]), (["a.png"], ["a.png"])],
)
def test_the_files_that_saving_writes(result, tmp_path, monkeypatch, arguments, written):
    monkeypatch.chdir(tmp_path)
    save(draw(result), *arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == written


def test_the_caption_of_a_trial_gives_that_trials_own_phases():
    result = pwrl.simulate(pwrl.Bandit(trials=9, delay=(100, 900)), record=pwrl.Recording([2]))
    outcome = result.onset.sel(phase="reward")[0]
    assert outcome[2] != outcome.median()
    assert f"reward {outcome[2].item():g}–" in " ".join(
        draw(result, "activity").get_supxlabel().split()
    )
