"""The one way to run many jobs: on all cores or a cluster, with progress, and never twice.

A job is a call that returns a dataset. It is known by a digest of its function, its arguments and
all code that it can run, so no workflow has to say what its results depend on.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack
from contextvars import ContextVar, copy_context
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from pwrl._fingerprint import fingerprint, package_digest
from pwrl._own_code import has_own_code
from pwrl._system import (
    CORES_OF_JOB,
    PathLike,
    count_workers,
    progress_bar,
    read_sealed,
    require_folder,
    write_sealed,
)
from pwrl.errors import InputError
from pwrl.experiments.running.pools import cluster, local_pool, registered, sendable
from pwrl.experiments.running.results import decode, encode, save, versions

_IS_QUIET = ContextVar("is_quiet", default=False)

_log = logging.getLogger("pwrl")
_log.addFilter(lambda _: not _IS_QUIET.get())


class Batch(NamedTuple):
    """Jobs that are quicker side by side. `work(numbers)` gives a dataset for each number."""

    work: Callable[[list[int]], list[xr.Dataset]]
    numbers: list[int]


class Folders(NamedTuple):
    """An `out` whose result goes elsewhere than its jobs, as a command writes all files at once."""

    jobs: Path
    result: Path


class Jobs(ExitStack):
    """The jobs of one workflow, whose workers end with the `with` block.

    If they are `quiet`, they give no notices. A dataset with the attribute `is_provisional` is not
    saved. The other arguments are those of `pwrl.sweep`.
    """

    def __init__(
        self,
        name: str,
        out: PathLike | Folders | None = None,
        client: Any = None,
        workers: int | None = None,
        progress: bool = True,
        fresh: bool = False,
        quiet: bool = True,
    ) -> None:
        super().__init__()
        self._client, self._cores = client, count_workers(workers)
        self._fresh, self._quiet = fresh, quiet
        self._out = out if out is None or isinstance(out, Folders) else Folders(*[Path(out)] * 2)
        self._parts = self._out and self._out.jobs / "parts"
        self._done: dict[str, xr.Dataset] = {}
        self._n_reused, self._reuses_own_code = 0, False
        self._pools: dict[int, Executor] = {}
        self._aside: list[Future] = []
        self.bar = self.enter_context(progress_bar(0, name, "job", progress))

    def __len__(self) -> int:
        return len(self._done)

    def map(self, calls: Iterable[Callable[[], xr.Dataset]]) -> list[xr.Dataset]:
        """What each call returns."""
        return self.run([Batch(partial(_alone, call), [0]) for call in calls])

    def run(self, batches: Sequence[Batch]) -> list[xr.Dataset]:
        """The datasets of all batches, in order."""
        if self._parts:
            require_folder(self._parts.parent)
            require_folder(self._parts)
        code = fingerprint([registered(), package_digest(), versions()])
        stem = cache(lambda work: fingerprint([work, code])[:32])
        keys = [tuple(f"{stem(x.work)}-{n}" for n in x.numbers) for x in batches]
        missing = {own: x for own, x in zip(keys, batches, strict=True) if not self._recall(own, x)}
        n_missing = sum(key not in self._done for own in missing for key in own)
        self.bar.total = max(self.bar.total, len(self) + n_missing)
        for own, results in self._as_finished(missing):
            for key, result in zip(own, results, strict=True):
                self._keep(key, result)
        return [self._done[key] for own in keys for key in own]

    def meanwhile(self, call: Callable[[], object]) -> None:
        """Make a call on another core of this machine. `finish` waits for it."""
        if self._cores == 1:
            call()
        else:
            self._aside.append(self._pool(len(self._aside) + 2).submit(call))

    def finish(self, result: xr.Dataset | None = None, file: str = "") -> None:
        """Wait for what goes on meanwhile, save the whole result, and say what was reused."""
        for call in self._aside:
            call.result()
        if self._out and result is not None:
            save(result, self._out.result / file)
        reused = f"{self._n_reused} of {len(self)} parts are reused from {self._parts}"
        if self._reuses_own_code:
            _log.warning(
                f"{reused}, as your own code has not changed. If it reads files and those have, "
                "compute them again with fresh=True or --fresh."
            )
        elif self._n_reused:
            _log.info(f"{reused}.")

    def _recall(self, keys: Sequence[str], batch: Batch) -> bool:
        """Whether all of a batch is done, by this call or by an earlier one."""
        for key in keys if self._parts and not self._fresh else ():
            if key not in self._done and (saved := read_sealed(self._path(key), key)):
                self._done[key] = decode(saved)
                self._n_reused += 1
                self._reuses_own_code = self._reuses_own_code or has_own_code([batch, registered()])
                self.bar.update()
        return all(key in self._done for key in keys)

    def _keep(self, key: str, result: xr.Dataset) -> None:
        if key not in self._done:
            if self._parts and "is_provisional" not in result.attrs:
                write_sealed(self._path(key), encode(result), key)
            self._done[key] = result
            self.bar.update()

    def _path(self, key: str) -> Path:
        assert self._parts
        return self._parts / f"{key}.nc"

    def _as_finished(self, batches: dict[Any, Batch]) -> Iterator[tuple[Any, list[xr.Dataset]]]:
        """Batches run here if there is no other core for them, or if they cannot be sent."""
        is_local, futures, here = self._client is None, {}, dict(batches)
        share = max(1, self._cores // max(len(batches), 1)) if is_local else 1
        for name, batch in batches.items() if not is_local or share < self._cores else ():
            try:
                call = sendable(partial(_work, batch, share, self._quiet))
            except InputError:
                if is_local:
                    continue
                raise
            futures[(self._pool(len(batches)) if is_local else self._cluster).submit(call)] = name
            del here[name]
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
        for name, batch in here.items():
            yield name, _work(batch, self._cores, self._quiet)

    def _pool(self, n_jobs: int) -> Executor:
        """A worker takes seconds and memory to start, so a pool is only as large as its work."""
        size = max([min(2 ** (n_jobs - 1).bit_length(), self._cores), *self._pools])
        if size not in self._pools:
            self._pools[size] = self.enter_context(local_pool(size))
        return self._pools[size]

    @cached_property
    def _cluster(self) -> Executor:
        return self.enter_context(cluster(self._client))


def _alone(call: Callable[[], xr.Dataset], _: list[int]) -> list[xr.Dataset]:
    return [call()]


def _work(batch: Batch, cores: int, quiet: bool) -> list[xr.Dataset]:
    context = copy_context()
    context.run(CORES_OF_JOB.set, cores)
    context.run(_IS_QUIET.set, quiet or _IS_QUIET.get())
    return context.run(batch.work, batch.numbers)
