"""The expressions of a circuit: Brian2's syntax on plain numbers, with sums over channels.

A scope is the axes along which a value has units. `total(x)` and the other POOLINGS take all the
channels of `x`, and `total(x, action)` only those along the axes named.
"""

import ast
import keyword
import math
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from pwrl.circuit.description.arithmetic import ELEMENTWISE, evaluate
from pwrl.errors import InputError, unknown

Scope = tuple[str, ...]

POOLINGS = ("total", "least", "greatest", "argmax", "argmin")
# With their numbers of arguments.
FUNCTIONS = dict.fromkeys(ELEMENTWISE, 1) | {"minimum": 2, "maximum": 2, "where": 3}
MAX_DEPTH = 250  # Python walks an expression recursively
_PARSING = threading.Lock()  # Python 3.11's parser can fail if two threads are in it
_WORD = re.compile(r"(?<![\w.])[A-Za-z]\w*")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.Mod, ast.USub, ast.UAdd)
_LOGIC = (ast.And, ast.Or, ast.Not, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_NODES = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.BoolOp, *_ARITHMETIC, *_LOGIC)


def check_name(label: str, name: Any) -> str:
    """Return a name that is safe in Python, Brian2 and C++, or refuse it."""
    is_plain = isinstance(name, str) and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,60}", name)
    if not is_plain or keyword.iskeyword(name):
        raise InputError(
            f"{label} must be an identifier of letters, digits and single underscores, such as "
            f"'my_unit', not {name!r}."
        )
    if name in (*FUNCTIONS, "total", "least") or re.search(r"^pwrl_|_(pre|post)$", name):
        raise InputError(f"{label} {name!r} is reserved for Brian2 and pwrl. Choose another.")
    return name


def check_expression(label: str, text: Any) -> str:
    """Return an expression in its standard spelling, or refuse what is not arithmetic."""
    if not isinstance(text, str):
        raise InputError(f"{label} must be an expression in quotes, not {text!r}.")
    try:
        return _standard(" ".join(text.split()))
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        reason = error if isinstance(error, InputError) else "it is not a valid expression"
        raise InputError(f"{label} cannot be {text[:80]!r}: {reason}.") from error


@lru_cache(4096)
def _standard(text: str) -> str:
    tree = parse(text)
    level: list[ast.AST] = [tree]
    depth = 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        if (depth := depth + 1) > MAX_DEPTH:
            raise InputError(f"it is over {MAX_DEPTH} operations deep. Split it")
    for node in ast.walk(tree):
        if not _is_allowed(node) or not text.isascii():
            raise InputError(
                "an expression has only numbers, names, + - * / %, ** for a power, single "
                "comparisons, and, or, not, and calls of functions"
            )
    return ast.unparse(tree)


def require_defined(node: ast.AST) -> bool:
    """Refuse undefined arithmetic on numbers alone, such as sqrt(-1); say if it has no names."""
    children = node.args if isinstance(node, ast.Call) else list(ast.iter_child_nodes(node))
    are_constant = [require_defined(child) for child in children]
    is_constant = all(are_constant) and not isinstance(node, ast.Name)
    match node:
        case ast.Call() if ast.unparse(node.func) not in FUNCTIONS:
            return False
        case ast.BinOp() | ast.Call() if is_constant:
            is_defined = math.isfinite(evaluate(node, float))
        case ast.BinOp(op=ast.Div() | ast.Mod()) if are_constant[-1]:
            is_defined = evaluate(node.right, float) != 0
        case _:
            return is_constant
    if not is_defined:
        raise InputError(f"{ast.unparse(node)[:80]} has no finite value. Change its numbers.")
    return is_constant


def is_elementwise(tree: ast.AST) -> bool:
    """Whether every call is of one of the FUNCTIONS, with its number of arguments."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return all(FUNCTIONS.get(ast.unparse(call.func)) == len(call.args) for call in calls)


def is_linear(node: ast.AST, name: str) -> bool:
    """Whether a name is only ever added, or multiplied by what does not depend on it."""
    users = [x for x in ast.iter_child_nodes(node) if name in words(ast.unparse(x))]
    match node:
        case ast.BinOp(op=ast.Add() | ast.Sub()) | ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            allowed = users
        case ast.BinOp(op=ast.Mult()):
            allowed = users[:1]
        case ast.BinOp(op=ast.Div()):
            allowed = [node.left]
        case ast.Call(func=ast.Name("where")):
            allowed = [*node.args[1:]]
        case ast.Call(func=ast.Name("total")):
            allowed = [*node.args]
        case _:
            allowed = []
    return all(x in allowed and is_linear(x, name) for x in users)


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float) and math.isfinite(node.value)  # type: ignore[arg-type]
    if isinstance(node, ast.Compare):
        return len(node.ops) == 1
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and bool(node.args)
    return isinstance(node, _NODES)


def parse(expression: str) -> ast.expr:
    with _PARSING:
        return ast.parse(expression, mode="eval").body


@lru_cache(4096)
def tree_of(expression: str) -> ast.expr:
    """As `parse`, for those who will not change the tree."""
    return parse(expression)


def words(expression: str) -> list[str]:
    """The names in an expression, in order."""
    return list(dict.fromkeys(_WORD.findall(expression)))


def variables(expression: str) -> list[str]:
    """The names in an expression, but for those of functions, axes and operators."""
    others = (*FUNCTIONS, *POOLINGS, "and", "or", "not", "state", "action")
    return [x for x in words(expression) if x not in others and not re.fullmatch(r"channel_\d+", x)]


def substitute(expression: str, replacements: Mapping[str, str]) -> str:
    """Replace whole words, all at once."""
    return _WORD.sub(lambda word: replacements.get(word[0], word[0]), expression)


def tidied(expression: str) -> str:
    """Without the signs and zeros that putting expressions together leaves."""
    if "%" in expression:  # the remainder of a negative number is not the negative of a remainder
        return expression
    expression = re.sub(r"((?<=\()|(?<=[=+,-] ))-1 \* ", "-", expression).replace("(0 + ", "(")
    return expression.replace(" + -", " - ").replace(" - -", " + ")


def join(axes: Iterable[str]) -> Scope:
    """Axes in the order of storage. Subjects come last, to lie side by side in vector units."""
    return tuple(sorted(set(axes), key=lambda axis: (axis == "subject", axis == "state", axis)))


def channels(scope: Scope) -> Scope:
    return tuple(axis for axis in scope if axis != "subject")


def pooled_axes(call: ast.Call, inner: Scope) -> Scope:
    """The axes that a pooling removes from its argument's."""
    named = tuple(map(ast.unparse, call.args[1:])) or channels(inner)
    if not named or not set(named) <= set(channels(inner)):
        raise InputError(
            f"{ast.unparse(call)[:80]} has no such channels to pool; its argument has "
            f"{', '.join(channels(inner)) or 'none'}."
        )
    if ast.unparse(call.func).startswith("arg") and len(named) > 1:
        raise InputError(
            f"{ast.unparse(call)[:80]} needs one axis. Name it, as in argmax(q, action)."
        )
    return named


def scope_of(node: ast.AST, look_up: Callable[[str], Scope], tables: Iterable[str] = ()) -> Scope:
    """The axes along which an expression varies, given those of each name."""
    if isinstance(node, ast.Name):
        return look_up(node.id)
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        function, children = ast.unparse(node.func), list(node.args)
        if function in POOLINGS:
            inner = scope_of(children[0], look_up, tables)
            # Each subject has its own sum: Brian2 would move a shared one out of its loop.
            return join({*inner, "subject"} - {*pooled_axes(node, inner)})
        arities = FUNCTIONS | dict.fromkeys(tables, 2)
        if function not in arities:
            raise unknown("function", function, [*FUNCTIONS, *POOLINGS])
        if len(children) != arities[function]:
            raise InputError(f"{function} takes {arities[function]} argument(s).")
    axes: list[str] = []
    for child in children:
        axes += scope_of(child, look_up, tables)
    return join(axes)
