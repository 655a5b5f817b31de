"""Make sure that Ctrl-C and SIGTERM stop a command."""

import _thread
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


def _signal_again() -> None:
    if sys.platform == "win32":  # where SIGTERM from outside ends a process outright
        _thread.interrupt_main(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt on either signal, wherever in the program it arrives."""
    retries: list[threading.Timer] = []
    usual_hook = sys.unraisablehook

    def retry(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops what a finaliser raises. This hook cannot raise either, hence the delay.
        if lost.exc_type is KeyboardInterrupt:
            retries.append(threading.Timer(0.05, _signal_again))
            retries[-1].start()
        else:
            usual_hook(lost)

    # A batch system stops a job with SIGTERM, which should clean up as Ctrl-C does.
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = retry
    try:
        yield
    except KeyboardInterrupt as interrupt:
        # A file that was being opened fails in its finaliser, so finalise it now, in silence.
        sys.unraisablehook = lambda _: None
        traceback.clear_frames(interrupt.__traceback__)
        gc.collect()
        raise
    finally:
        sys.unraisablehook = usual_hook
        for timer in retries:
            timer.cancel()
        signal.signal(signal.SIGTERM, usual_handler)
