"""Expressions, numbers and a user's text, in Markdown and in LaTeX."""

import ast
import re
import string
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pwrl.circuit.description.expressions import parse, tidied

_DIGITS = 12  # all but those that rounding has made up
_MOST_LISTED = 16


@dataclass(frozen=True)
class Formula:
    """An expression, perhaps as the right side of `name`, whose `form` is in `_LEFT_SIDES`."""

    expression: str
    name: str = ""
    form: str = "is"
    tau: str = ""


Cell = str | Formula | Sequence[Formula]


@dataclass(frozen=True)
class Section:
    title: str
    lead: str
    columns: dict[str, float]  # each heading, and its share of the page's width
    rows: list[Sequence[Cell]]


_LEFT_SIDES = {
    "is": ("{} = ", "{} = "),
    "becomes": ("{} <- ", r"{} \leftarrow "),
    "grows": ("d({})/dt = ", r"\mathrm{{d}}\,{}/\mathrm{{d}}t = "),
    "relaxes": ("{1} d({0})/dt = -{0} + ", r"{1}\,\mathrm{{d}}\,{0}/\mathrm{{d}}t = -{0} + "),
}


def digits(value: Any) -> str:
    """A number, or a few. Many have their range, and a checksum that tells them from others."""
    values = np.ravel(value)
    if np.ptp(values) == 0:
        return f"{values[0]:.{_DIGITS}g}"
    if len(values) > _MOST_LISTED:
        checksum = zlib.crc32(values.astype(float).tobytes())
        span = f"from {digits(values.min())} to {digits(values.max())}"
        return f"{len(values)} values {span} (CRC-32 {checksum:08x})"
    return ", ".join(map(digits, values))


def _rounded(expression: str) -> str:
    return re.sub(r"(?<![\w.])\d+\.\d+(e[-+]?\d+)?", lambda x: digits(float(x[0])), expression)


def markdown(title: str, sections: list[Section]) -> str:
    def cell(content: Cell) -> str:
        if isinstance(content, Formula):
            left = (
                _LEFT_SIDES[content.form][0].format(content.name, content.tau)
                if content.name
                else ""
            )
            return f"`{left}{_rounded(tidied(content.expression))}`"
        if not isinstance(content, str):
            return "<br>".join(map(cell, content))
        return re.sub(r"[\\`*_\[\]<>|$&~#!{}]", r"\\\g<0>", " ".join(content.split()))

    blocks = [f"# {title}"]
    for section in sections:
        rows = [list(section.columns), ["---"] * len(section.columns)]
        rows += [list(map(cell, row)) for row in section.rows]
        blocks += [f"## {section.title}", cell(section.lead)]
        if section.rows:
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(blocks) + "\n"


_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{amsmath,array,lmodern,longtable}
\usepackage[margin=2cm]{geometry}
\renewcommand{\arraystretch}{1.3}
\setlength{\parindent}{0pt}
\begin{document}"""


def latex(title: str, sections: list[Section]) -> str:
    def cell(content: Cell) -> str:
        if isinstance(content, Formula):
            left = (
                _LEFT_SIDES[content.form][1].format(_symbol(content.name), content.tau)
                if content.name
                else ""
            )
            tree = parse(_rounded(content.expression))
            # After the leak, a sum needs no brackets, and a leading sign or any logic does.
            right = _mathematics(tree, 4 if content.form == "relaxes" else 0)
            is_signed = content.form == "relaxes" and right.startswith("-")
            return f"${left}({right})$" if is_signed else f"${left}{right}$"
        if not isinstance(content, str):
            return r"\newline ".join(map(cell, content))
        return "".join(map(_character, unicodedata.normalize("NFKC", " ".join(content.split()))))

    lines = [_PREAMBLE, rf"\section*{{{title}}}"]
    for section in sections:
        lines += [rf"\subsection*{{{section.title}}}", cell(section.lead)]
        if section.rows:
            column = r">{{\footnotesize\raggedright\arraybackslash}}p{{\dimexpr{}\linewidth-12pt}}"
            lines.append(
                rf"\begin{{longtable}}{{{''.join(map(column.format, section.columns.values()))}}}"
            )
            lines.append(r"\hline " + " & ".join(section.columns) + r" \\ \hline \endhead")
            lines += [" & ".join(map(cell, row)) + r" \\" for row in section.rows]
            lines.append(r"\hline \end{longtable}")
    return "\n".join([*lines, r"\end{document}", ""])


def _character(letter: str) -> str:
    """Any character as text that pdfLaTeX can set."""
    if letter in string.punctuation and letter not in ".,:;()/+=":
        return rf"{{\char{ord(letter)}}}"
    if " " <= letter < "\x7f" or "\xc0" <= letter <= "\xff" or letter in "°±–—‘’“”":
        return letter
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)([A-Z]+)", unicodedata.name(letter, ""))
    if greek and "α" <= letter <= "ω":
        return rf"$\{greek[1].lower().replace('lamda', 'lambda')}$"
    base = unicodedata.normalize("NFD", letter)[0]
    return base if base.isascii() and base.isalpha() else f"{{[}}U+{ord(letter):04X}]"


def _symbol(name: str) -> str:
    special = {"x": "x", "xi": r"\xi", "infinity": r"\infty", "time": "t"}
    return special.get(name, r"\mathrm{" + name.replace("_", r"\_") + "}")


_LONGEST_FRACTION = 60  # characters; a fraction cannot be broken over lines
# Each with how tightly it binds. Plain brackets let LaTeX break a long line inside them.
_OPERATORS: dict[type, tuple[int, str]] = {
    **{ast.Or: (0, r"\lor"), ast.And: (1, r"\land"), ast.Not: (2, r"\lnot")},
    **{ast.Lt: (3, "<"), ast.LtE: (3, r"\le"), ast.Gt: (3, ">"), ast.GtE: (3, r"\ge")},
    **{ast.Eq: (3, "="), ast.NotEq: (3, r"\ne"), ast.Add: (4, "+"), ast.Sub: (4, "-")},
    **{
        ast.USub: (4, "-"),
        ast.UAdd: (4, "+"),
        ast.Mult: (5, r"\cdot"),
        ast.Div: (5, r"\mathbin{/}"),
    },
    **{ast.Mod: (5, r"\bmod"), ast.Pow: (6, "^")},
}


def _mathematics(node: Any, context: int = 0) -> str:
    match node:
        case ast.Name():
            return _symbol(node.id)
        case ast.Constant():
            mantissa, _, power = digits(float(ast.unparse(node))).partition("e")
            scaled = rf"({mantissa} \cdot 10^{{{int(power or 0)}}})" if power else mantissa
            return f"{{10^{{{int(power)}}}}}" if power and mantissa == "1" else scaled
        case ast.BinOp(op=ast.Div()) if len(ast.unparse(node)) <= _LONGEST_FRACTION:
            text = rf"\dfrac{{{_mathematics(node.left)}}}{{{_mathematics(node.right)}}}"
            return f"({text})" if context > _OPERATORS[ast.Pow][0] else text
        case ast.Call():
            arguments = r",\allowbreak ".join(map(_mathematics, node.args))
            return f"{_symbol(ast.unparse(node.func))}({arguments})"
    rank, sign = _OPERATORS[type(node.ops[0] if isinstance(node, ast.Compare) else node.op)]
    match node:
        case ast.UnaryOp():
            text = f"{sign} {_mathematics(node.operand, rank + 1)}"
        case ast.BoolOp():
            text = f" {sign} ".join(_mathematics(x, rank + 1) for x in node.values)
        case ast.Compare():  # Iverson's brackets, as it stands for 1 or 0
            return f"[{_mathematics(node.left, 4)} {sign} {_mathematics(node.comparators[0], 4)}]"
        case ast.BinOp(op=ast.Pow()):
            text = f"{_mathematics(node.left, rank + 1)}^{{{_mathematics(node.right)}}}"
        case _:
            text = f"{_mathematics(node.left, rank)} {sign} {_mathematics(node.right, rank + 1)}"
    return f"({text})" if rank < context else text
