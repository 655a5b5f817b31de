"""A command never loses its input or a user's file, and replaces a folder whole or not at all."""

import errno
from pathlib import Path

import pytest

TABLE = "subject,g,action,reward\n" + "".join(
    f"{n % 4},{n % 2},{n // 4 % 2},{n // 8 % 2}\n" for n in range(48)
)
FIT = ("--certain", "--learner", "pwrl", "--out", "own")


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path / "own"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "parts"}


def test_an_input_or_a_users_file_with_a_results_name_is_kept(command, own):
    for name in ("recovery.csv", "differences.csv"):
        (own / name).write_text(TABLE)
    assert command("fit", "own/recovery.csv", *FIT)[0] == 0
    assert command("fit", "t.csv", *FIT)[0] == 0
    before = contents(own)
    assert before["recovery.csv"] == before["differences.csv"] == TABLE.encode()
    for arguments in (("own/recovery.csv", "--recover"), ("own/differences.csv", "--group", "g")):
        status, _, stderr = command("fit", *arguments, *FIT)
        assert (status, "is an input" in stderr, contents(own)) == (2, True, before)


@pytest.mark.parametrize(
    "arguments", ["equations values.png --out values.png", "simulate values.png --out ."]
)
def test_no_command_writes_over_its_configuration(command, tmp_path, arguments):
    name = "values.png" if "simulate" in arguments else "run.toml"
    (tmp_path / name).write_text(text := "engine = 'algorithm'\ntask.trials = 3")
    status, _, stderr = command(*arguments.replace("values.png", name).split())
    assert (status, "is an input" in stderr, (tmp_path / name).read_text()) == (2, True, text)


@pytest.mark.parametrize("failing", ["write", "move"])
def test_a_failed_run_leaves_the_folder_as_it_was(command, own, monkeypatch, failing):
    assert command("fit", "t.csv", "--group", "g", *FIT)[0] == 0
    before, replace = contents(own), Path.replace

    def full_disk(source, target):
        stage = (
            "write" if source.suffix == ".partial" else source.parent.name.replace("new", "move")
        )
        if (stage, target.name) == (failing, "regressors.csv"):
            raise OSError(errno.ENOSPC, "No space left on device", str(target))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_disk)
        status, _, stderr = command("fit", "t.csv", *FIT)
    assert (status, "own/regressors.csv" in stderr, contents(own)) == (2, True, before)
    assert command("fit", "t.csv", *FIT)[0] == 0
    assert not [name for name in contents(own) if name.startswith(("differences", "groups"))]
