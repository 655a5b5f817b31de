"""How long does a user wait, here and in another checkout? `python benchmarks/waiting.py PATH`.

Each case is a new process. The checkouts take turns, and each keeps its best time. Further
arguments, of `demo`, `figures` and `test`, time those targets of `make` once instead.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parents[1]
ROUNDS = 4
FIRST_RESULT = "import pwrl; pwrl.simulate(pwrl.Bandit(), circuit=pwrl.PhysiologicalCircuit())"
# It prints the seconds of a run on one core whose circuit is already compiled.
COMPILED = """
import logging, time, pwrl
logging.disable()
def run(n, subjects):
    circuit = pwrl.PhysiologicalCircuit({options})
    pwrl.simulate({task}, circuit=circuit, subjects=subjects, keep=[], workers=1, progress=False)
run(1, 32 if {batched} else 1)
start = time.perf_counter()
run({n}, 256 if {batched} else 32)
print(time.perf_counter() - start)
"""
CHOICE = "pwrl.Bandit(means=[[0.8, 0.2], [0.3, 0.6]], reward_model='bernoulli', trials=n)"
FIRST_STOPS = (
    "import pwrl; pwrl.simulate(pwrl.StopSignal(trials=128), circuit=pwrl.PhysiologicalCircuit())"
)
RUNS = {
    "256 subjects make 100 choices, after their warm-up": COMPILED.format(
        task=CHOICE, n=100, batched=True, options=""
    ),
    "32 subjects make 40 moves": COMPILED.format(
        task="pwrl.Gridworld(episodes=1, max_moves=n)", n=40, batched=False, options="warm_up=0"
    ),
}


def seconds(checkout: Path, code: str, cache: str) -> float:
    """Those that the code prints, or else those that it takes."""
    env = os.environ | {"PYTHONPATH": str(checkout / "src"), "PWRL_CACHE": cache}
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-P", "-c", code], env=env, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    return float(done.stdout or time.perf_counter() - start)


def compare(label: str, code: str, other: Path, keeps_builds: bool) -> None:
    best = dict.fromkeys((HERE, other), float("inf"))
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(ROUNDS):
            for checkout in best:
                cache = str(Path(folder, "" if keeps_builds else str(turn)))
                best[checkout] = min(best[checkout], seconds(checkout, code, cache))
    report(label, best[HERE], best[other])


def make_seconds(checkout: Path, target: str) -> float:
    """A target's own commands, in this environment and from an empty cache."""
    recipe = re.search(rf"^{target}:.*\n((?:\t.*\n)+)", (checkout / "Makefile").read_text(), re.M)
    script = recipe[1].replace("$(BIN)", str(Path(sys.executable).parent))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "checkout")
        subprocess.run(["git", "clone", "--quiet", checkout, copy], check=True)
        env = os.environ | {"PYTHONPATH": str(copy / "src"), "PWRL_CACHE": f"{folder}/cache"}
        start = time.perf_counter()
        done = subprocess.run(["sh", "-ec", script], cwd=copy, env=env, capture_output=True)
        if done.returncode:
            print(f"`make {target}` failed in {checkout}: {done.stdout.decode()[-300:]}")
        return time.perf_counter() - start


def report(label: str, here: float, there: float) -> None:
    print(f"| {label} | {here:.1f} | {there:.1f} | {there / here:.2f} |", flush=True)


if __name__ == "__main__":
    other = Path(sys.argv[1]).resolve()
    print("| case | seconds here | seconds there | times as quick |\n|---|---|---|---|")
    for target in sys.argv[2:]:
        report(f"make {target}", make_seconds(HERE, target), make_seconds(other, target))
    if not sys.argv[2:]:
        compare("the first result from an empty cache", FIRST_RESULT, other, keeps_builds=False)
        compare("the same for a stop-signal task", FIRST_STOPS, other, keeps_builds=False)
        for label, code in RUNS.items():
            compare(label, code, other, keeps_builds=True)
