"""The names that Brian2, Python, C++ or a script's own lines have a use for."""

import builtins
import keyword
import re
from collections.abc import Collection

from pwrl.circuit.description.expressions import FUNCTIONS

_BY_BRIAN2 = """
    N N_pre N_post N_incoming N_outgoing i j t e pi inf xi lastspike lastupdate not_refractory
    t_in_timesteps clip ceil tan sinh cosh log10 log1p expm1 exprel rand randn poisson timestep
    arcsin arccos arctan name order when clock active start stop delay source target variables
    equations events namespace network id state spikes indices method group run connect pre post
    add_attribute add_dependency add_event_to_schedule add_to_magic_network after_run before_run
    assign_id check_variable_write code_objects codeobj_class contained_objects custom_operation
    event_codes event_driven get_states invalidates_magic_network method_choice resetter resolve_all
    run_at run_on_event run_regularly runner set_event_schedule set_states state_updater thresholder
    subexpression_updater summed_updaters updaters user_equations multisynaptic_index
    register_variable unregister_variable verify_connect_argument
    verify_dependencies default_event N_incoming_post N_outgoing_pre
"""
_BY_CPP = """
    alignas alignof asm auto bitand bitor case catch char compl concept const constexpr decltype
    default delete do double enum explicit export extern false friend goto inline long mutable new
    noexcept nullptr operator private protected public register requires short signed sizeof static
    struct switch template this throw true typedef typeid typename union unsigned using virtual void
    volatile xor std brian errno linux unix stdin stdout stderr size_t int32_t fabs fmod
"""
_BY_SCRIPTS = """
    rate mean_rate noise matrix external inlets hair tau_synapse np plt partial Network NeuronGroup
    Synapses StateMonitor Function NetworkOperation ExplicitStateUpdater BrianLogger euler_maruyama
    channels shape places read tell told listeners axon axons conduct refresh seed prefs axes
    nothing monitor ax onsets n_trials trials trial inputs phase duration onset step results random
    monitors figure rows unit experiment advance collect defaultclock is_dimensionless total least
    greatest argmax argmin
"""
_TAKEN = {*(_BY_BRIAN2 + _BY_CPP + _BY_SCRIPTS).split(), *FUNCTIONS, *keyword.kwlist}
_TAKEN |= set(dir(builtins)) - {"input"}
_UNITS = (
    "metre|meter|gram|gramme|second|amp|ampere|kelvin|mole|mol|candle|kilogram|kilogramme|hertz"
    "|newton|pascal|joule|watt|coulomb|volt|farad|ohm|siemens|weber|tesla|henry|lumen|lux"
    "|becquerel|gray|sievert|katal|liter|litre|molar|radian|steradian"
)
_PATTERNS = re.compile(
    rf"([yzafpnumcdhkMGTPEZY]|da)?({_UNITS})[23]?|[pnumckM](s|m|V|A|S|F|M|Hz)[23]?|Hz"
    r"|xi_.*|.*_(syn|pre|post)|[A-Z][A-Z_0-9]{2,}"  # noise, a synapse's variables, and macros
)


def spelt(name: str, others: Collection[str] = ()) -> str:
    """A name that is free, and that is none of the others."""
    if name in _TAKEN or _PATTERNS.fullmatch(name):
        name += "_value" if name.endswith(("_syn", "_pre", "_post")) else ""
        name = f"own_{name}"
    while name in others:
        name = f"own_{name}"
    return name
