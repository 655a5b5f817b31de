"""A per-user cache of compiled programs, safe under concurrent runs and bounded in size.

An entry is one zip file. It appears by an atomic rename, so a killed build leaves none, and its
seal exposes damage. Each run unpacks its own copy, so eviction cannot pull one from under it.
"""

import hashlib
import io
import logging
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from pwrl._system import read_sealed, write_bytes, write_sealed
from pwrl.errors import PwrlError

LIMIT_BYTES = 200_000_000
LONGEST_WAIT = 60.0  # s
_ABANDONED = 24 * 3600  # s after which a build is surely under way on no node


def cache_directory() -> Path:
    return Path(os.environ.get("PWRL_CACHE") or platformdirs.user_cache_dir("pwrl")).absolute()


def fetch(key: str, build: Callable[[Path], list[Path]], destination: Path) -> None:
    """Unpack the entry for `key`, first making it from the files that `build` returns."""
    root = cache_directory()
    entry = root / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.zip"
    with _writing_to(root):
        root.mkdir(parents=True, exist_ok=True)
    if (content := read_sealed(entry, key)) is None:
        with _in_turn(entry.with_suffix(".lock")):
            if (content := read_sealed(entry, key)) is None:
                write_sealed(entry, content := _pack(entry, build), key)
        _evict(root, keep=entry)
    with suppress(OSError):  # it may be another user's, or evicted
        os.utime(entry)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(destination / name, archive.read(name))


@contextmanager
def _writing_to(root: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, NotImplementedError) as error:
        raise PwrlError(
            f"The build cache {root} cannot be written or locked ({error}). Set PWRL_CACHE "
            "to a folder on a local disk."
        ) from error


@contextmanager
def _in_turn(path: Path) -> Iterator[None]:
    """Wait for another run's build, but not for ever. The lock only spares work."""
    lock = FileLock(path)
    with _writing_to(path.parent):
        try:
            lock.acquire(LONGEST_WAIT)
        except Timeout:
            logging.getLogger("pwrl").warning(
                f"{path} has been locked for {LONGEST_WAIT:g} s, so this run builds the circuit "
                "by itself. If no other run is building, delete that file."
            )
    try:
        yield
    finally:
        lock.release()


def _pack(entry: Path, build: Callable[[Path], list[Path]]) -> bytes:
    # A folder for each builder, as a lock may not reach the other nodes of a cluster.
    with tempfile.TemporaryDirectory(".unfinished", f"{entry.stem}-", entry.parent) as workshop:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in build(Path(workshop)):
                archive.write(file, file.relative_to(workshop))
        return content.getvalue()


def _evict(root: Path, keep: Path) -> None:
    """Drop what killed builds left, and the least recently used entries beyond the limit."""
    stats = {}
    for path in (*root.glob("*.zip"), *root.glob("*.unfinished")):
        with suppress(FileNotFoundError):
            stats[path] = path.stat()
    total = 0
    for path in sorted(stats, key=lambda path: -stats[path].st_mtime):
        if path.suffix == ".unfinished" and time.time() - stats[path].st_mtime > _ABANDONED:
            shutil.rmtree(path, ignore_errors=True)
        total += stats[path].st_size * (path.suffix == ".zip")
        if path.suffix == ".zip" and total > LIMIT_BYTES and path != keep:
            path.unlink(missing_ok=True)
