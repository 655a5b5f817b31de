"""A task given trial by trial."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._designs import Arrays
from pwrl._fields import REQUIRED, flags, numbers, several
from pwrl._streams import Streams
from pwrl._system import PathLike
from pwrl.errors import InputError
from pwrl.experiments.tables.files import read_sheet
from pwrl.experiments.tables.sheet import RESPELT, Sheet, plain, respelt
from pwrl.experiments.tasks.bandits import Drawn, cued_prior, pick_state
from pwrl.experiments.tasks.task import check_sums


@dataclass(frozen=True, kw_only=True)
class Schedule(Drawn):
    """Trials that you list: `means` has the axes (trial, state), or (trial, state, action).

    A cue names the true state with the chance `rho`, one number or one for each trial; or the
    state is drawn from each trial's `prior`. `offered` (trial, action) says which actions can be
    taken, `feedback` on which trials the reward is shown, and `labels` names each trial's block.
    """

    means: Any = numbers(REQUIRED, depth=(2, 3))
    rho: Any = numbers(None, 0, 1, depth=(0, 1))
    prior: Any = numbers(None, 0, 1 + 1e-9, depth=(2,))
    offered: Any = flags(None, depth=(2,))
    feedback: Any = flags(None, depth=(1,))
    labels: Sequence[str] | None = several(None, str, "texts")

    def _check(self) -> None:
        super()._check()
        n_trials, n_states, n_actions = self.shape
        if (self.rho is None) == (self.prior is None) and (n_states > 1 or self.rho is not None):
            raise InputError("Give a Schedule either `rho` or `prior`.")
        shapes = dict.fromkeys(("rho", "feedback", "labels"), (n_trials,))
        shapes |= {"prior": (n_trials, n_states), "offered": (n_trials, n_actions)}  # type: ignore[dict-item]
        for name, shape in shapes.items():
            if (found := np.shape(getattr(self, name))) not in ((), shape):
                raise InputError(
                    f"Schedule.{name} has the shape {found}, but `means` has {n_trials} trials, "
                    f"{n_states} states and {n_actions} action(s). Give it the shape {shape}."
                )
        if "offered" in self._columns and not (any_offer := self._columns["offered"].any(-1)).all():
            raise InputError(f"Schedule.offered[{any_offer.argmin()}] offers no action. Offer one.")

    @classmethod
    def from_table(cls, table: PathLike | pd.DataFrame, **options: Any) -> Self:
        """Read a row for each trial; `options` are fields that the table lacks, such as `sd`.

        The columns are `mean_STATE` or `mean_STATE_ACTION`; `rho` or `prior_STATE`; and if needed
        `offered_ACTION`, `feedback` and `label`. States and actions count from 0.
        """
        return cls(**read_schedule(table) | options)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._stages.shape

    def draw(self, random: Streams, subjects: range, trials: range) -> Arrays:
        own = {name: column[trials.start : trials.stop] for name, column in self._columns.items()}
        cue, luck = np.moveaxis(random.uniform("state", subjects, trials, 2), -1, 0)
        drawn = {
            name: np.broadcast_to(own[name], (len(subjects), *own[name].shape))
            for name in ("prior", "offered", "feedback")
            if name in own
        }
        if "rho" in own:
            drawn["prior"] = cued_prior(cue, own["rho"][:, None], self.shape[1])
        return drawn | self._outcomes(random, subjects, trials, pick_state(drawn["prior"], luck))

    def trial_labels(self, trials: range) -> np.ndarray | None:
        return self._columns["labels"][trials.start : trials.stop] if self.labels else None

    def _annotations(self, result: xr.Dataset) -> xr.Dataset:
        known = super()._annotations(result)
        if "offered" in self._columns:
            known["offered"] = (("trial", "action"), self._columns["offered"])
        return known

    @cached_property
    def _stages(self) -> np.ndarray:
        return np.atleast_3d(self.means)

    def _stage_of(self, trials: range) -> np.ndarray:
        return np.array(trials)

    @cached_property
    def _columns(self) -> Arrays:
        given = {name: getattr(self, name) for name in ("offered", "feedback", "labels")}
        columns = {name: np.array(value) for name, value in given.items() if value is not None}
        if self.prior is not None:
            return columns | {"prior": check_sums("Schedule.prior", np.array(self.prior))}
        return columns | {
            "rho": np.broadcast_to(1 if self.rho is None else self.rho, self.shape[0])
        }


def read_schedule(table: PathLike | pd.DataFrame) -> dict[str, Any]:
    """The fields of a `Schedule` that a table holds."""
    sheet = read_sheet(table, ("mean_0", "mean_0_0"))
    known = r"(mean_\d+(_\d+)?|(prior|offered)_\d+|rho|feedback)"
    numeric = [name for name in sheet.cells.columns if re.fullmatch(known, plain(name))]
    sheet.settle_decimal(numeric, None)
    fields: dict[str, Any] = {
        name: sheet.numbers(name) for name in ("rho", "feedback") if sheet.has(name)
    }
    for field, stem in (("means", "mean"), ("prior", "prior"), ("offered", "offered")):
        if found := [plain(name) for name in numeric if plain(name).startswith(stem)]:
            fields[field] = _stack(sheet, stem, found)
    if "means" not in fields:
        raise InputError(
            "A schedule needs the columns mean_0, mean_1, ... or mean_0_0, mean_0_1, ..."
        )
    if "prior" in fields:
        fields["prior"] = sheet.distribution(
            [f"prior_{n}" for n in range(fields["prior"].shape[1])]
        )
    if sheet.has("label"):
        sheet.require(~respelt(sheet.column("label")), "label", RESPELT)
        fields["labels"] = sheet.column("label").to_numpy()
    if unused := [
        x for x in sheet.cells.columns if x not in numeric and plain(x) not in ("label", "")
    ]:
        logging.getLogger("pwrl").warning(
            f"The schedule's columns {', '.join(map(repr, unused))} are not used. It reads mean_N, "
            "prior_N, offered_N, rho, feedback and label."
        )
    return {name: values.tolist() for name, values in fields.items()}


def _stack(sheet: Sheet, stem: str, names: list[str]) -> np.ndarray:
    """The numbered columns of one stem as an array; one that is left out is refused by name."""
    places = [tuple(map(int, name.split("_")[1:])) for name in names]
    if len(set(map(len, places))) > 1 or np.prod(np.max(places, 0) + 1.0) > 10 * len(names):
        raise InputError(f"Number the columns {stem}_... alike, from 0 and without gaps.")
    shape = np.max(places, 0) + 1
    columns = [sheet.numbers("_".join(map(str, (stem, *place)))) for place in np.ndindex(*shape)]
    return np.transpose(columns).reshape(-1, *shape)
