"""Write the figures of a command's results. Matplotlib is imported only when one is drawn."""

import logging
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from pwrl.errors import InputError


def draw_all(result: xr.Dataset, folder: Path, prefix: str = "") -> list[str]:
    """Write every figure that a result has, and return their names."""
    from pwrl.figures.views import views_of

    return [prefix + x for x in views_of(result) if draw_view(result, x, folder / (prefix + x))]


def draw_view(
    result: xr.Dataset, view: str, stem: Path, formats: Sequence[str] = ("pdf", "png")
) -> bool:
    """Whether the figure could be drawn. The result is worth keeping without it."""
    from pwrl.figures import draw, save

    try:
        figure = draw(result, view)
    except InputError as reason:
        logging.getLogger("pwrl").warning(f"The figure {view!r} is left out. {reason}")
        return False
    save(figure, stem, formats)
    return True
