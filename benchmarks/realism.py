"""Time delays and the physiological circuit against the plain ideal run, on one core."""

import itertools
import time

import pwrl

LOOP = ("cortex", "striatum", "output", "thalamus", "cortex")
DELAYED = [f"{a}->{b}" for a, b in itertools.pairwise(LOOP)]
DELAYED += ["cortex->stn", "stn->gp", "gp->stn", "stn->output"]
CASES = {
    "ideal": {},
    "eight delays": {"interventions": [pwrl.Delay(name, 0.5) for name in DELAYED]},
    "physiological": {"circuit": pwrl.PhysiologicalCircuit(warm_up=0)},
}
ROUNDS = 4  # the first compiles


def seconds(subjects: int, trials: int, options: dict) -> float:
    start = time.perf_counter()
    task = pwrl.Bandit(trials=trials)
    pwrl.simulate(task, subjects=subjects, keep=[], workers=1, progress=False, **options)
    return time.perf_counter() - start


if __name__ == "__main__":
    for size in ((1, 5000), (256, 200)):
        rounds = [{name: seconds(*size, x) for name, x in CASES.items()} for _ in range(ROUNDS)]
        best = {name: min(times[name] for times in rounds) for name in CASES}
        ratios = ", ".join(f"{name} {x / best['ideal']:.2f}" for name, x in best.items())
        print(f"{size[0]} subject(s), {size[1]} trials: {best['ideal']:.2f} s; {ratios}")
