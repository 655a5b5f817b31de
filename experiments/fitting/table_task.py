"""A user's trials as a task, so that they run through a circuit as any other task does."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._protocol import Arrays, Protocol
from pwrl._settings import Settings
from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.fitting.blocks import with_values
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.tables.trials import Trials
from pwrl.experiments.tasks.task import Task
from pwrl.learners.policies import Softmax


class TableTask(Task):
    """Each block is a subject to the circuit, and has noise of its own.

    Subjects can have `values` of their own. With a `beta` the circuit chooses too, but it still
    learns from the table's action. The circuits know Bernoulli rewards only as 0 and 1, so rewards
    are counted in a `unit` from the `lowest`.
    """

    def __init__(self, trials: Trials, settings: Settings, values: Arrays, beta: Any) -> None:
        if trials.forgone is not None:
            raise InputError(
                "The circuit learns from the outcome of one action on each trial. Name that "
                "outcome with --reward, or use the algorithm engine."
            )
        self.trials, self.values, self._given = trials, values, (settings, beta)
        self.lowest, self.unit = settings.outcomes[0], np.ptp(settings.outcomes)
        settings = with_values(settings, values)
        least, most = np.subtract(settings.value_range, self.lowest) / self.unit
        self.settings = replace(
            settings,
            q0=(settings.q0 - self.lowest) / self.unit,
            v0=settings.v0 / self.unit**2,
            variance_floor=settings.variance_floor / self.unit**2,
            value_range=(least, most),
            reward_unit=settings.reward_unit / self.unit,
            outcomes=(0.0, 1.0),
        )
        self.beta = None if beta is None else beta * self.unit
        self._places = (
            trials.block,
            pd.Series(trials.block).groupby(trials.block).cumcount().to_numpy(),
        )
        self.rows = np.full([x.max() + 1 for x in self._places], -1)  # by (block, position)
        self.rows[self._places] = range(len(trials.block))

    def of_subject(self, subject: int) -> "TableTask":
        (settings, beta), own = self._given, np.array([subject])
        values = {name: x[own] for name, x in self.values.items()}
        return TableTask(
            self.trials.of(own), settings, values, beta[own] if np.ndim(beta) else beta
        )

    def repeating(self, block: int, times: int) -> "TableTask":
        """A task in which every subject of the circuit takes this one block."""
        task, own = copy(self), self.rows[block]
        task.rows = np.tile(own[own >= 0], (times, 1))
        return task

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows.shape[1], len(self.trials.states), len(self.trials.actions)

    def draw(self, random: Streams, subjects: range, trials: range) -> Arrays:
        table, rows = self.trials, self.rows[np.ix_(subjects, trials)]
        paid = (table.reward[rows, None] - self.lowest) / self.unit
        draws = {name: getattr(table, name)[rows] for name in ("prior", "offered", "feedback")}
        draws |= {"payoff": paid.repeat(self.shape[2], -1), "happened": rows >= 0}
        draws["number_in_table"] = table.number[rows]
        draws["action" if self.beta is None else "taken"] = table.action[rows]
        return draws if table.delay is None else draws | {"delay": table.delay[rows]}

    def trial_labels(self, trials: range) -> np.ndarray:
        labels = self.trials.block_labels[self.trials.block[self.rows[:, 0]]]
        return labels[:, None].repeat(len(trials), 1)

    def in_its_unit(self, result: xr.Dataset) -> xr.Dataset:
        """A result with the table's own rewards."""
        result = result.assign({x: self.lowest + self.unit * result[x] for x in ("reward", "q")})
        powers = {"prediction_error": 1, "variance": 2}
        return result.assign(
            {x: result[x] * self.unit**n for x, n in powers.items() if x in result}
        )

    def by_row(self, values: xr.DataArray) -> np.ndarray:
        """A result's variable in the order of the table."""
        return values.to_numpy()[self._places].astype(float)

    def _protocol(self) -> Protocol:
        chooses, delays = self.beta is not None, self.trials.delay
        delay = None if delays is None else (delays.min(), delays.max())
        return Protocol(
            *self.shape[1:],
            chooses=chooses,
            is_led=chooses,
            delay=delay,
            no_go=self.trials.no_go if chooses else None,
        )


class TableExperiment(Experiment):
    """Its subjects are blocks, and a person's blocks share their parameters."""

    task: TableTask

    def _check(self) -> None:
        object.__setattr__(self, "policy", Softmax())  # which adds no exploration of its own
        object.__setattr__(self, "subjects", len(self.task.rows))
        super()._check()

    @property
    def settings(self) -> Settings:
        return self.task.settings

    @property
    def beta(self) -> Any:
        return self.task.beta

    def person(self, subject: int) -> int:
        return self.task.trials.subject[self.task.rows[subject, 0]]
