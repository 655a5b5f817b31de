"""The user's own code: telling it from a package's, packing it, and placing its errors."""

import functools
import io
import pickle
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from itertools import dropwhile
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from pwrl.errors import InputError

UNSENDABLE = "Your own code cannot be sent to a worker ({}). Use workers=1, and no cluster."
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_CACHED: Any = type(functools.cache(abs))


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is a script, notebook or file of the user's, and no installed package."""
    if module is None or module.__name__.partition(".")[0] == "pwrl":
        return False
    # A package without an __init__.py has only a folder.
    place = getattr(module, "__file__", None) or next(iter(vars(module).get("__path__", ())), None)
    return not _is_installed(place) if place else module.__name__ == "__main__"


@functools.cache
def _is_installed(path: str) -> bool:
    is_standard = path.startswith(sysconfig.get_path("stdlib"))
    return is_standard or not _PACKAGE_FOLDERS.isdisjoint(Path(path).resolve().parts)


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


class Packer(cloudpickle.Pickler):
    """Pickles the user's code by value, as a worker is a fresh process and may be far away."""

    def __init__(self, is_for_digest: bool = False) -> None:
        super().__init__(packed := io.BytesIO())
        self._packed, self._is_for_digest = packed, is_for_digest
        self.own_files: set[Path] = set()  # of the user's functions and classes that it has met
        self.installed_files: set[Path] = set()  # of the others, which are packed by name

    def pack(self, value: Any) -> bytes:
        known = cloudpickle.list_registry_pickle_by_value() | {"__main__"}
        with ExitStack() as stack:
            for name, module in list(sys.modules.items()):
                is_named = getattr(module, "__name__", None) == name
                if name not in known and is_named and is_users(module):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                self.dump(value)
            except (TypeError, pickle.PicklingError, RecursionError) as error:
                raise InputError(UNSENDABLE.format(error)) from error
        return self._packed.getvalue()

    def reducer_override(self, value: Any) -> Any:
        is_own = isinstance(value, FunctionType | type | _CACHED) and _is_own(value.__module__)
        if is_own:
            code = getattr(value, "__code__", None)
            self.own_files.add(Path(code.co_filename).resolve() if code else Path())
        elif isinstance(value, FunctionType | type):
            module = sys.modules.get(value.__module__)
            self.installed_files.add(Path(getattr(module, "__file__", None) or ""))
        if is_own and isinstance(value, _CACHED):  # it would go by a name that no worker knows
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        # These differ from run to run: the global generator that SciPy's distributions all hold,
        # and the number that cloudpickle gives a class.
        if self._is_for_digest and value is np.random.mtrand._rand:
            return tuple, ()
        if self._is_for_digest and isinstance(value, type) and reduced is not NotImplemented:
            make, arguments, *rest = reduced
            return make, arguments[:-2], *rest
        return reduced


def has_own_code(value: Any) -> bool:
    packer = Packer()
    try:
        packer.pack(value)
    except InputError:
        return True
    return bool(packer.own_files)


def _is_own(module: str | None) -> bool:
    """A file that was run as a plug-in has no module."""
    return module is not None and (module not in sys.modules or is_users(sys.modules[module]))


def _cached(function: Callable, options: dict[str, Any]) -> Callable:
    return functools.lru_cache(**options)(function)
