"""Run the parts of a sweep on the local cores, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any

import loky
import xarray as xr
from tqdm import tqdm

from pwrl._system import count_workers
from pwrl.circuit.surprise import SURPRISE
from pwrl.errors import InputError, MemoryLimitError, OperatingRangeError, PwrlError
from pwrl.experiments.running.config import Table, to_experiment
from pwrl.experiments.running.simulation import run
from pwrl.learners.rewards import REWARD_MODELS

_INTERRUPTED = "A worker died. Run the same sweep again; with `out`, only what is missing runs."


def failed_part(error: Exception) -> xr.Dataset:
    return xr.Dataset(attrs={"failure": str(error)})


def run_parts(
    jobs: dict[str, Table],
    finished: Callable[[str, xr.Dataset], None],
    client: Any,
    workers: int | None,
) -> None:
    """Run each configuration, and call `finished` with its key and result in this process."""
    cores = count_workers(workers)
    if not jobs or (client is None and min(cores, len(jobs)) == 1):
        for key, job in jobs.items():
            finished(key, _run_part(job, cores, {}, {}))
        return
    threads = max(1, cores // len(jobs)) if client is None else 1
    with local_pool(min(cores, len(jobs))) if client is None else _cluster(client) as executor:
        # A worker is a fresh process, which lacks the reward models that the user has added.
        keys = {
            executor.submit(_run_part, job, threads, REWARD_MODELS, SURPRISE): key
            for key, job in jobs.items()
        }
        for future in as_completed(keys):
            finished(keys.pop(future), future.result())


def _run_part(job: Table, threads: int, reward_models: Table, surprise: Table) -> xr.Dataset:
    REWARD_MODELS.update(reward_models)
    SURPRISE.update(surprise)
    try:
        return run(to_experiment(job), threads)
    except MemoryLimitError:
        raise
    except (InputError, OperatingRangeError) as error:
        # Only failures that would recur are recorded; a later run may get past any other.
        return failed_part(error)


@contextmanager
def local_pool(n_workers: int) -> Iterator[Executor]:
    executor = loky.ProcessPoolExecutor(n_workers, initializer=_exit_with, initargs=(os.getpid(),))
    try:
        yield executor
    except BrokenExecutor as error:
        raise PwrlError(_INTERRUPTED) from error
    finally:
        executor.shutdown(kill_workers=True)


def _exit_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed outright."""
    os.setpgrp()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(client: Any) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError as error:
        raise PwrlError("A cluster needs Dask. Install pwrl with its `cluster` extra.") from error
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = stack.enter_context(distributed.Client(client, set_as_default=False))
            except (OSError, ValueError) as error:
                raise PwrlError(f"No Dask scheduler answers at {client}. Check it.") from error
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)  # cancels what has not finished
        try:
            yield executor
        except distributed.KilledWorker as error:
            raise PwrlError(_INTERRUPTED) from error
