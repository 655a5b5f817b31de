"""A saved fit, as the options and parameters with which to replay its subjects."""

import json
import logging
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import Checked
from pwrl._system import PathLike
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.results import load
from pwrl.experiments.tables.columns import Columns
from pwrl.learners.parameters import Learner, as_learner

_log = logging.getLogger("pwrl")


class Fitted:
    """One rule's part of a result of `fit`, given as a dataset, a file or the command's folder."""

    def __init__(self, fits: xr.Dataset | PathLike, given: Learner | str) -> None:
        given = as_learner(given)
        rule = given.rule
        if isinstance(fits, str | os.PathLike) and Path(fits).name != "fits.csv":
            fits = load(Path(fits, "fit.nc") if Path(fits).is_dir() else fits)
        if not isinstance(fits, xr.Dataset) or fits.attrs.get("kind") != "fit":
            raise InputError("`fits` must be a result of `fit`, or the folder with its fit.nc.")
        if rule not in fits["learner"]:
            raise unknown("fitted learner", rule, fits["learner"].to_numpy())
        self._fits, self._options = fits.sel(learner=rule), json.loads(fits.attrs["parameters"])
        self.learner = own = replace(Learner(**self._options["learner"]), rule=given.rule)
        if ignored := _departures(given, own):
            _log.warning(f"The fit's own values are used for: {', '.join(ignored)}.")

    def columns(self, given: Columns) -> Columns:
        """The fit's, with any that are given in their place. Selections of rows add up."""
        own = Columns(**self._options["columns"])
        changes = _departures(given, own)
        where = {**(own.where or {}), **changes.pop("where", {})}
        if changes:
            _log.warning(f"The table is not read as it was for the fit, in: {', '.join(changes)}.")
        return replace(own, where=where or None, **changes)

    def values(self, subjects: list[str]) -> dict[str, np.ndarray]:
        """Each subject's fitted parameters."""
        if unfitted := sorted(set(subjects) - set(self._fits["subject"].to_numpy())):
            raise InputError(
                f"Subject {unfitted[0]!r} has no fit. Leave its rows out with --where."
            )
        own = self._fits.sel(subject=subjects)
        return {name: own[name].to_numpy() for name in ("alpha", "alpha_unrewarded") if name in own}


def _departures(given: Checked, fitted: Checked) -> dict[str, Any]:
    """The fields that were set, and not as in the fit."""
    return {
        field.name: value
        for field in fields(given)
        if (value := getattr(given, field.name)) not in (field.default, getattr(fitted, field.name))
    }
