"""Lines of Python for a script, within its width."""

import textwrap
from collections.abc import Iterable
from typing import Any

from pwrl.circuit.description.expressions import tidied

WIDTH = 100


def comment(*texts: Any) -> str:
    """Anyone's words as a comment, which none of their characters can end."""
    text = "".join(x if x.isprintable() else " " for x in "; ".join(map(str, filter(None, texts))))
    return f"  # {' '.join(text.split())}" if text.strip() else ""


def wrapped(line: str, depth: int = 0) -> list[str]:
    """One line of code that is within brackets, or of an equation."""
    indent = "    " * depth
    for kept in (" : ", ": ", " * ms", " == ", " (constant over dt)", " (summed)"):
        line = line.replace(kept, kept.replace(" ", "\0"))
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    lines = textwrap.wrap(
        line, WIDTH, initial_indent=indent, subsequent_indent=indent + "    ", **options
    )
    return [x.replace("\0", " ") for x in lines]


def assignment(name: str, value: str, depth: int = 0, note: str = "") -> list[str]:
    """`note` is a comment, which goes above the line if there is no room beside it."""
    indent, value = "    " * depth, tidied(value)
    if len(line := f"{indent}{name} = {value}") + len(note) <= WIDTH:
        return [line + note]
    above = textwrap.wrap(
        note[4:], WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
    )
    return above + ([line] if len(line) <= WIDTH else wrapped(f"{name} = ({value})", depth))


def heading(title: str) -> list[str]:
    return ["", f"# --- {title} ".ljust(WIDTH, "-")]


def number(value: Any) -> str:
    return repr(float(value)).removesuffix(".0").replace("nan", "np.nan").replace("inf", "np.inf")


def shape_of(axes: Iterable[str]) -> str:
    return f"shape({', '.join(map(repr, axes))})"
