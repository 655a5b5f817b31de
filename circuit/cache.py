"""A per-user cache of compiled programs, safe under concurrent runs and bounded in size.

An entry is one zip file. It appears by an atomic rename, so a killed build leaves none, and its
checksums expose damage. Each run unpacks its own copy, so eviction cannot pull one from under it.
"""

import hashlib
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from pwrl._system import atomic

LIMIT_BYTES = 200_000_000


def cache_directory() -> Path:
    return Path(os.environ.get("PWRL_CACHE") or platformdirs.user_cache_dir("pwrl")).absolute()


def fetch(key: str, build: Callable[[Path], list[Path]], destination: Path) -> None:
    """Unpack the entry for `key`, first making it from the files that `build` returns."""
    root = cache_directory()
    root.mkdir(parents=True, exist_ok=True)
    entry = root / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.zip"
    with FileLock(entry.with_suffix(".lock")):
        try:
            _unpack(entry, destination)
        except (FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError):
            _store(entry, build)
            _unpack(entry, destination)
            _evict(root)


def _unpack(entry: Path, destination: Path) -> None:
    with zipfile.ZipFile(entry) as archive:
        archive.extractall(destination)
    entry.touch()


def _store(entry: Path, build: Callable[[Path], list[Path]]) -> None:
    workshop = entry.with_suffix(".build")
    shutil.rmtree(workshop, ignore_errors=True)
    workshop.mkdir()
    try:
        files = build(workshop)
        with (
            atomic(entry) as scratch,
            zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for file in files:
                archive.write(file, file.relative_to(workshop))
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
