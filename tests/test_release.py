"""The two promises: released programs keep working, and stored results keep opening.

Add to `released/` with each release; never change what is there.
"""

import argparse
import inspect
import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import pwrl
from pwrl.cli import build_parser
from pwrl.experiments.running.config import to_experiment
from pwrl.figures import draw

RELEASED = Path(__file__).with_name("released")
PINNED = json.loads((RELEASED / "api-1.json").read_text(encoding="utf-8"))
RUNS = json.loads((RELEASED / "runs-1.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("name", "pinned"), PINNED["python"].items())
def test_a_released_name_keeps_its_parameters_and_defaults(name, pinned):
    module, _, attribute = name.rpartition(".")
    assert attribute in import_module(module).__all__
    if not pinned:
        return
    now = list(inspect.signature(getattr(import_module(module), attribute)).parameters.values())
    positions = {parameter.name: n for n, parameter in enumerate(now)}
    for position, (parameter, is_positional, default) in enumerate(pinned):
        assert positions[parameter] == position or not is_positional
        assert default is None or repr(now[positions[parameter]].default) == default
    for added in positions.keys() - {parameter for parameter, *_ in pinned}:
        new = now[positions[added]]
        assert new.default is not new.empty or new.kind is new.VAR_KEYWORD


def test_released_commands_keep_their_flags():
    (commands,) = (x for x in build_parser()._actions if isinstance(x, argparse._SubParsersAction))
    for command, flags in PINNED["commands"].items():
        assert set(flags) <= set(commands.choices[command]._option_string_actions)


@pytest.mark.parametrize(
    "kind", ["simulation", "comparison", "learning-curves", "sweep", "fit", "study"]
)
def test_a_released_result_opens_whole(kind):
    result = pwrl.load(RELEASED / f"{kind}-1.nc")
    assert (result.kind, result.format_version) == (kind, 1)
    assert sorted(result.variables) == PINNED["results"][kind]
    assert json.loads(result.versions)["pwrl"] == "1.0.0"
    if kind != "sweep":
        assert draw(result).axes


def test_a_released_results_parameters_reproduce_it():
    stored = pwrl.load(RELEASED / "simulation-1.nc")
    arguments = vars(to_experiment(json.loads(stored.parameters))).copy()
    arguments.pop("settings")
    again = pwrl.simulate(**arguments)
    for name in ("reward", "q", "stn_rate"):
        np.testing.assert_allclose(again[name], stored[name], atol=1e-8)


@pytest.mark.parametrize("name", RUNS)
def test_a_seed_gives_what_it_gave(name):
    arguments = vars(to_experiment(RUNS[name]["configuration"])).copy()
    arguments.pop("settings")
    result = pwrl.simulate(**arguments)
    for variable, values in RUNS[name]["variables"].items():
        np.testing.assert_allclose(
            result[variable].values.ravel(), values, atol=1e-8, err_msg=variable
        )


def test_a_result_survives_saving(tmp_path):
    result = pwrl.simulate(pwrl.Gridworld(episodes=2), engine="algorithm")
    pwrl.save(result, tmp_path / "new folder" / "result.nc")
    assert pwrl.load(tmp_path / "new folder" / "result.nc").identical(result)


def test_a_newer_foreign_or_damaged_file_is_refused(tmp_path):
    path, result = tmp_path / "result.nc", pwrl.load(RELEASED / "study-1.nc")
    for attributes, message in (({"format_version": 99}, "Upgrade"), ({}, "not a pwrl result")):
        result.drop_attrs().assign_attrs(attributes).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(pwrl.InputError, match=message):
            pwrl.load(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(pwrl.InputError, match="damaged"):
        pwrl.load(path)
