"""Draw results. Nothing here simulates."""

from pwrl.figures.style import save
from pwrl.figures.views import draw

__all__ = ["draw", "save"]
