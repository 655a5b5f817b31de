"""The territory for actions, which integrates values and noise until one of them wins."""

from collections.abc import Iterator

from pwrl.circuit.description.parts import Define, Latch, Part, Readout, Trace, excites, inhibits
from pwrl.circuit.models.physiological.anatomy import ACTION_RATES
from pwrl.circuit.models.physiological.kit import cells
from pwrl.circuit.models.physiological.territory import Territory

# fmt: off
ACTIONS = Territory(
    "action",
    "action_",
    ACTION_RATES,
    inputs={
        "cortex":   "where(racing, action_loop_lag * action_noise / sqrt(one_second) * xi,"
                    " action_clamp_gain * (where(preparing, on_offer, action_probe) - x))",
        "striatum": "preparing * (d1_pull + urgency) - idle * d1_up_state",
        "d2":       "preparing * d2_pull - idle * d2_up_state",
    },
    part_of={"striatum": ("direct", "action_d1"), "d2": ("indirect",)},
)
# fmt: on

READINESS = (
    Latch("preparing", "stimulus_on + evidence_on + deliberation_on + choice_on", "each phase"),
    Latch("idle", "not (preparing or tuning)", "each phase"),
    Latch(
        "wanted",
        "offered and policy_perturbation < barred",
        note="when epsilon-greedy explores, only the action that it has drawn",
    ),
    Latch("contenders", "maximum(total(wanted), 2)"),
    Latch("on_offer", "where(wanted, log(n_actions / contenders), -c1)"),
)

# The belief drives each action's D1 and D2 cells through the weights that they have learned, and
# its pool divides that drive. Each is taken against the best action's, which keeps the loop's level
# apart from the values' own.
VALUES = (
    excites("belief", "action_striatum", "direct_weight", pattern="pooled", port="raw_go"),
    excites("belief", "action_d2", "indirect_weight", pattern="pooled", port="raw_no_go"),
    inhibits("belief_pool", "action_striatum", port="shunt"),
    inhibits("belief_pool", "action_d2", port="shunt"),
    Define("go", "raw_go / (1e-9 - shunt)"),
    Define("no_go", "raw_no_go / (1e-9 - shunt)"),
    Define("most_go", "greatest(where(wanted, go, 0))"),
    Define("least_no_go", "least(where(wanted, no_go, greatest(no_go)))"),
    Define("d1_pull", "2 * (1 - d2_share) * value_gain * minimum(go - most_go, 0)", unit="nat"),
    Define(
        "d2_pull",
        "minimum(2 * d2_share * value_gain / pallidal_gain * rectify(no_go - least_no_go),"
        " d2_reach)",
        unit="nat",
    ),
    # Channels diffuse until one leads by the bound. With this gain, that is softmax's choice.
    # Whatever leads its strongest rival by the bound leads the others by more.
    Define("action_bound", "log(motor_threshold / (1 - motor_threshold))", unit="nat"),
    Latch(
        "value_gain",
        "(1 - gain_loss * lack) * action_loop_lag / one_second * softmax_beta * action_noise**2"
        " / (action_bound + crowding * log(contenders - 1))",
        "stimulus",
    ),
    # Time, and a better offer, excite the D1 cells of all actions alike. Urgency passes through 0
    # in the middle of a usual race, since unequal weights turn its integral into a bias.
    Define(
        "urgency",
        "haste * (choice_on * rectify(time - choice_onset - non_decision) - patience) / one_second"
        " + vigour * (2 * (most_go / span - resting_weight) - middle)",
        unit="nat",
    ),
)


def response(motor_delay: float) -> Iterator[Part]:
    """The cortex asks for an action by how far it leads its strongest rival.

    The thalamus lowers the lead that is needed, or raises it, as the GPi releases the action or
    holds it back. It never lowers that to nothing, so no lesion of the GPi starts a movement.
    """
    for source, port in (("action_cortex", "asked"), ("action_thalamus", "released")):
        yield excites(source, "motor", f"1 / {source}_per_nat", port=port, delay=motor_delay)
    yield Define("rise", "where(wanted, asked - action_level - on_offer, -c1)", unit="nat")
    yield Define(
        "lead",
        "rise - (total(wanted) > 1) * greatest(where(action_index == argmax(rise), -c1, rise))",
        unit="nat",
    )
    # The thalamus's rise, less that with which one of two actions reaches the bound
    release = "released - c1 + log(contenders / 2 / motor_threshold)"
    yield Define(
        "needed",
        "action_bound * minimum(total(wanted) / 2, 1)"
        f" * where(racing, maximum(1 - release_gain * ({release}), least_bound), 2)",
        unit="nat",
        note="a lone action needs half the lead, over its own start",
    )
    yield cells(
        "motor",
        "racing * lead - needed + input",
        "motor_threshold * certainty * exp(x)",
        channels="action",
    )
    yield Readout("responded", "choice_duration < deadline", "hold")
    yield Readout("reaction_time", "hold_onset - evidence_onset", "hold")


def ending(withholds: bool) -> tuple[str, tuple[Part, ...]]:
    """The condition on which a movement begins, and the parts that say which action was taken.

    Withholding has a channel like any action, but no muscles. If it wins, the race is over and the
    subject waits for the deadline.
    """
    racing = "wanted * choice_on * (time >= choice_onset + non_decision)"
    moving, by_default, threshold = "motor", "-1", "motor_threshold * certainty"
    restraint: tuple[Part, ...] = ()
    if withholds:
        has_won = f"choice_on * (total(withholding * motor) > {threshold})"
        restraint, racing = (
            (Trace("restraint", has_won, channels=1),),
            f"{racing} * (restraint == 0)",
        )
        moving = "(1 - withholding) * motor"
        by_default = "where(total(withholding * offered), argmax(withholding), -1)"
    action = Readout("action", f"where(responded, argmax({moving}), {by_default})", "hold")
    return f"greatest({moving}) > {threshold}", (*restraint, Define("racing", racing), action)
