"""Digests of code, so that saved work is never reused after what made it has changed."""

import functools
import hashlib
import json
import sys
import uuid
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._own_code import Packer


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
    shared = b"".join(
        (root / name).read_bytes() for name in ("_protocol.py", "_settings.py", "_streams.py")
    )
    return source_digest(*folders) + hashlib.sha256(shared).hexdigest()


def fingerprint(value: Any) -> str:
    """A digest of some settings, or of a call with all its arguments and any code of the user's."""
    try:
        text = json.dumps(value, default=_as_plain_data)
    except (TypeError, ValueError):  # what cannot be looked into is never taken for unchanged
        text = uuid.uuid4().hex
    return hashlib.sha256(text.encode()).hexdigest()


def _as_plain_data(value: Any) -> Any:
    """The same in every process. Of pwrl's own code the place will do, beside `package_digest`."""
    match value:
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case np.ndarray() if value.dtype != object:
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        case xr.Dataset():
            return value.to_dict()
        case pd.DataFrame():
            return [value.to_dict("split"), list(map(str, value.dtypes))]
        case FunctionType(__code__=code) if value.__globals__["__name__"].startswith("pwrl."):
            held = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__module__, code.co_name, *code.co_positions(), value.__defaults__, held]
        case _ if is_dataclass(value) and type(value).__module__.startswith("pwrl."):
            own = {x.name: getattr(value, x.name) for x in fields(value) if x.compare}
            return [type(value).__qualname__, own]
    return _digest_of_code(value)


def _digest_of_code(value: Any) -> str:
    """Of a value as a worker would get it, and of the source files that its code could import."""
    packer = Packer(is_for_digest=True)
    digest = hashlib.sha256(packer.pack(value))
    # The script's own code is in the pack, and the rest of it may only say what to sweep.
    script = Path(getattr(sys.modules["__main__"], "__file__", "")).resolve()
    for folder in sorted({file.parent for file in packer.own_files if file.is_file()}):
        for file in sorted(set(folder.glob("*.py")) - {script}):
            digest.update(file.read_bytes())
    for file in sorted(x for x in packer.installed_files if x.suffix == ".py" and x.is_file()):
        digest.update(file.read_bytes())
    return digest.hexdigest()
