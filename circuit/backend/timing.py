"""The clock of a trial: which phase is on, which parts are due, and when the next tick is.

Where a phase can vary, all of this is by subject. Subjects side by side then drift apart, and none
waits for another. One that has run all its trials is in no phase, and nothing more falls due.
"""

import math
from fractions import Fraction
from typing import Any

from pwrl.circuit.backend.structure import Assignment
from pwrl.circuit.backend.variables import Variables
from pwrl.circuit.description.parts import Phase

_CLOCK = ("now", "trial", "trial_steps", "next", "running", "opens", "changes", "met", "ended")
_FIXED_MOMENTS = {"start": "pwrl_opens", "end": "pwrl_ended", "each phase": "pwrl_changes"}


def _in_ms(steps: str) -> str:
    """The step is a fraction here, so that 30 steps of 0.1 ms are exactly 3."""
    return f"pwrl_divide({steps} * pwrl_dt_numerator, pwrl_dt_denominator)"


def keep_trials(variables: Variables) -> None:
    """Count the steps of each trial, end it, and open the next."""
    d, s = variables.description, variables.structure
    step = Fraction(d.dt).limit_denominator(10**9)
    variables.give("dt", d.dt)
    variables.give("pwrl_dt_numerator", step.numerator)
    variables.give("pwrl_dt_denominator", step.denominator)
    variables.give("pwrl_infinity", math.inf)
    for name in ("warming_up", "pwrl_tick_steps", "pwrl_run_steps", "pwrl_n_trials", "pwrl_head"):
        variables.give(name, 0)
    for name in _CLOCK:
        variables.give(f"pwrl_{name}", 0, s.clock)
    variables.keep("time", s.clock)
    s.stepping.append(Assignment("pwrl_now", "pwrl_now + 1"))
    s.stepping.append(Assignment("time", _in_ms("pwrl_now")))

    for name, phase in d.all(Phase).items():
        if phase.until:
            cut = f"where(pwrl_met * {name}_on, pwrl_now - {name}__start, {name}__steps)"
            s.closing.append(Assignment(f"{name}__steps", cut))
    s.closing.append(Assignment("pwrl_trial_steps", _trial_steps(variables)))
    s.closing.append(Assignment("pwrl_ended", "pwrl_running * int(pwrl_now == pwrl_trial_steps)"))
    for name in d.phase_steps:
        s.closing.append(Assignment(f"{name}_duration", _in_ms(f"{name}__steps")))

    variables.assign("pwrl_trial", "pwrl_trial + pwrl_ended")
    variables.assign("pwrl_running", "pwrl_trial < pwrl_n_trials")
    variables.assign("pwrl_now", "pwrl_now * (1 - pwrl_ended)")
    s.opening.append(Assignment("time", _in_ms("pwrl_now")))
    variables.assign("pwrl_opens", "pwrl_running * (pwrl_now == 0)")
    variables.assign("pwrl_met", "0")


def _trial_steps(variables: Variables) -> str:
    """A warm-up has the first phase alone."""
    d = variables.description
    every_phase = " + ".join(f"{name}__steps" for name in (d.phases if d.rest else d.phase_steps))
    return f"where(warming_up, {d.phases[0]}__steps, {every_phase})"


def keep_phases(variables: Variables) -> None:
    """Lay the phases end to end. Each is as long as it can be, until its length is known."""
    d, s = variables.description, variables.structure
    variables.assign("pwrl_next", "where(pwrl_running, pwrl_infinity, -1)")
    last_stop, conditions = "0", []
    variables.boundaries.add(d.warm_up_steps)
    for name, phase in d.all(Phase).items():
        longest = variables.give(f"{name}__longest", d.phase_steps[name])
        start, steps, stop, due = (
            variables.give(f"{name}__{x}", 0, s.clock) for x in ("start", "steps", "stop", "due")
        )
        variables.boundaries.add(1 if phase.varies else d.phase_steps[name])
        variables.assign(start, last_stop)
        variables.assign(due, f"pwrl_running * (pwrl_now == {start})")
        variables.assign(steps, longest, "pwrl_opens")
        if phase.lasts:
            asked = f"floor(({phase.lasts}) / dt + 0.5)"
            variables.assign(steps, f"where({asked} > 1, minimum({asked}, {longest}), 1)", due)
        variables.assign(stop, f"{start} + {steps}")
        is_on = f"pwrl_running * (pwrl_now >= {start}) * (pwrl_now < {stop})"
        variables.assign(variables.keep(f"{name}_on", s.clock), is_on)
        s.opening.append(Assignment(variables.keep(f"{name}_onset", s.clock), _in_ms(start)))
        s.opening.append(Assignment(variables.keep(f"{name}_duration", s.clock), _in_ms(steps)))
        _tick_at(variables, stop, f"{name}_on")
        if phase.until:
            conditions.append(f"{name}_on * (({phase.until}) != 0)")
        last_stop = stop
    s.opening.append(Assignment("pwrl_trial_steps", _trial_steps(variables)))
    variables.assign("pwrl_changes", " or ".join(f"{x}__due > 0" for x in d.phase_steps))
    if conditions:
        s.stepping.append(Assignment("pwrl_met", variables.translate(" + ".join(conditions))))


def _tick_at(variables: Variables, step: str, condition: str) -> None:
    variables.assign("pwrl_next", f"where({condition}, minimum(pwrl_next, {step}), pwrl_next)")


def span(at: str) -> tuple[str, str]:
    """The steps at which a phase, or from "start" the whole trial, begins and ends."""
    return ("0", "pwrl_trial_steps") if at == "start" else (f"{at}__start", f"{at}__stop")


def moment(variables: Variables, part: Any) -> str:
    """The variable that is 1 when a part is due."""
    at, name = getattr(part, "at", "end"), part.name
    if not getattr(part, "every", None):
        return _FIXED_MOMENTS.get(at, f"{at}__due")
    steps = variables.description.steps(part.every, "The interval")
    variables.boundaries.add(steps)
    (first, last), interval = span(at), variables.give(f"{name}__interval", steps)
    late = f"((pwrl_now - {first}) % {interval})"
    has_begun = f"pwrl_running * (pwrl_now >= {first})"
    _tick_at(variables, f"pwrl_now + {interval} - {late}", f"{has_begun} * (pwrl_now < {last})")
    due = variables.give(f"{name}__beat", 0, variables.structure.clock)
    variables.assign(due, f"{has_begun} * ({late} == 0) * (pwrl_now <= {last})")
    return due
