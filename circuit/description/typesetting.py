"""Expressions, numbers and a user's text, in Markdown and in LaTeX."""

import ast
import re
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pwrl.circuit.description.expressions import parse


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
    """A number to four significant digits, a few of them, or the range of many."""
    values = np.ravel(value)
    if np.ptp(values) == 0:
        return f"{float(f'{values[0]:.4g}'):g}"
    if len(values) > 8:
        return f"{len(values)} values from {digits(values.min())} to {digits(values.max())}"
    return ", ".join(map(digits, values))


def _rounded(expression: str) -> str:
    return re.sub(r"(?<![\w.])\d+\.\d+(e[-+]?\d+)?", lambda x: f"{float(x[0]):.6g}", expression)


def markdown(title: str, sections: list[Section]) -> str:
    def cell(content: Cell) -> str:
        if isinstance(content, Formula):
            left = (
                _LEFT_SIDES[content.form][0].format(content.name, content.tau)
                if content.name
                else ""
            )
            return f"`{left}{_rounded(content.expression)}`"
        if not isinstance(content, str):
            return "<br>".join(map(cell, content))
        return re.sub(r"[\\`*_\[\]<>|$&~#!{}]", r"\\\g<0>", " ".join(content.split()))

    blocks = [f"# {title}"]
    for section in sections:
        rows = [list(section.columns), ["---"] * len(section.columns)]
        rows += [list(map(cell, row)) for row in section.rows]
        blocks += [f"## {section.title}", cell(section.lead)]
        blocks += ["\n".join(f"| {' | '.join(row)} |" for row in rows)] * bool(section.rows)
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
            return f"${left}{_mathematics(parse(_rounded(content.expression)))}$"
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
            mantissa, _, power = f"{float(ast.unparse(node)):g}".partition("e")
            scaled = rf"({mantissa} \cdot 10^{{{int(power or 0)}}})" if power else mantissa
            return f"{{10^{{{int(power)}}}}}" if power and mantissa == "1" else scaled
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
