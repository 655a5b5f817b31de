"""A description as Brian2 objects in the caller's own process."""

import math
import sys

from pwrl._protocol import Arrays
from pwrl._streams import Cohort
from pwrl._system import require_memory
from pwrl.circuit.backend.anatomical import AnatomicalWiring, wire_in_real_time
from pwrl.circuit.backend.batch import Batch
from pwrl.circuit.backend.binding import bind
from pwrl.circuit.backend.compiler import find_compiler
from pwrl.circuit.backend.lowering import Lowering
from pwrl.circuit.backend.programs import prepare
from pwrl.circuit.description.description import Description


def wire_live(
    description: Description,
    inputs: Arrays,
    cohort: Cohort,
    n_trials: int,
    precision: str,
    target: str,
) -> AnatomicalWiring:
    """The anatomical network with its trials loaded, and any warm-up behind it."""
    lowering, trials = Lowering(description, len(cohort.subjects), precision), range(n_trials)
    s = lowering.structure
    warm_up = description.warm_up
    for name, stream in lowering.streams.items():
        rows = max(n_trials, warm_up) * stream.per_trial
        s.tables[f"{name}__table"] = (rows, s.size(s.scopes[name]))
    # A pooled projection has a synapse from every channel to every channel.
    synapses = sum(
        s.size(x.over) * max(s.shape(x.over[:-1]), default=1) for x in s.poolings.values()
    )
    cells = sum(map(math.prod, s.tables.values())) + sum(map(s.size, s.scopes.values()))
    require_memory(32 * (cells + synapses), "Use fewer subjects or trials.")

    bind(lowering, description)
    batch = Batch(lowering, [cohort])
    if warm_up:
        with prepare(s, "fused", None if target == "numpy" else find_compiler()) as program:
            batch.warm_up(program, warm_up)
    # Brian2 parses again at every run, with several frames for each operation.
    longest = max(map(len, s.slopes.values()), default=0)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), min(longest, 10_000)))
    return wire_in_real_time(s, batch.values(trials, inputs, {}))
