"""Which drawings each kind of result has."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pwrl._fields import check_instance
from pwrl._system import atomic
from pwrl.errors import InputError, unknown
from pwrl.experiments.measures.analyses import analyse, analyse_points
from pwrl.experiments.running.points import axis_title, open_axes, points_of
from pwrl.figures import (
    agreement,
    calibration,
    clinic,
    da_silva,
    diagram,
    dopamine,
    fits,
    laboratory,
    larsen,
    maps,
    modes,
    scorecard,
    summaries,
)
from pwrl.figures.style import GivenAxes, fit_into, one_above_another, ordered_colours, style

View = Callable[..., list[Axes]]  # of a result and axes, and perhaps options
_MOST_POINTS = 12

# By kind of result: each view, and the variable or axis that it needs.
_VIEWS: dict[str, dict[str, tuple[View, str]]] = {
    "simulation": {
        "values": (agreement.values, "q"),
        "activity": (agreement.activity, "recorded_trial"),
        "stopping": (lambda x, axes: summaries.curves(analyse(x, "stopping"), axes), "stop_delay"),
    },
    "comparison": {
        "agreement": (agreement.agreement, "q"),
        "activity": (agreement.activity, "recorded_trial"),
        "maps": (maps.value_maps, "symbol"),
        "belief": (maps.belief, "symbol"),
    },
    "learning-curves": {"curves": (maps.learning_curves, "episode")},
    "calibration": {"calibration": (calibration.calibration, "resampled")},
    "stability": {"modes": (modes.modes, "growth")},
    "score": {"card": (scorecard.card, "finding")},
    "fit": {
        "comparison": (fits.comparison, "bic"),
        "predictive": (fits.predictive, "predicted"),
        "quantiles": (fits.quantiles, "observed_quantiles"),
        "differences": (fits.differences, "difference"),
        "recovery": (fits.recovery, "model_recovery"),
    },
}
_STUDIES: dict[str, View] = {
    **dict.fromkeys(("larsen-1", "larsen-2", "larsen-3"), larsen.final_estimates),
    "larsen-4": larsen.switching_runs,
    "larsen-5": larsen.share_correct,
    "larsen-6": diagram.circuit_and_trial,
    "larsen-7": larsen.landscape,
    "vta-confidence": dopamine.confidence,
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
    "physiology": clinic.physiology,
    "agreement": clinic.agreement,
    "robustness": clinic.robustness,
    "parkinson": clinic.parkinson,
    "conflict": clinic.conflict,
    "medication": clinic.medication,
    "confidence-dopamine": dopamine.confidence_dopamine,
    "cue-transfer": dopamine.cue_transfer,
    "hidden-blocks": dopamine.hidden_blocks,
    "rival": dopamine.rival,
}
_REMEDIES = {
    "q": "Keep 'q' when you run it.",
    "recorded_trial": "Run the circuit with record=pwrl.Recording(...).",
    "symbol": "It is for the gridworld.",
    "predicted": "Fit again.",
    "observed_quantiles": "Fit a table with reaction times.",
    "difference": "Name a column of groups with Columns(group=...), or --group.",
    "model_recovery": "Fit with recover=True, or --recover.",
}
# Drawn only on request, from what `analyse` gives under the same name.
_SUMMARIES: dict[str, View] = {
    "aligned": summaries.aligned,
    "spectrum": summaries.spectrum,
    **dict.fromkeys(
        ("tuning", "psychometric", "chronometric", "learning", "stopping", "sweep"),
        summaries.curves,
    ),
    "sweep-map": summaries.sweep_map,
}


def views_of(result: xr.Dataset) -> dict[str, View]:
    """The views that the commands draw of a result."""
    if result.attrs.get("kind") == "study":
        return {result.attrs["name"]: _STUDIES[result.attrs["name"]]}
    known = _VIEWS.get(result.attrs.get("kind", ""), {})
    return {name: view for name, (view, needs) in known.items() if needs in result.variables}


def draw(result: Any, view: str | None = None, axes: GivenAxes = None, **options: Any) -> Figure:
    """Draw one view of a result, and return the matplotlib figure.

    Args:
        result: A dataset from pwrl, or for "stopping" also a table.
        view: A simulation or a sweep has "values", "activity" and "circuit". A
            comparison also has "agreement", "maps" and "belief". A fit has "comparison",
            "predictive", "differences" and "recovery", a score has "card", and a result of
            `pwrl.stability` has "modes". The names of
            `pwrl.analyse` work too. None is the result's first view, or for a sweep "sweep".
        axes: Your own axes, one for each panel. None makes a new figure.
        options: Those of `pwrl.analyse`, with a `label` for the legend where several results
            share axes; or `populations` for "activity".
    """
    if view != "stopping":
        check_instance("result", result, xr.Dataset, "a dataset (pwrl.load reads one from a file)")
    if not view and result.attrs.get("kind") == "sweep" and result["failure"].size > 1:
        view = "sweep"
    with style():
        if view in _SUMMARIES:
            drawn = _draw_summaries(result, view, axes, options)
        else:
            drawn = _draw_runs(result, view, axes, options)
        for ax in drawn if axes is not None else ():
            fit_into(ax)
    return drawn[0].figure.figure  # the whole, if the axes are in a subfigure


def _draw_summaries(result: Any, view: str, axes: GivenAxes, options: dict[str, Any]) -> list[Axes]:
    """The points of a sweep share their axes."""
    label, drawn = options.pop("label", ""), list[Axes]()
    points = _labelled(result, analyse_points(result, view, options))
    with ordered_colours(len(points)):
        for name, summary in points.items():
            labelled = summary.assign_attrs(label=", ".join(filter(None, (label, name))))
            drawn = _SUMMARIES[view](labelled, drawn or axes)
    return drawn


def _draw_runs(result: Any, view: Any, axes: GivenAxes, options: dict[str, Any]) -> list[Axes]:
    """Each point of a sweep has panels of its own."""
    points = _labelled(result, points_of(result))
    if len(points) > 1 and axes is not None:
        raise InputError("Your own axes can take one point of a sweep. Select it with result.sel.")
    places: Any = one_above_another(list(points)) if len(points) > 1 else [axes]
    for run, place in zip(points.values(), places, strict=True):
        drawing = _find(run, view)
        known = list(inspect.signature(drawing).parameters)[2:]
        if strange := options.keys() - known:
            raise unknown("option of this view:", min(strange), known or ["none"])
        drawn = drawing(run, place, **options)
    return drawn


def _labelled(result: Any, points: dict[tuple, xr.Dataset]) -> dict[str, xr.Dataset]:
    if len(points) > _MOST_POINTS:
        raise InputError(
            f"{len(points)} points of a sweep are too many for one figure. Select at most "
            f"{_MOST_POINTS} with result.sel, or draw the view 'sweep'."
        )
    titles = [axis_title(result, name) for name in open_axes(result)]
    return {", ".join(map("{} {}".format, titles, labels)): x for labels, x in points.items()}


def _find(result: xr.Dataset, view: str | None) -> View:
    views = views_of(result) | (
        {"circuit": diagram.circuit} if "description" in result.attrs else {}
    )
    if not views:
        raise InputError("This result has no ready-made figure. Plot its variables with xarray.")
    if "subject" in result.coords and "subject" not in result.dims:
        raise InputError("Keep the subject axis when you select one: result.isel(subject=[3]).")
    if view is not None and view not in views:
        _, needs = _VIEWS.get(result.attrs.get("kind", ""), {}).get(view, (None, ""))
        if needs in _REMEDIES:
            raise InputError(f"This result lacks what {view!r} shows. {_REMEDIES[needs]}")
        raise unknown(
            "view of this result:", view, [*views, *(_SUMMARIES if "trial" in result.dims else ())]
        )
    return views[view or next(iter(views))]


def save_numbers(result: xr.Dataset, stem: Path) -> None:
    """Write a study's numbers as CSV: one file for each set of axes that its variables have."""
    groups: dict[frozenset, list[str]] = {}
    for name, variable in result.data_vars.items():
        groups.setdefault(frozenset(variable.dims), []).append(str(name))
    for number, names in enumerate(groups.values()):
        with atomic(f"{stem}{f'.{names[0]}' * (number > 0)}.csv") as scratch:
            result[names].to_dataframe().to_csv(scratch)
