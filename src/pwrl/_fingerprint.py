"""Digests of code, so that saved work is never reused after what made it has changed."""

import dis
import functools
import hashlib
import sys
import sysconfig
import traceback
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from itertools import dropwhile
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


@functools.cache
def source_digest(*folders: Path) -> str:
    """A digest of the Python and C++ files below some folders."""
    files = sorted(
        x for folder in folders for x in folder.rglob("*") if x.suffix in (".py", ".cpp")
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def package_digest() -> str:
    """A digest of all of pwrl's code that computes."""
    root = Path(__file__).parent
    folders = [
        Path(sys.modules[f"pwrl.{x}"].__path__[0]) for x in ("circuit", "learners", "experiments")
    ]
    shared = b"".join((root / name).read_bytes() for name in ("_designs.py", "_streams.py"))
    return source_digest(*folders) + hashlib.sha256(shared).hexdigest()


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is a script, notebook or file of the user's, and no installed package."""
    if module is None or module.__name__.partition(".")[0] == "pwrl":
        return False
    # A package without an __init__.py has only a folder.
    place = getattr(module, "__file__", None) or next(iter(vars(module).get("__path__", ())), None)
    return not _is_installed(place) if place else module.__name__ == "__main__"


def _is_installed(path: str) -> bool:
    is_standard = path.startswith(sysconfig.get_path("stdlib"))
    return is_standard or not _PACKAGE_FOLDERS.isdisjoint(Path(path).resolve().parts)


def fingerprint(value: Any) -> str:
    """A digest of a value, with the code of its functions and classes and all that they name."""
    return hashlib.sha256("\0".join(_spell_out(value, {})).encode()).hexdigest()


def users_modules(value: Any) -> set[str]:
    """The user's own modules that a value's functions and classes come from, or use."""
    seen: dict[int, Any] = {}
    deque(_spell_out(value, seen), maxlen=0)
    code = [x for _, x in seen.values() if isinstance(x, FunctionType | type | ModuleType)]
    names = {x.__name__ if isinstance(x, ModuleType) else x.__module__ for x in code}
    # A file that was run as a plug-in has no module.
    return {x for x in names if x and (x not in sys.modules or is_users(sys.modules[x]))}


def users_fault(error: BaseException) -> str | None:
    """A message that places an error in the user's own code, if pwrl had called that."""
    frames = traceback.walk_tb(error.__traceback__)
    called = dropwhile(lambda x: not x[0].f_globals.get("__name__", "").startswith("pwrl."), frames)
    for frame, line in reversed(list(called)):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        is_generated = code.co_filename.startswith(("<string", "<frozen")) and module != "__main__"
        if not (is_generated or module.startswith("pwrl.") or _is_installed(code.co_filename)):
            place = f"{code.co_name} ({code.co_filename}, line {line})"
            return f"Your own code failed in {place}: {type(error).__name__}: {error}"
    return None


def _spell_out(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, str | bytes | int | float | complex | np.generic | range | None) or (
        isinstance(value, list | tuple) and all(type(item) is float for item in value)
    ):
        yield repr(value)
    elif id(value) in seen:  # code may loop
        yield f"#{seen[id(value)][0]}"
    else:
        if not isinstance(value, tuple):  # equal tuples may or may not be one object
            seen[id(value)] = (len(seen), value)
        yield f"({type(value).__qualname__}"
        for item in _contents(value):
            yield from _spell_out(item, seen)
        yield ")"


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [x for key in sorted(value, key=str) for x in (key, value[key])]
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        closure = [_held(cell) for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, _globals(value)]
    if isinstance(value, type):
        is_library = value.__module__ in sys.modules and not is_users(sys.modules[value.__module__])
        members = {k: v for k, v in vars(value).items() if not k.startswith("__") or callable(v)}
        # A library's own class is fixed by its version, unless it was made around a user's code.
        is_fixed = is_library and "<locals>" not in value.__qualname__
        return [value.__qualname__] + ([] if is_fixed else [value.__bases__, members])
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, ModuleType) and is_users(value) and value.__name__ != "__main__":
        return [value.__name__, {k: v for k, v in vars(value).items() if not k.startswith("__")}]
    if isinstance(value, ModuleType | np.ufunc):
        return [value.__name__]
    own = [getattr(value, name, None) for name in ("__name__", "__wrapped__", "__dict__")]
    return [type(value), *own, *_pickled_state(value)]


def _held(cell: CellType) -> Any:
    with suppress(ValueError):  # not yet assigned
        return cell.cell_contents


def _pickled_state(value: Any) -> list[Any]:
    """What is not in `__dict__`: slots, and the insides of frames, paths and generators."""
    if value is np.random.mtrand._rand:  # SciPy's distributions all hold the global generator
        return []
    with suppress(Exception):  # each class refuses in its own way
        state = value.__reduce_ex__(4)
        if isinstance(state, tuple):
            return [list(x) if isinstance(x, Iterator) else x for x in state[1:]]
    return []


def _globals(function: FunctionType) -> dict[str, Any]:
    """What a user's function reads from its own module, and the modules that it imports."""
    module = sys.modules.get(function.__module__ or "")
    if module and not is_users(module):
        return {}
    found: dict[str, Any] = {}
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        found |= {x: function.__globals__[x] for x in code.co_names if x in function.__globals__}
        for name in _imports(code, function.__globals__.get("__package__")):
            with suppress(Exception):  # the function will meet that itself, if it gets there
                found[f"import {name}"] = import_module(name)
    return found


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """The modules that some code may import, with those of `from module import name`."""
    steps, module = list(dis.get_instructions(code)), ""
    for number, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level = next(x.argval for x in steps[number - 2 :: -1] if isinstance(x.argval, int))
            yield (module := resolve_name("." * level + step.argval, package))
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"
