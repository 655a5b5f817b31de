"""The functions that expressions can use beyond Brian2's own, for each code target."""

from collections.abc import Callable

import brian2 as b2
import numpy as np

from pwrl.circuit.description.arithmetic import ELEMENTWISE

# A hash of (key, step). The mixing is the last stage of Appleby's MurmurHash3.
_HASH = """
    uint32_t h = (uint32_t)(int32_t)x + (uint32_t)(int32_t)y * 0x9e3779b9u;
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
"""
# Its four bytes, summed: mean 0, variance 1, and close to normal.
_WHITE = """
    h ^= h >> 16;
    h = (h & 0x00ff00ffu) + (h >> 8 & 0x00ff00ffu);
    return ((int32_t)((h & 0xffffu) + (h >> 16)) - 510) * (1 / sqrt(21845.));
"""


def _hash(key: np.ndarray, step: np.ndarray) -> np.ndarray:
    key, step = (np.atleast_1d(x).astype(np.uint32) for x in (key, step))
    h = key + step * np.uint32(0x9E3779B9)
    h = (h ^ h >> 16) * np.uint32(0x85EBCA6B)
    return (h ^ h >> 13) * np.uint32(0xC2B2AE35)


def white(key: np.ndarray, step: np.ndarray) -> np.ndarray:
    h = _hash(key, step)
    h ^= h >> 16
    return (h.view(np.uint8).reshape(-1, 4).sum(-1, dtype=int) - 510) / np.sqrt(21845)


def _function(name: str, arguments: str, numpy: Callable, cpp: str) -> b2.Function:
    def plain(*values: np.ndarray) -> np.ndarray:
        return numpy(*values)  # Brian2 sets attributes on it, which NumPy's own would refuse

    function = b2.Function(plain, arg_units=[1] * len(arguments), return_unit=1)
    if name == "where":  # the equations of the groups use it too, and have units
        function = b2.Function(
            plain, arg_units=[1, None, "y"], arg_names=[*arguments], return_unit=lambda x, y, z: y
        )
    signature = f"double {name}({', '.join(f'double {x}' for x in arguments)})"
    function.implementations.add_implementation("numpy", plain)
    function.implementations.add_implementation(
        "cpp", f"static inline {signature} {{ {cpp} }}", name=name
    )
    return function


# A NaN passes through each, as in NumPy. Brian2 cannot rearrange what it takes for a function.
DEFINITIONS: dict[str, tuple[str, Callable, str]] = {
    "rectify": ("x", ELEMENTWISE["rectify"], "return x < 0 ? 0 : x;"),
    "minimum": ("xy", np.minimum, "return (y < x) | (y != y) ? y : x;"),
    "maximum": ("xy", np.maximum, "return (y > x) | (y != y) ? y : x;"),
    "where": ("xyz", np.where, "return x != 0 ? y : z;"),
    "pwrl_int": ("x", np.trunc, "return std::trunc(x);"),
    "pwrl_floor": ("x", np.floor, "return std::floor(x);"),
    "pwrl_sign": ("x", np.sign, "return x > 0 ? 1 : x < 0 ? -1 : x;"),
    "pwrl_divide": ("xy", np.divide, "return x / y;"),
    "pwrl_modulo": (
        "xy",
        np.mod,
        "x = std::fmod(x, y); return x && (x < 0) != (y < 0) ? x + y : x;",
    ),
    "pwrl_white": ("xy", white, _HASH + _WHITE),
    "pwrl_hash": (
        "xy",
        lambda x, y: 1.0 * _hash(x, y).view(np.int32),
        _HASH + "return (int32_t)h;",
    ),
}


def cpp_functions(real: str) -> str:
    """Their C++ for "float" or "double". The noise's key and step keep their width."""
    definitions = []
    for name, (arguments, _, cpp) in DEFINITIONS.items():
        kind = "double" if _HASH in cpp else real
        signature = f"{real} {name}({', '.join(f'{kind} {x}' for x in arguments)})"
        body = cpp.replace("21845.", f"({real})21845")
        definitions.append(f"static inline {signature} {{ {body} }}")
    return "\n".join(definitions)


def functions() -> dict[str, b2.Function]:
    return {name: _function(name, *definition) for name, definition in DEFINITIONS.items()}
