"""The two promises: released programs keep working, and stored results keep opening.

Add to `released/` with each release, and never change a stored result.
"""

import argparse
import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import xarray as xr

import pwrl
from pwrl.cli import build_parser
from pwrl.experiments.running.config import to_experiment
from pwrl.figures import draw
from pwrl.figures.views import views_of

RELEASED = Path(__file__).with_name("released")


def _read(name):
    return json.loads((RELEASED / name).read_text(encoding="utf-8"))


PINNED = {n: _read(f"api-{n}.json") for n in (1, 2, 3, 4, 5)}
RUNS = _read("runs-1.json") | _read("runs-2.json") | _read("runs-3.json")
# What has gone or changed since. Each has its upgrade step in the changelog.
CHANGED = {
    "pwrl.Circuit": {"old_faults"},
    "pwrl.Circuit.steps": None,
    "pwrl.DeepBrainStimulation": {"capture"},
    "pwrl.PhysiologicalCircuit": {
        *("old_faults", "fair_race", "quiet_striatum", "skip_wait", "slope_homeostasis", "vta"),
        *("freeze_homeostasis", "tau_stn", "tau_gp", "d2_gain", "coupling_gain", "precision"),
        *("vigour", "vta_gain", "urgency", "haste", "tau_cortex"),
    },
    "pwrl.circuit.CustomCircuit": {"old_faults"},
    **{f"pwrl.{x}": {"policy"} for x in ("simulate", "compare", "build_network", "equations")},
    "pwrl.Stimulate": {"trials"},
    "pwrl.fit": {"reward_model"},
}
SINCE_4 = {
    "pwrl.StopSignal": {"trials"},
    "pwrl.PhysiologicalCircuit": {
        *("stop_latency", "dopamine_gain", "vta_gain", "tau_gp", "coupling_gain", "d2_gain"),
        *("stn_loss", "vigour", "haste", "deadline", "plasticity", "misfit_feedback"),
    },
}


def pinned_in(section):
    return [
        pytest.param(n, name, value, id=f"{name}-{n}")
        for n, api in PINNED.items()
        for name, value in api.get(section, {}).items()
    ]


@pytest.mark.parametrize(("release", "name", "pinned"), pinned_in("python") + pinned_in("methods"))
def test_a_released_name_keeps_its_parameters_and_defaults(release, name, pinned):
    changed = CHANGED.get(name, set()) if release < 4 else set()
    if changed is None:
        with pytest.raises(AttributeError):
            resolve_name(name)
        return
    owner, _, attribute = name.rpartition(".")
    assert name not in PINNED[release]["python"] or attribute in resolve_name(owner).__all__
    now = list(inspect.signature(resolve_name(name)).parameters.values()) if pinned else []
    positions = {parameter.name: n for n, parameter in enumerate(now)}
    for position, (parameter, is_positional, default) in enumerate(pinned or ()):
        if parameter not in changed | (SINCE_4.get(name, set()) if release < 5 else set()):
            assert positions[parameter] == position or not is_positional
            assert default is None or repr(now[positions[parameter]].default) == default
    for added in positions.keys() - {parameter for parameter, *_ in pinned or ()}:
        new = now[positions[added]]
        assert new.default is not new.empty or new.kind is new.VAR_KEYWORD


def test_the_changelog_names_what_has_changed(root):
    changelog = (root / "CHANGELOG.md").read_text(encoding="utf-8")
    names = {
        y
        for name, x in [*CHANGED.items(), *SINCE_4.items()]
        for y in x or [name.removeprefix("pwrl.")]
    }
    assert {name for name in names if f"`{name}" not in changelog} == set()


def test_released_commands_keep_their_flags():
    (commands,) = (x for x in build_parser()._actions if isinstance(x, argparse._SubParsersAction))
    for command, flags in (x for api in PINNED.values() for x in api["commands"].items()):
        assert set(flags) <= set(commands.choices[command]._option_string_actions)


@pytest.mark.parametrize(("release", "name", "variables"), pinned_in("results"))
def test_a_released_result_opens_whole(release, name, variables):
    result = pwrl.load(RELEASED / f"{name}-{release}.nc")
    simulations = ("disease", "own-population", "world", "single", "stopping", "rest")
    kind = "simulation" if name in simulations else name
    assert (result.kind, result.format_version) == (kind, release)
    assert sorted(result.variables) == variables
    assert json.loads(result.versions)["pwrl"] == f"1.{release - 1}.0"
    if (name, release) != ("sweep", 1):
        assert draw(result).axes
    for view in views_of(result):
        assert draw(result, view).axes
    with xr.open_dataset(RELEASED / f"{name}-{release}.nc", engine="h5netcdf") as raw:
        # An earlier fit gains what it assumed, and nothing else may change.
        assert result.drop_attrs(deep=False).identical(raw.drop_attrs(deep=False))
        changed = {x for x in raw.attrs if not np.array_equal(raw.attrs[x], result.attrs[x])}
        assert changed == ({"parameters"} if name == "fit" and release < 5 else set())


@pytest.mark.parametrize("release", [1, 2, 3])
def test_an_earlier_fit_keeps_its_options_and_gains_the_defaults_of_its_day(release):
    path = RELEASED / f"fit-{release}.nc"
    with xr.open_dataset(path, engine="h5netcdf") as raw:
        stored, now = json.loads(raw.parameters), json.loads(pwrl.load(path).parameters)
    assert all(now[name] == x for name, x in stored.items() if name != "variants")
    assert list(now["variants"]) == list(raw.learner.values)
    for name, learner in now["variants"].items():
        given = stored.get("variants", {}).get(name, stored["learner"] | {"rule": name})
        assert all(learner[field] == x for field, x in given.items() if x is not None)
        assert learner["v0"] == (given.get("v0") or 1)
        assert learner["q0"] is not None


@pytest.mark.parametrize("name", ["simulation-1", "disease-2", "single-3"])
def test_an_earlier_result_is_analysed_and_never_given_todays_model(name):
    stored = pwrl.load(RELEASED / f"{name}.nc")
    assert pwrl.analyse(stored, "aligned", populations="stn").stn.notnull().any()
    with pytest.raises(pwrl.InputError, match="cannot give this result's equations"):
        pwrl.equations(stored)


def test_a_stored_part_of_a_kind_that_has_gone_is_kept_as_data():
    stored = pwrl.load(RELEASED / "single-3.nc")
    description = json.loads(stored.description)
    description["parts"].append({"kind": "bygone", "name": "old", "size": 3})
    assert draw(stored.assign_attrs(description=json.dumps(description)), "circuit").axes


@pytest.mark.parametrize("name", RUNS)
def test_a_seed_gives_the_exact_circuit_what_it_gave(name):
    """The pinned rates are those of single time steps."""
    config = RUNS[name]["configuration"]
    record = config.get("record") or {}
    arguments = vars(to_experiment(config | {"record": record | {"interval": 0.5}})).copy()
    del arguments["settings"], arguments["protocol"]
    result = pwrl.simulate(**arguments).isel(
        time=slice(0, None, int(2 * record.get("interval", 1)))
    )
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
