"""Findings for which nothing in the circuit was chosen. Tune nothing to them.

A row is added here, with its range, before it is first run.
"""

from collections.abc import Iterator
from functools import partial

import xarray as xr

from pwrl.experiments.measures.finding import Finding, around
from pwrl.experiments.scorecard.choices import selection, stop_signal
from pwrl.experiments.scorecard.disease import during_choices
from pwrl.experiments.scorecard.dots import random_dots
from pwrl.experiments.scorecard.measures import against, against_arithmetic, measure
from pwrl.experiments.scorecard.nuclei import shock, three_phases


def predictions() -> Iterator[Finding]:
    yield from (*_evoked(), *_recorded(), *_times())


def _evoked() -> Iterator[Finding]:
    def deepening(one: xr.Dataset, other: xr.Dataset) -> xr.DataArray:
        return (one["gpi"] - other["gpi"]).sel(phase="inhibition")

    monkey = partial(Finding, low=0, unit="Hz", source="Chiken et al. 2021", species="macaque")
    well, ill, blocked = (shock, "healthy"), (shock, "depleted"), (shock, "depleted", "stn")
    own = measure(partial(three_phases, "gpe"), well)
    yield monkey(
        "the GPe answers the cortex in three phases",
        **against(own, "the indirect pathway", (*well, "d2->gpe")),
        unit="Hz (least phase)",
    )
    fields = against(measure(deepening, ill, well), "the loss", well, well)
    yield monkey("dopamine loss weakens the GPi's evoked inhibition", **fields)
    fields = against(measure(deepening, ill, blocked), "the block", ill, ill)
    yield monkey("blocking the STN brings that inhibition back", **fields)


def _recorded() -> Iterator[Finding]:
    def conflict(x: xr.Dataset) -> xr.DataArray:
        return x["stn"].drop_sel(pair="win/lose").mean("pair") - x["stn"].sel(pair="win/lose")

    well, ill, hyperdirect = (
        (during_choices, "healthy"),
        (during_choices, "depleted"),
        "cortex->stn",
    )
    yield Finding(
        "the STN fires more under conflict",
        **against(measure(conflict, well), "the hyperdirect pathway", (*well, hyperdirect)),
        low=0,
        unit="Hz",
        source="Zaghloul et al. 2012",
        species="human",
    )
    yield Finding(
        "a patient's beta falls as a choice begins",
        **against(
            measure(lambda x: x["beta_change"], ill), "the hyperdirect pathway", (*ill, hyperdirect)
        ),
        high=0,
        unit="dB",
        source="Brittain et al. 2012",
        species="human",
    )
    own = measure(lambda x: x["covariation"], ill)
    yield Finding(
        "the GPe's two kinds of cell take turns in the rhythm",
        **against(own, "the link between them", (*ill, "arkypallidal->prototypic")),
        high=0,
        unit="(correlation)",
        source="Mallet et al. 2008",
        species="rat",
    )


def _times() -> Iterator[Finding]:
    """Computed from public trials. A range is two standard errors over people, or two monkeys."""
    people = partial(
        Finding, unit="(log ratio)", source="Cavanagh and Frank's data", species="human"
    )
    for name, pattern, mean, error in (
        ("errors are slower than correct choices", "on_errors", 0.100, 0.026),
        ("choices quicken with learning", "with_learning", -0.137, 0.018),
        ("a choice is quicker after no reward", "after_no_reward", -0.045, 0.011),
        ("times have a long tail", "tail", 0.812, 0.039),
    ):
        own = measure(lambda x, y=pattern: x[y].dropna("subject"), (selection, "healthy"))
        yield people(name, **against_arithmetic(own), **around(mean, 2 * error))
    yield Finding(
        "errors are slower in random dots",
        **against_arithmetic(
            measure(lambda x: x["error_slowing"].dropna("subject"), (random_dots,))
        ),
        low=44,
        high=136,
        unit="ms",
        source="Roitman and Shadlen 2002",
        species="macaque",
    )
    yield Finding(
        "responses slow after a stop signal",
        **against(
            measure(lambda x: x["slowing"], (stop_signal,)), "the cancelling", (stop_signal, 0)
        ),
        **around(42.9, 2 * 3.3),
        unit="ms",
        source="Poldrack et al. 2016",
        species="human",
    )
