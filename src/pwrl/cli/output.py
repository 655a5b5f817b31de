"""Where a command writes: never over its input, and a folder whole or not at all."""

import argparse
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pwrl._system import require_folder, writable
from pwrl.errors import InputError


def protect_inputs(options: argparse.Namespace, outputs: Iterable[Path]) -> None:
    """Refuse to write to a file that the command reads."""
    for path in outputs:
        if _is_input(options, path):
            raise InputError(f"{path} is an input, which would be lost. Choose another --out.")


@contextmanager
def results_folder(
    options: argparse.Namespace, command: str, prefixes: Iterable[str] = ("",)
) -> Iterator[Path]:
    """Yield an empty folder, whose files move to `--out` if the block ends without an error.

    What the same command wrote there before goes, lest it pass for this run's, if its name has one
    of the `prefixes`. A file that the user has made or changed is never deleted.
    """
    folder, record = options.out, f".pwrl-{command}.json"
    require_folder(folder)
    with tempfile.TemporaryDirectory(".partial", ".", folder) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        try:
            yield new
        except OSError as error:
            if error.filename:
                error.filename = str(error.filename).replace(str(new.resolve()), str(folder))
            raise
        written = {path.name: _digest(path) for path in new.iterdir()}
        protect_inputs(options, (folder / name for name in written))
        earlier = _unchanged(folder, record)
        stale = {name for name in earlier if name.startswith(tuple(prefixes))}
        stale = {name for name in stale if not _is_input(options, folder / name)}
        kept = {name: digest for name, digest in earlier.items() if name not in stale}
        (new / record).write_text(json.dumps(kept | written), encoding="utf-8")
        _swap(folder, {*stale, *written, record}, new, old)


def _swap(folder: Path, names: set[str], new: Path, old: Path) -> None:
    """Move the files of these names out and the new ones in. A failure undoes every move."""
    for name in names:
        writable(folder / name)
    moves = [(folder / name, old / name) for name in names if (folder / name).exists()]
    moves += [(path, folder / path.name) for path in new.iterdir()]
    with ExitStack() as undo:
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def _unchanged(folder: Path, record: str) -> dict[str, str]:
    """The digests of the files that are still as an earlier run recorded them."""
    try:
        recorded = dict(json.loads((folder / record).read_text(encoding="utf-8")))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
    listed = (path for path in folder.iterdir() if path.name in recorded and path.is_file())
    return {x.name: recorded[x.name] for x in listed if _digest(x) == recorded[x.name]}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_input(options: argparse.Namespace, path: Path) -> bool:
    given = [value for name, value in vars(options).items() if name != "out"]
    given += [item for value in given if isinstance(value, list) for item in value]
    files = [value for value in given if isinstance(value, Path) and value.is_file()]
    return path.exists() and any(map(path.samefile, files))
