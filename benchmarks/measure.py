"""Time one engine on one workload, in a process of its own. `run.py` calls this."""

import json
import os
import sys
import time
from importlib import import_module


def main(engine: str, cores: str, repeats: str, *sizes: str) -> None:
    # Before any import, so that every library sizes its thread pool to these cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    workload = import_module("workload").Workload(*map(int, sizes))
    started = time.perf_counter()
    run = import_module(f"in_{engine}").prepare(workload)
    set_up = time.perf_counter() - started

    times = []
    for _ in range(int(repeats)):
        started = time.perf_counter()
        q = run()
        times.append(time.perf_counter() - started)
    print(json.dumps({"set_up": set_up, "seconds": min(times), "q": q.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
