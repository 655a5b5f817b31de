"""A saved fit, as the options and parameters with which to replay its subjects."""

import json
import logging
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import Checked, field_names
from pwrl._system import PathLike
from pwrl.errors import InputError, unknown
from pwrl.experiments.fitting.estimates import supported
from pwrl.experiments.fitting.payoffs import with_scales
from pwrl.experiments.running.results import fitted_names, load
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.parameters import Learner, as_learner

_log = logging.getLogger("pwrl")


class Fitted:
    """One learner's part of a result of `fit`: a dataset, a file or the command's folder."""

    def __init__(self, fits: xr.Dataset | PathLike, given: Learner | str) -> None:
        if isinstance(fits, str | os.PathLike) and Path(fits).name != "fits.csv":
            fits = load(Path(fits, "fit.nc") if Path(fits).is_dir() else fits)
        if not isinstance(fits, xr.Dataset) or fits.attrs.get("kind") != "fit":
            raise InputError("`fits` must be a result of `fit`, or the folder with its fit.nc.")
        name = given if isinstance(given, str) else as_learner(given).rule
        if name not in fits["learner"]:
            raise unknown("fitted learner", name, fits["learner"].to_numpy())
        self._fits, self._options = fits.sel(learner=name), json.loads(fits.attrs["parameters"])
        table = self._options["variants"][name]
        self.learner = Learner(
            **{name: table[name] for name in field_names(Learner) if name in table}
        )
        self._given = given

    def columns(self, given: Columns) -> Columns:
        """The fit's, with any that are given in their place. Selections of rows add up."""
        own = Columns(**self._options["columns"])
        changes = _departures(given, own)
        where = {**(own.where or {}), **changes.pop("where", {})}
        if changes:
            _log.warning(f"The table is not read as it was for the fit, in: {', '.join(changes)}.")
        return replace(own, where=where or None, **changes)

    def scaled(self, trials: Trials) -> Trials:
        """The trials with the scales of the fit, as some of its rows may show only one outcome."""
        if unfitted := sorted(set(trials.subjects) - set(self._fits["subject"].to_numpy())):
            raise InputError(
                f"Subject {unfitted[0]!r} has no fit. Leave its rows out with --where."
            )
        trials = with_scales(trials, self._options.get("shrink", False))
        scale, usual = np.zeros((2, len(trials.block_labels), 2))
        for block, first in enumerate(trials.block_starts):
            usual[block], by_label = self._options["scales"][trials.subjects[trials.subject[first]]]
            if_new = trials.scale[first] if by_label else usual[block]
            scale[block] = by_label.get(str(trials.block_labels[block]), if_new)
        return replace(trials, scale=scale[trials.block], usual_scale=usual[trials.block])

    def values(self, subjects: list[str]) -> dict[str, np.ndarray]:
        """The parameters that each subject's data support, in the table's unit."""
        if isinstance(self._given, Learner) and (
            ignored := _departures(self._given, self.learner).keys() - {"rule"}
        ):
            _log.warning(f"The fit's own values are used for: {', '.join(sorted(ignored))}.")
        own = self._fits.sel(subject=subjects)
        values = {
            name: own[name].to_numpy() for name in fitted_names(own) if own[name].notnull().any()
        }
        medians = {
            name: own.get(f"{name}_median", own[name]).to_numpy() for name in fitted_names(own)
        }
        values = supported(values, medians, own["at_bound"].to_numpy())
        # A rate that no trial used takes the other's value.
        rates = np.array(
            [values.get(x, medians[x]) for x in ("alpha", "alpha_unrewarded") if x in own]
        )
        for name, rate in zip(("alpha", "alpha_unrewarded"), rates, strict=False):
            values[name] = np.where(np.isnan(rate), np.nan_to_num(rates).max(0), rate)
        return values


def _departures(given: Checked, fitted: Checked) -> dict[str, Any]:
    """The fields that were set, and not as in the fit."""
    return {
        field.name: value
        for field in fields(given)
        if (value := getattr(given, field.name)) not in (field.default, getattr(fitted, field.name))
    }
