"""The columns of a table of planned trials, as the fields of a `Schedule`."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pwrl._fields import check_keys
from pwrl._system import PathLike
from pwrl.errors import InputError
from pwrl.experiments.tables.columns import Columns, with_python_remedies
from pwrl.experiments.tables.labels import groups
from pwrl.experiments.tables.selection import columns_named, select_rows, with_a_response
from pwrl.experiments.tables.sheet import RESPELT, Sheet, plain, respelt
from pwrl.experiments.tables.times import read_delays

_AS_RUN = ("reward", "true_state", "block", "subject")
_NUMERIC = r"mean_\d+(_\d+)?|(prior|offered|reward)_\d+|rho|feedback|delay|reward|true_state"
_NAMING = {"label": "labels", "block": "blocks", "subject": "subject"}


@with_python_remedies()
def read_schedule(
    table: PathLike | pd.DataFrame, given: Sequence[str] = (), columns: Columns = Columns()
) -> dict[str, Any]:
    sheet = select_rows(table, columns, ("--derive", "mean_0", "mean_0_0", "reward", "reward_0"))
    if columns.require:
        sheet = sheet.rows(with_a_response(sheet, columns, None))
    for role in ("subject", "block"):
        if names := getattr(columns, role) and columns_named(sheet, role, getattr(columns, role)):
            number, labels = groups(sheet, names)
            sheet, given = sheet.with_column(role, np.array(labels)[number]), [*given, role]
    sheet.gap_remedy = "Fill it in, or delete its row."
    check_keys(dict.fromkeys(given), _AS_RUN, "the columns that can be given")
    stems = {name: re.sub(r"(_\d+)+$", "", plain(name)) for name in sheet.cells.columns}
    ignored = {*_AS_RUN} - {*given} if "mean" in stems.values() else set()
    known = [x for x in stems if re.fullmatch(_NUMERIC, plain(x)) or plain(x) in (*_NAMING, "")]
    read = [name for name in known if stems[name] not in ignored]
    if not any(stems[name] in ("mean", "reward") for name in read):
        raise InputError(
            "A schedule needs the columns mean_0, mean_1, ... or mean_0_0, mean_0_1, ..., or "
            "reward."
        )
    sheet.settle_decimal([x for x in read if re.fullmatch(_NUMERIC, plain(x))], columns.decimal)
    fields = {}
    for stem in filter(None, dict.fromkeys(stems[name] for name in read)):
        names = [plain(name) for name in read if stems[name] == stem]
        fields[(_NAMING | {"mean": "means"}).get(stem, stem)] = _field(sheet, stem, names).tolist()
    if unused := [name for name in stems if name not in read]:
        logging.getLogger("pwrl").warning(
            f"The schedule's columns {', '.join(map(repr, unused))} are not used. It reads mean_N, "
            "prior_N, offered_N, rho, feedback, delay and label. It reads reward, true_state, "
            "block and subject if there are no means, or if `given` names them."
        )
    return fields


def _field(sheet: Sheet, stem: str, names: list[str]) -> np.ndarray:
    """The columns of one stem as an array. A numbered one that is left out is refused by name."""
    if stem in _NAMING:
        sheet.require(~respelt(sheet.column(stem)), stem, RESPELT)
        return sheet.column(stem).to_numpy()
    if stem == "delay":
        return read_delays(sheet, stem)
    if stem == "true_state":
        sheet.require(sheet.numbers(stem) % 1 == 0, stem, "is no state. Count them from 0.")
        return sheet.numbers(stem).astype(int)
    if stem in names and len(set(names)) > 1:
        raise InputError("The schedule has both `reward` and `reward_0`. Keep one kind.")
    places = [tuple(map(int, name.split("_")[1:])) for name in names]
    if len(set(map(len, places))) > 1 or np.prod(np.max(places, 0) + 1.0) > 10 * len(names):
        raise InputError(f"Number the columns {stem}_... alike, from 0 and without gaps.")
    shape = tuple(np.max(places, 0) + 1)
    names = ["_".join(map(str, (stem, *place))) for place in np.ndindex(*shape)]
    if stem == "prior":
        return sheet.distribution(names)
    read = sheet.flags if stem in ("offered", "feedback") else sheet.numbers
    return np.transpose([read(name) for name in names]).reshape(-1, *shape)
