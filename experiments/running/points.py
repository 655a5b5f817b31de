"""Address one setting of a configuration by its path, and one point of a sweep's result."""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import field_names
from pwrl.circuit.models.ideal import Circuit
from pwrl.errors import InputError
from pwrl.experiments.running.config import KINDS

Table = dict[str, Any]

SAMPLING = ("dt", "smoothed_over")  # attributes of a recording's times
_MAP = ("row", "column", "symbol", "terminal", "action_name", "label")


def axis_name(path: str) -> str:
    return path.replace(".", "_").replace("->", "_to_")


def axis_title(result: xr.Dataset, name: str) -> str:
    """An axis in words. An intervention goes by its kind and its target, and not by its number."""
    config = json.loads(result.attrs.get("parameters", "{}"))
    match {axis_name(path): path for path in config.get("sweep", ())}.get(name, "").split("."):
        case ["interventions", number, field]:
            own = config["interventions"][int(number)]
            targets = [own[x] for x in ("target", "population", "projection") if x in own]
            targets = [x for x in (*targets, *own.get("populations", [])) if isinstance(x, str)]
            kind = own.get("kind", "scale").replace("-", " ")
            return f"{kind}{' of ' * bool(targets)}{', '.join(targets)}: {field}"
    return name.replace("_", " ")


def axis_labels(values: list[Any]) -> list[Any]:
    """An axis of numbers stays numbers; any other is labelled with text."""
    if all(isinstance(value, int | float) for value in values):
        return values
    return [value if isinstance(value, str) else json.dumps(value, default=str) for value in values]


def assign(config: Table, path: str, value: Any) -> None:
    """Set what a path names. "circuit.NAME.weight" is a field of one of a circuit's parts."""
    *sections, key = path.split(".")
    table: Any = config
    try:
        if sections[:1] == ["circuit"]:
            config["circuit"] = circuit = config.get("circuit") or {}
            name = [*sections, key][1]
            # A phase is a field and a part too, as in circuit.hold and circuit.hold.duration.
            is_field = len(sections) == 1 or name in ("added", "replaced", "changes")
            if not (is_field and name in _circuit_fields(circuit)):
                return _assign_to_part(circuit, path.removeprefix("circuit."), value)
        for section in sections:
            if isinstance(table, list):
                table = table[int(section)]
            else:
                given = {} if table.get(section) is None else table[section]
                table[section] = table = {"rule": given} if isinstance(given, str) else given
        table[key] = value
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise InputError(
            f"There is no setting {path!r}. Give a path such as task.rho or interventions.0.factor."
        ) from error


def _circuit_fields(circuit: Table) -> list[str]:
    kind = circuit.get("kind", "ideal")
    return [
        "kind",
        *field_names(KINDS["circuit"].get(kind, kind if isinstance(kind, type) else Circuit)),
    ]


def _assign_to_part(circuit: Table, path: str, value: Any) -> None:
    name, _, field = path.partition(".")
    part = _own_part(circuit, name, field or "value")
    if part and (field or "value") in part and not circuit.get("changes"):  # those come last
        part[field or "value"] = value
    else:
        circuit["changes"] = {
            x: y for x, y in (circuit.get("changes") or {}).items() if x != path
        } | {path: value}


def _own_part(table: Table, name: str, field: str) -> Table | None:
    """The part of that name; of a phase and a population that share it, the one with the field."""
    parts = (*table.get("added", ()), *table.get("replaced", ()))
    named = [x for x in parts if name == (x.get("name") or f"{x.get('source')}->{x.get('target')}")]
    return max(named, key=lambda part: field in part, default=None)


def on_grid(results: list[xr.Dataset], axes: Mapping[str, Sequence[Any]]) -> xr.Dataset:
    """One dataset from those of each combination of the axes' values, with the last axis inmost."""
    for name, values in reversed(list(axes.items())):
        axis, n = xr.DataArray(list(values), dims=name, name=name), len(values)
        groups = (results[first : first + n] for first in range(0, len(results), n))
        results = [xr.concat(group, axis, data_vars="all", join="outer") for group in groups]
    return results[0]


def open_axes(result: Any) -> dict[str, list[Any]]:
    """The swept axes on which no point has been selected, with their labels."""
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") != "sweep":
        return {}
    names = map(axis_name, json.loads(result.attrs["parameters"])["sweep"])
    return {x: result[x].to_numpy().tolist() for x in names if result.sizes.get(x, 1) > 1}


def points_of(result: xr.Dataset) -> dict[tuple, xr.Dataset]:
    """A sweep's points that ran, by their labels. Each is a simulation with all seeds' subjects."""
    if result.attrs.get("kind") != "sweep":
        return {(): result}
    axes, points = open_axes(result), {}
    for labels in product(*axes.values()):
        point = result.sel(dict(zip(axes, labels, strict=True)))
        seeds = [point.sel(seed=x) for x in point["seed"]] if "seed" in point.dims else [point]
        if ran := [x for x in seeds if not x["failure"].item()]:
            points[labels] = as_simulation(_pooled(ran))
    if not points:
        raise InputError(f"Every selected point failed. The first: {result['failure'].item(0)}")
    return points


def _pooled(seeds: list[xr.Dataset]) -> xr.Dataset:
    if len(seeds) == 1:
        return seeds[0]
    shared: Any = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
    pooled = xr.concat(seeds, "subject", **shared)
    return pooled.assign_coords(subject=range(pooled.sizes["subject"]))


def as_simulation(result: xr.Dataset) -> xr.Dataset:
    """One point of a sweep as `simulate` gives it, without padding. Any other result as it is."""
    if result.attrs.get("kind") != "sweep":
        return result
    config = json.loads(result.attrs["parameters"])
    axes = config.pop("sweep") | {"seed": config.pop("seeds")}
    for path, values in axes.items():
        name = axis_name(path)
        if name not in result.coords or result[name].size != 1:
            raise InputError(
                f"Select one point of the sweep and keep its labels, as in "
                f"result.sel({name}={axis_labels(values)[0]!r})."
            )
        assign(config, path, values[axis_labels(values).index(result[name].item())])
        result = (result.squeeze(name) if name in result.dims else result).drop_vars(name)
    if failure := result["failure"].item():
        raise InputError(f"That point of the sweep failed: {failure}")

    notes = {
        x: result[x].item() for x in ("phases", "out_of_range") if x in result and result[x].item()
    }
    result = result.drop_vars(["failure", "phases", "out_of_range"], errors="ignore")
    if sampling := {x: result[f"time_{x}"].item() for x in SAMPLING if f"time_{x}" in result}:
        result = result.drop_vars([f"time_{x}" for x in sampling])
        result["time"] = result["time"].assign_attrs(sampling, unit="ms")
    measures = [name for name, x in result.data_vars.items() if x.dtype.kind == "f" and x.ndim]
    result = result.drop_vars([name for name in measures if result[name].isnull().all()])
    for axis in result.dims:
        present = [result[x].notnull() for x in measures if x in result and axis in result[x].dims]
        used = np.any([x.any([y for y in x.dims if y != axis]) for x in present], 0)
        result = result.isel({axis: used}) if present else result
    result = result.set_coords([name for name in _MAP if name in result])
    result = result.assign_coords(
        {x: result[x].astype(int) for x in ("row", "column") if x in result.coords}
    )
    return result.assign_attrs(
        notes, kind="simulation", parameters=json.dumps(config), seed=config["seed"]
    )
