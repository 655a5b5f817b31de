"""Processes to work in, on the local cores or on a Dask cluster, and how work reaches them."""

import logging
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import loky
from tqdm import tqdm

from pwrl._fingerprint import package_digest
from pwrl._own_code import UNSENDABLE, Packer
from pwrl._system import end_with
from pwrl.circuit.models.surprise import SURPRISE
from pwrl.errors import InputError, PwrlError
from pwrl.learners.rewards import REWARD_MODELS
from pwrl.learners.rules import RULES

_AGAIN = "Run the same again; with `out`, only what is missing runs."
_REGISTRIES: tuple[dict[str, Any], ...] = (REWARD_MODELS, SURPRISE, RULES)
_BUILT_IN = [dict(registry) for registry in _REGISTRIES]


def registered() -> list[dict[str, Any]]:
    """The reward models and rules that the user has added, which a fresh process does not know."""
    return [
        {name: entry for name, entry in registry.items() if entry is not built_in.get(name)}
        for registry, built_in in zip(_REGISTRIES, _BUILT_IN, strict=True)
    ]


def sendable(call: Callable[[], Any]) -> Callable[[], Any]:
    """A call that a worker can make, although it holds or names the user's own code."""
    return partial(_call_packed, Packer().pack((call, registered())), package_digest())


def _call_packed(packed: bytes, digest: str) -> Any:
    if digest != package_digest():
        raise PwrlError("A worker has other pwrl code than this process. Install the same on all.")
    try:
        call, entries = pickle.loads(packed)
    except (AttributeError, ImportError) as error:
        raise InputError(UNSENDABLE.format(error)) from error
    for registry, own in zip(_REGISTRIES, entries, strict=True):
        registry.update(own)
    return call()


@contextmanager
def local_pool(n_workers: int) -> Iterator[Executor]:
    executor = loky.ProcessPoolExecutor(n_workers, initializer=_start, initargs=[os.getpid()])
    try:
        with warnings.catch_warnings():
            # A worker that has grown is replaced, which loses nothing.
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped)", UserWarning)
            yield executor
    except BrokenExecutor as error:
        raise PwrlError(f"A worker died. {_AGAIN}") from error
    finally:
        executor.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    end_with(parent)


@contextmanager
def cluster(client: Any) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError as error:
        raise PwrlError("A cluster needs Dask. Install pwrl with its `cluster` extra.") from error
    closed = getattr(distributed.client, "ClosedClientError", CancelledError)  # of later Dasks
    with ExitStack() as stack:
        if isinstance(client, str):
            # Our own client's troubles are told once, below, and not again in its log.
            log = logging.getLogger("distributed")
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL + 1)
            try:
                client = stack.enter_context(distributed.Client(client, set_as_default=False))
            except (OSError, ValueError) as error:
                raise PwrlError(f"No Dask scheduler answers at {client}. Check it.") from error
        try:
            executor = client.get_executor(pure=False)
            stack.callback(executor.shutdown, wait=False)  # cancels what has not finished
            yield executor
        except distributed.KilledWorker as error:
            raise PwrlError(f"A worker died. {_AGAIN}") from error
        except (CancelledError, distributed.comm.CommClosedError, closed) as error:
            raise PwrlError(f"The Dask scheduler stopped or dropped the work. {_AGAIN}") from error
        except (ImportError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise PwrlError(
                f"The Dask cluster could not take the work ({cause}). Install the same pwrl for "
                "its scheduler and its workers."
            ) from error
