"""A per-user cache of compiled programs, safe under concurrent runs and bounded in size.

An entry is one zip file. It appears by an atomic rename, so a killed build leaves none, and its
seal exposes damage. Each run unpacks its own copy, so eviction cannot pull one from under it.
"""

import hashlib
import io
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from pwrl._system import read_sealed, write_sealed
from pwrl.errors import PwrlError

LIMIT_BYTES = 200_000_000


def cache_directory() -> Path:
    return Path(os.environ.get("PWRL_CACHE") or platformdirs.user_cache_dir("pwrl")).absolute()


def fetch(key: str, build: Callable[[Path], list[Path]], destination: Path) -> None:
    """Unpack the entry for `key`, first making it from the files that `build` returns."""
    root = cache_directory()
    entry = root / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.zip"
    with _locked(entry):
        content = read_sealed(entry, key)
        if content is None:
            content = _pack(entry, build)
            write_sealed(entry, content, key)
            _evict(root)
        entry.touch()
    zipfile.ZipFile(io.BytesIO(content)).extractall(destination)


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise PwrlError(
            f"The build cache {entry.parent} cannot be written or locked ({error}). Set PWRL_CACHE "
            "to a folder on a local disk."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _pack(entry: Path, build: Callable[[Path], list[Path]]) -> bytes:
    workshop = entry.with_suffix(".build")
    shutil.rmtree(workshop, ignore_errors=True)
    workshop.mkdir()
    try:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in build(workshop):
                archive.write(file, file.relative_to(workshop))
        return content.getvalue()
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def _evict(root: Path) -> None:
    """Drop what killed builds left, and the least recently used entries beyond the limit."""
    stats = {}
    for entry in root.glob("*.zip"):
        with suppress(FileNotFoundError):
            stats[entry] = entry.stat()
    surplus, total = list(root.glob("*.build")), 0
    for entry in sorted(stats, key=lambda entry: -stats[entry].st_mtime):
        total += stats[entry].st_size
        if total > LIMIT_BYTES:
            surplus.append(entry)
    for path in surplus:
        # A held lock means that a run is using it, perhaps this one.
        with suppress(Timeout, FileNotFoundError), FileLock(path.with_suffix(".lock"), timeout=0):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
