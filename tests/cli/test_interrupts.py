import gc
import signal
import sys
import time
import weakref

from pwrl.cli import runs


def test_a_signal_that_arrives_in_a_finaliser_still_stops_the_command(command, monkeypatch):
    def sweep(options):
        weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
        time.sleep(10)

    monkeypatch.setattr(runs, "sweep", sweep)
    before = sys.unraisablehook, signal.getsignal(signal.SIGTERM)
    status, _, stderr = command("sweep", "sweep.toml", "--out", "out")
    assert (status, stderr) == (130, "pwrl: stopped. The same command resumes.\n")
    assert (sys.unraisablehook, signal.getsignal(signal.SIGTERM)) == before


def test_an_object_left_half_built_prints_no_traceback(command, monkeypatch):
    class File:
        def __init__(self):
            self.root = self
            signal.raise_signal(signal.SIGTERM)
            self.closed = False

        def __del__(self):
            assert self.closed

    def sweep(options):
        File()

    reported = []
    monkeypatch.setattr(runs, "sweep", sweep)
    monkeypatch.setattr(sys, "unraisablehook", lambda lost: reported.append(lost.exc_type))
    assert command("sweep", "sweep.toml", "--out", "out")[0] == 130
    gc.collect()
    assert reported == []


def test_other_errors_in_finalisers_are_reported_and_stop_nothing(command, monkeypatch):
    def sweep(options):
        weakref.finalize(set(), int, "one")
        time.sleep(0.2)

    reported = []
    monkeypatch.setattr(runs, "sweep", sweep)
    monkeypatch.setattr(sys, "unraisablehook", lambda lost: reported.append(lost.exc_type))
    assert command("sweep", "sweep.toml", "--out", "out")[0] == 0
    assert reported == [ValueError]
