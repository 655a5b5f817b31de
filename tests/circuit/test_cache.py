import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filelock import FileLock

import pwrl
from pwrl.circuit.backend import cache
from pwrl.circuit.backend.compiler import find_compiler


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PWRL_CACHE", str(tmp_path / "cache"))
    builds = []

    def fetch(key, into="run"):
        def build(workshop):
            builds.append(key)
            time.sleep(0.05)
            (workshop / "main").write_bytes(key.encode() + os.urandom(10_000))
            return [workshop / "main"]

        cache.fetch(key, build, tmp_path / into)
        return (tmp_path / into / "main").read_bytes()

    return fetch, builds


def test_concurrent_runs_share_one_build(store):
    fetch, builds = store
    with ThreadPoolExecutor(4) as pool:
        programs = set(pool.map(lambda n: fetch("a", f"run{n}"), range(4)))
    assert (len(programs), builds) == (1, ["a"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x[:500],
        lambda x: x[:500] + b"!!" + x[502:],
        lambda x: b"",
        lambda x: x[:-80] + bytes([x[-80] ^ 1]) + x[-79:],
    ],
)
def test_a_damaged_entry_is_built_again(store, damage):
    fetch, builds = store
    fetch("a")
    (entry,) = cache.cache_directory().glob("*.zip")
    entry.write_bytes(damage(entry.read_bytes()))
    assert len(fetch("a")) == 10_001
    assert builds == ["a", "a"]


def test_a_killed_build_leaves_nothing_that_is_used_or_kept(store):
    fetch, builds = store
    code = "from pwrl.circuit.backend.cache import *\n"
    code += "fetch('a', lambda _: os.kill(os.getpid(), 9), Path())"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert fetch("a").startswith(b"a")
    (left,) = cache.cache_directory().glob("*.unfinished")  # for all we know, another node's
    os.utime(left, (0, time.time() - 2 * 24 * 3600))
    fetch("b")
    assert not left.exists()
    assert builds == ["a", "b"]


def test_builders_whose_locks_do_not_meet_each_get_a_whole_program(store, monkeypatch):
    fetch, builds = store
    monkeypatch.setattr(cache, "FileLock", lambda path: FileLock(f"{path}{threading.get_ident()}"))
    with ThreadPoolExecutor(4) as pool:
        assert {len(x) for x in pool.map(lambda n: fetch("a", f"run{n}"), range(4))} == {10_001}
    assert len(builds) > 1


def test_a_lock_that_is_never_released_is_named_and_passed(store, monkeypatch, caplog):
    fetch, _ = store
    fetch("a")
    (entry,) = cache.cache_directory().glob("*.zip")
    entry.unlink()
    monkeypatch.setattr(cache, "LONGEST_WAIT", 0.1)
    with FileLock(entry.with_suffix(".lock")), ThreadPoolExecutor(1) as other:
        assert other.submit(fetch, "a").result().startswith(b"a")
    assert str(entry.with_suffix(".lock")) in caplog.text


def test_the_least_recently_used_entry_goes_first(store, monkeypatch):
    fetch, builds = store
    monkeypatch.setattr(cache, "LIMIT_BYTES", 25_000)
    for key in "abacab":
        fetch(key)
    assert builds == list("abcb")


def test_a_flag_that_the_compiler_rejects_is_dropped(tmp_path, monkeypatch):
    fussy = tmp_path / "fussy"
    fussy.write_text('#!/bin/sh\ncase "$*" in *-march=*) exit 1;; esac\nexec c++ "$@"\n')
    fussy.chmod(0o755)
    monkeypatch.setenv("CXX", str(fussy))
    flags = find_compiler().probe_flags()
    assert "-ffast-math" in flags
    assert "-march=native" not in flags


@pytest.mark.parametrize("spelling", ["{}", '"{}" -w'])
def test_the_compilers_path_may_have_spaces_and_backslashes(tmp_path, monkeypatch, spelling):
    compiler = tmp_path / "Program Files\\bin\\c++"
    compiler.symlink_to(shutil.which("c++"))
    monkeypatch.setenv("CXX", spelling.format(compiler))
    assert find_compiler().command[0] == str(compiler)


def test_the_inline_exp_and_log_match_the_library(tmp_path, root):
    (tmp_path / "check.cpp").write_text(
        f"""#include <cmath>
        #include <cstdio>
        #include "{root}/circuit/backend/templates/inline_math.cpp"
        int main() {{
            for (double x; scanf("%lf", &x) == 1;) printf("%.17g %.17g ", exp(x), log(fabs(x)));
        }}"""
    )
    compiler = find_compiler()
    build = [*compiler.command, "-std=c++17", "-O3", *compiler.probe_flags(), "check.cpp"]
    subprocess.run(build, cwd=tmp_path, check=True)
    x = np.concatenate(
        [np.random.default_rng(0).uniform(-60, 60, 2000), np.geomspace(1e-300, 600, 2000)]
    )
    printed = subprocess.run(
        tmp_path / "a.out", input=" ".join(map(str, x)), text=True, capture_output=True
    ).stdout
    exp, log = np.array(printed.split(), float).reshape(-1, 2).T
    np.testing.assert_allclose(exp, np.exp(x), rtol=1e-13)
    np.testing.assert_allclose(log, np.log(np.abs(x)), rtol=1e-13)


def test_a_first_stop_signal_run_takes_one_build(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PWRL_CACHE", str(tmp_path))
    caplog.set_level("INFO", "pwrl")
    circuit = pwrl.PhysiologicalCircuit(warm_up=0)
    result = pwrl.simulate(pwrl.StopSignal(trials=12), circuit=circuit)
    assert caplog.text.count("Compiling") == 1
    assert (result.stop_delay.isnull() != result.stop).all()
    assert 0 < result.stop.sum() < 12
