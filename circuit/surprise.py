"""What the surprise units compute under each reward model."""

# Minus the log likelihood of the reward `R` given the weights `Q` and `V`, up to terms that all
# states share. Probabilities and rates are floored at 1e-9, to keep the logarithms finite.
SURPRISE = {
    "normal": "(R - Q)**2 / (2 * V) + log(V) / 2",
    "bernoulli": "-log(maximum(R * Q + (1 - R) * (1 - Q), 1e-9))",
    "exponential": "R / maximum(Q, 1e-9) + log(maximum(Q, 1e-9))",
    "poisson": "maximum(Q, 1e-9) - R + R * log(maximum(R, 1) / maximum(Q, 1e-9))",
    "student-t": "(degrees + 1) / 2 * log(1 + (R - Q)**2 / (degrees * V)) + log(V) / 2",
}


def add_reward_model(name: str, surprise: str) -> None:
    """Teach the circuit a reward model.

    `surprise` is minus the log likelihood as a Brian2 expression of the reward `R`, the value
    `Q` and the variance `V`. Terms that all states share may be dropped, as long as the result
    stays above `-Circuit.c2`.
    """
    SURPRISE[name] = surprise
