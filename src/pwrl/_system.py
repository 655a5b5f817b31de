"""What pwrl asks of the machine: atomic files, cores, memory and a progress bar."""

import hashlib
import math
import os
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import loky
import psutil
from tqdm import tqdm

from pwrl._fields import check_number
from pwrl.errors import InputError, MemoryLimitError

PathLike = str | os.PathLike[str]
CORES_OF_JOB = ContextVar("CORES_OF_JOB", default=0)  # 0 outside a job

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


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


def write_bytes(path: PathLike, content: bytes | memoryview) -> None:
    """Write a scratch file. A failure names it, as Python's own does only on opening."""
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_sealed(path: PathLike, content: bytes, key: str) -> None:
    """Save work with a digest, after its last byte, of it and of all that made it."""
    with atomic(path) as scratch:
        scratch.write_bytes(content + _seal(content, key))


def read_sealed(path: PathLike, key: str) -> bytes | None:
    """The work that was saved under this key, unless it is missing or damaged."""
    try:
        sealed = Path(path).read_bytes()
    except FileNotFoundError:
        return None
    content = sealed[:-32]
    return content if sealed[-32:] == _seal(content, key) else None


def _seal(content: bytes, key: str) -> bytes:
    return hashlib.sha256(key.encode() + hashlib.sha256(content).digest()).digest()


def require_folder(folder: PathLike) -> None:
    """Make a folder and prove that it takes files, before any work is spent on filling it."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"pwrl")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error


def count_workers(workers: int | None) -> int:
    """The number asked for, or else the cores that this job or this process may use."""
    if workers is None:
        return CORES_OF_JOB.get() or loky.cpu_count()
    return check_number("workers", workers, 1, whole=True)


def end_with(parent: int) -> None:
    """End this process and its children when another ends, however it ends."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def require_memory(n_bytes: float, remedy: str) -> None:
    available = max(0, min(psutil.virtual_memory().available, *_room_under_limits()))
    if n_bytes > available:
        raise MemoryLimitError(
            f"This needs about {n_bytes / 1e9:,.1f} GB of memory and {available / 1e9:.1f} GB "
            f"is free. {remedy}"
        )


def _room_under_limits() -> Iterator[float]:
    """What is left under each cap that a shell, a container or a batch system has set."""
    yield math.inf
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield cap - taken
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in _CGROUP_FILES:
            cap_file, counter = _CGROUP_FILES[controllers]
            for group in (Path(path), *Path(path).parents):
                folder = _CGROUPS / controllers / group.relative_to("/")
                # A level may be hidden from us, or have no cap. Cached files can be given back.
                with suppress(OSError, ValueError, KeyError):
                    held = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int((folder / cap_file).read_text()) - int(held[counter])


def progress_bar(total: int, label: str, unit: str, show: bool) -> tqdm:
    """A bar in a terminal or notebook, once the work has lasted a second. It leaves no trace."""
    is_watched = "ipykernel" in type(sys.stderr).__module__
    show = show and not CORES_OF_JOB.get()  # the jobs have one bar between them
    hidden = not (show and (is_watched or (sys.stderr and sys.stderr.isatty())))
    return tqdm(
        total=total, desc=label, unit=unit, disable=hidden, delay=1, mininterval=0.5, leave=False
    )
