"""Which drawings each kind of result has."""

from collections.abc import Callable
from pathlib import Path

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pwrl._system import atomic
from pwrl.errors import InputError, unknown
from pwrl.figures import agreement, da_silva, diagram, fits, laboratory, larsen, maps
from pwrl.figures.style import GivenAxes, style

View = Callable[[xr.Dataset, GivenAxes], list[Axes]]

_STUDIES: dict[str, View] = {
    "larsen-1": larsen.final_estimates,
    "larsen-2": larsen.final_estimates,
    "larsen-3": larsen.final_estimates,
    "larsen-4": larsen.switching_runs,
    "larsen-5": larsen.share_correct,
    "larsen-6": diagram.circuit_and_trial,
    "larsen-7": larsen.landscape,
    "online-em": larsen.online_em,
    "switch-detection": larsen.switch_detection,
    "normality": da_silva.normality,
    "constant-alpha": da_silva.constant_alpha,
    "exploration": da_silva.exploration,
    "q-distributions": da_silva.q_distributions,
    "visits": da_silva.visits,
    "critical-state": da_silva.critical_state,
    "regret": da_silva.regret,
    "gridworld-values": da_silva.gridworld_values,
    "lesions": laboratory.lesions,
    "dopamine": laboratory.dopamine,
    "beta": laboratory.beta,
    "noise": laboratory.noise,
    "evidence": laboratory.evidence,
    "reaction-times": laboratory.reaction_times,
    "confidence-dopamine": laboratory.confidence_dopamine,
}
# By kind of result: each view, and the variable or axis that it needs.
_VIEWS: dict[str, dict[str, tuple[View, str]]] = {
    "simulation": {
        "values": (agreement.values, "q"),
        "activity": (agreement.activity, "recorded_trial"),
    },
    "comparison": {
        "agreement": (agreement.agreement, "q"),
        "activity": (agreement.activity, "recorded_trial"),
        "maps": (maps.value_maps, "optimal_q"),
        "belief": (maps.belief, "optimal_q"),
    },
    "learning-curves": {"curves": (maps.learning_curves, "episode")},
    "fit": {"comparison": (fits.comparison, "bic"), "recovery": (fits.recovery, "model_recovery")},
}


def views_of(result: xr.Dataset) -> dict[str, View]:
    if result.attrs.get("kind") == "study":
        return {result.attrs["name"]: _STUDIES[result.attrs["name"]]}
    known = _VIEWS.get(result.attrs.get("kind", ""), {})
    return {name: view for name, (view, needs) in known.items() if needs in result.variables}


def draw(result: xr.Dataset, view: str | None = None, axes: GivenAxes = None) -> Figure:
    """Draw one view of a result, by default its first, on new axes or on the given ones.

    A simulation has "values" and "activity"; a comparison "agreement", "activity", "maps" and
    "belief"; a fit "comparison" and "recovery"; and a result of `pwrl figures` has just one.
    """
    views = views_of(result)
    if not views:
        raise InputError("This result has no ready-made figure. Plot its variables with xarray.")
    if "subject" in result.coords and "subject" not in result.dims:
        raise InputError("Keep the subject axis when you select one: result.isel(subject=[3]).")
    if view is not None and view not in views:
        raise unknown("view of this result:", view, views)
    with style():
        figure = views[view or next(iter(views))](result, axes)[0].figure
    return figure.figure  # the whole, if the axes are in a subfigure


def save_numbers(result: xr.Dataset, stem: Path) -> None:
    """Write a study's numbers as CSV: one file for each set of axes that its variables have."""
    groups: dict[frozenset, list[str]] = {}
    for name, variable in result.data_vars.items():
        groups.setdefault(frozenset(variable.dims), []).append(str(name))
    for number, names in enumerate(groups.values()):
        with atomic(f"{stem}{f'.{names[0]}' * (number > 0)}.csv") as scratch:
            result[names].to_dataframe().to_csv(scratch)
