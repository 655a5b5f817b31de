"""What pwrl asks of the machine: atomic files, cores, memory and a progress bar."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import loky
import psutil
from tqdm import tqdm

from pwrl._fields import check_number
from pwrl.errors import InputError, MemoryLimitError

PathLike = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    """The file that a path stands for, unless replacing it would destroy a folder or device."""
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write to.")
    return Path(path).resolve()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends without an error."""
    path = writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def count_workers(workers: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    return loky.cpu_count() if workers is None else check_number("workers", workers, 1, whole=True)


def require_memory(n_bytes: float, remedy: str) -> None:
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise MemoryLimitError(
            f"This needs about {n_bytes / 1e9:,.1f} GB of memory and {available / 1e9:.1f} GB "
            f"is free. {remedy}"
        )


def progress_bar(total: int, label: str, unit: str, show: bool) -> tqdm:
    """A bar that appears once the work has lasted a second, and leaves no trace."""
    return tqdm(
        total=total, desc=label, unit=unit, disable=not show, delay=1, mininterval=0.5, leave=False
    )
