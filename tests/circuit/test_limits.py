"""What is under a stated limit runs, whatever the user's machine is set to."""

import subprocess
import sys
import textwrap
import time

import numpy as np
import psutil
import pytest

import pwrl
from pwrl import _system


def run_python(code, folder=None):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.validate
@pytest.mark.parametrize(
    "task",
    [
        pwrl.Bandit(means=np.linspace(0, 3, 400 * 32).reshape(400, 32), trials=3),
        pwrl.Gridworld(map="S" + "." * 19 + ("\n" + "." * 20) * 19, episodes=1, max_moves=4),
    ],
    ids=["400 states and 32 actions", "400 cells"],
)
def test_the_largest_tasks_run(task):
    assert pwrl.compare(task, circuit=pwrl.Circuit(settle=800)).passed


@pytest.mark.validate
def test_many_stimulations_add_up_and_too_many_are_refused():
    task, learner = pwrl.Bandit(trials=2), pwrl.Learner(alpha=0)
    pulses = [pwrl.Stimulate("cortex", 0.001, channels=[1], window=(420, 445))] * 160
    log_odds = np.log(pwrl.compare(task, learner, interventions=pulses).posterior).diff("state")
    np.testing.assert_allclose(-log_odds.diff("engine"), 0.16, atol=1e-5)
    with pytest.raises(pwrl.InputError, match="over 250 operations deep"):
        pwrl.simulate(task, interventions=pulses * 2)


def test_the_users_brian_preferences_change_nothing(tmp_path, monkeypatch):
    (tmp_path / ".brian").mkdir()
    (tmp_path / ".brian" / "user_preferences").write_text(
        "core.default_float_dtype = float32\ndevices.cpp_standalone.openmp_threads = 2\n"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PWRL_CACHE", str(tmp_path / "cache"))
    assert pwrl.compare(pwrl.Bandit(trials=50)).max_q_error < 1e-5


@pytest.mark.validate
def test_a_live_standalone_network_stays_exact_and_runs_again(tmp_path):
    run_python(
        """
        import gc, os, brian2 as b2, numpy as np, pwrl
        b2.set_device("cpp_standalone", build_on_run=False)
        # Each of Brian2's many files would parse these headers anew.
        with open("all.h", "w") as file:
            for name in "algorithm chrono cmath fstream iostream map random vector".split():
                print(f"#include <{name}>", file=file)
        flags = "-w -O0 -std=c++17"
        assert not os.system(f"${{CXX:-g++}} {flags} -x c++-header all.h -o all.h.gch")
        b2.prefs.codegen.cpp.extra_compile_args_gcc = [*flags.split(), "-include", "../all.h"]
        b2.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]
        task = pwrl.Bandit(trials=120)
        built = pwrl.build_network(task)
        built.network.run(built.duration, namespace={})
        gc.collect()
        b2.device.build("project")
        q = built.network["corticostriatal"].q
        expected = pwrl.simulate(task, engine="algorithm").final_q.values.ravel()
        np.testing.assert_allclose(q[:], expected, atol=1e-6)
        b2.device.run(run_args={q: np.array([6.0, 2.0])})
        expected = pwrl.simulate(task, pwrl.Learner(q0=(6, 2)), engine="algorithm").final_q
        np.testing.assert_allclose(q[:], expected.values.ravel(), atol=1e-6)
        """,
        tmp_path,
    )


def test_several_of_a_users_projections_reach_one_nucleus():
    run_python("""
        import brian2 as b2, pwrl
        b2.prefs.codegen.target = "numpy"
        built = pwrl.build_network(pwrl.Bandit(trials=1))
        network, target = built.network, built.network["likelihood"]
        ends = [target, built.inlet("likelihood"), built.inlet("likelihood")]
        for amount, end in zip((1, 2, 4), ends):
            model = f"external_post = {amount} : 1 (summed)"
            synapses = b2.Synapses(network["gp"], end, model, clock=end.clock)
            synapses.connect()
            network.add(synapses)
        network.run(100 * b2.ms, namespace={})
        assert abs(target.rate[:] - 7).max() < 1e-6, target.rate
    """)


def test_the_internals_of_brian2_that_the_back_end_uses_are_there():
    """If this fails under a new Brian2, look at fused.py, worker.py and compiler.py."""
    run_python("""
        import brian2 as b2
        from brian2.core.variables import Variables
        from brian2.devices.cpp_standalone.device import CPPStandaloneDevice as Device
        from brian2.parsing.rendering import CPPNodeRenderer
        from brian2.utils import caching
        scheme = b2.euler(b2.Equations("dx/dt = slope : 1"))
        assert [line.split(" = ")[0] for line in scheme.splitlines()] == ["_x", "x"], scheme
        for owner, names in (
            (Variables, ["add_reference", "add_array"]),
            (CPPNodeRenderer, ["render_node", "render_Name", "render_func", "render_Constant"]),
            (Device, ["apply_run_args", "get_array_name", "get_array_filename", "insert_code"]),
            (caching, ["_hashable"]),
        ):
            for name in names:
                assert hasattr(owner, name), f"Brian2 {b2.__version__} has no {name} in {owner}"
    """)


@pytest.mark.parametrize("blow", ["terminate", "kill"])
def test_a_stopped_run_leaves_no_compiled_child(tmp_path, blow):
    pwrl.simulate(pwrl.Bandit(trials=1))
    (tmp_path / "slow.toml").write_text(
        "circuit = { settle = 60000, dt = 0.01 }\nrecord = { trials = [1999], interval = 100 }"
    )
    process = psutil.Popen([sys.executable, "-m", "pwrl", "simulate", "slow.toml"], cwd=tmp_path)
    while not (children := [x for x in process.children() if x.name() == "main.exe"]):
        assert process.poll() is None
        time.sleep(0.05)
    getattr(process, blow)()
    # Left alone, the child would run for ten minutes.
    assert process.wait(60) == {"terminate": 130, "kill": -9}[blow]
    assert all(x.status() == psutil.STATUS_ZOMBIE for x in psutil.wait_procs(children, 30)[1])


def test_a_cap_on_the_process_counts_and_so_do_the_true_means():
    run_python("""
        import resource, numpy as np, pytest, pwrl
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, resource.RLIM_INFINITY))
        with pytest.raises(pwrl.InputError, match="needs about 5.1 GB"):
            task = pwrl.Bandit(means=np.ones((400, 32)), trials=50_000)
            pwrl.simulate(task, engine="algorithm", keep=[])
    """)


@pytest.mark.parametrize(
    ("line", "folder", "cap", "counter"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_cgroups_cap_counts(tmp_path, monkeypatch, line, folder, cap, counter):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / cap).write_text("300000000\n")
    (tmp_path / folder / "memory.stat").write_text(f"file 5\n{counter} 100000000\n")
    (tmp_path / "own").write_text(line)
    monkeypatch.setattr(_system, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_system, "_OWN_CGROUPS", tmp_path / "own")
    _system.require_memory(1.9e8, "")
    with pytest.raises(pwrl.InputError, match=r"0\.2 GB is free"):
        _system.require_memory(2.1e8, "")
