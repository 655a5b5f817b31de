"""The model's numbers, each with its unit and source.

The others are the circuit's fields, and the time constants, delays and resting rates in the tables
of `anatomy.py`. A circuit has only those constants that its task gives it a use for.
"""

from pwrl.circuit.description.parts import Parameter

ASSUMED = "assumed"
SOFTMAX = "chosen: choices are near softmax"
CLINIC = "chosen: the signs of disease"

# fmt: off
_TABLE = (
    # The loop
    ("indirect_gain",         0.5,  "1",      ASSUMED, "the weight from the cortex to D2 cells"),
    ("pallidal_gain",         0.5,  "1",      ASSUMED, "the weight from the GPe to the GPi"),
    ("stn_to_arky",           0.3,  "1",      ASSUMED, "the weight onto arkypallidal cells"),
    ("gp_to_arky",            0.4,  "1",      ASSUMED, "the same from prototypic cells"),
    ("stn_swing",             10,   "1",      ASSUMED, "the most that an STN rate is multiplied"),
    ("c1",                    8,    "nat",    ASSUMED, "the least belief is exp(-c1)"),
    ("certainty",             50,   "Hz",     ASSUMED, "the rate of a certain state's belief"),
    ("thalamic_reach",        0.4,  "nat",    ASSUMED, "how far it can pass a belief of 1"),
    ("clamp_gain",            80,   "1",      ASSUMED, "how firmly the prior holds the cortex"),
    # Homeostasis
    ("reach",                 3,    "nat",    ASSUMED, "the most that homeostasis can correct"),
    ("settling",              100,  "ms",     ASSUMED, "of each rest, before its rates are used"),
    ("youth_gain",            15,   "1",      ASSUMED, "the factor on it in the first rest"),
    ("youth_length",          4,    "rests",  ASSUMED, "after which that factor has halved"),
    # Inputs to the cortex
    ("sensory_per_nat",       10,   "Hz/nat", ASSUMED, None),
    ("evidence_per_nat",      20,   "Hz/nat", ASSUMED, None),
    ("likelihood_per_nat",    10,   "Hz/nat", ASSUMED, None),
    ("worst",                 10,   "nat",    ASSUMED, "the largest misfit"),
    # Values and dopamine
    ("resting_weight",        0.6,  "span",   ASSUMED, "of both pathways, at the origin"),
    ("value_rate",            40,   "Hz",     ASSUMED, "a striatal rate for a value of one span"),
    ("state_value_rest",      50,   "Hz",     ASSUMED, "so that a value can be negative"),
    ("tau_value",             10,   "ms",     ASSUMED, "of the outcome's input to dopamine"),
    ("reserve",               0.35, "1",      CLINIC,  "the dopamine level at which a lack shows"),
    ("tone_slope",            0.15, "1",      CLINIC,  "of striatal excitability against that"),
    ("d2_affinity",           0.3,  "1",      ASSUMED, "the level that occupies half of D2"),
    # The race
    ("action_clamp_gain",     20,   "1",      ASSUMED, "how firmly the race is held at its start"),
    ("action_thalamic_reach", 3.5,  "nat",    ASSUMED, "how far it can pass a belief of 1"),
    ("d1_up_state",           2.5,  "nat",    ASSUMED, "the D1 cells' depolarisation for a choice"),
    ("d2_up_state",           0.6,  "nat",    ASSUMED, "the same for the D2 cells"),
    ("d2_share",              0.15, "1",      ASSUMED, "of the values' effect, through D2 cells"),
    ("d2_reach",              0.6,  "nat",    ASSUMED, "the most that a value drives those"),
    ("patience",              400,  "ms",     SOFTMAX, "into the race, at which urgency is 0"),
    ("release_gain",          0.22, "1/nat",  CLINIC,  "of the thalamus on the bound"),
    ("least_bound",           0.2,  "1",      ASSUMED, "the share of it that is always needed"),
    ("gain_loss",             0.5,  "1",      CLINIC,  "of the values' pull, without dopamine"),
    ("crowding",              0.25, "1",      SOFTMAX, "the wider lead over more rivals"),
    ("barred",                1e99, "reward", "by definition", "what rules an action out"),
    ("one_second",            1000, "ms",     "by definition", None),
    # Stopping
    ("signal_rate",           40,   "Hz",     ASSUMED, "of the cortex that hears a stop signal"),
    ("pause_length",          50,   "ms",     ASSUMED, "after which the cancelling begins"),
    ("cancel_length",         300,  "ms",     ASSUMED, "the least time until it ends"),
    ("pause_drive",           1.2,  "nat",    ASSUMED, "onto the STN"),
    ("cancel_drive",          3,    "nat",    ASSUMED, "onto the arkypallidal cells"),
    ("cancel_threshold",      25,   "Hz",     ASSUMED, "above which those silence the striatum"),
    ("cancel_gain",           2,    "nat/Hz", ASSUMED, "with which they do"),
)
# fmt: on

CONSTANTS = {
    name: Parameter(name, value, unit=unit, source=source, note=note)
    for name, value, unit, source, note in _TABLE
}
