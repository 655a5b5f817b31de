"""Draw studies such as labs run, and simulate their subjects. Nothing here imports pwrl."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numba import njit
from scipy.special import expit, logit, ndtr

from calibration.oracle import NAMES, RULES, teach


@dataclass(frozen=True)
class Design:
    """Means are on a scale of 0 to 1, which the table multiplies by `unit` and adds `offset` to."""

    means: np.ndarray  # by state and action
    rule: str = "pwrl"
    extra: str = ""  # "separate-rates", "stickiness", "times" or "deadline"
    sd: float = 0.0  # 0 gives two outcomes
    rho: float = 1.0
    n_trials: int = 100
    block_length: int = 1000
    reversal: int = 1000  # trials, after which the actions' means move on by one
    unit: float = 1.0
    offset: float = 0.0
    payoffs: tuple = ((1, 0),)  # a further factor and offset, which the blocks take by turns
    deadlines: tuple = (np.inf,)  # in s, likewise
    lapses: float = 0.0
    noise: float = 0.0  # of a percept; the table then has only the stimulus, from -1 to 1

    @property
    def learner(self):
        return self.rule + (f"+{self.extra}" if self.extra.startswith("s") else "")


def draw_design(rng, n_states=None, extra=None):
    n_states = n_states or rng.choice([1, 2, 2, 3])
    if extra is None:
        extra = rng.choice(["", "", "", "separate-rates", "stickiness", "times", "deadline"])
    n_actions = 2 if extra in ("times", "deadline") else rng.choice([2, 2, 3, 4])
    gap = rng.uniform(0.15, 0.35)
    best = np.arange(n_states)[:, None] % n_actions == np.arange(n_actions)
    is_normal = extra != "separate-rates" and rng.random() < 0.4
    unit = 10 ** rng.uniform(-2, 2)
    return Design(
        means=np.where(best, 0.5 + gap, 0.5 - gap),
        rule=str(rng.choice(RULES)) if n_states > 1 else "pwrl",
        extra=str(extra),
        sd=gap * rng.uniform(0.5, 1.5) * is_normal,
        rho=rng.uniform(0.6, 0.9) if n_states > 1 else 1,
        n_trials=rng.choice([30, 60, 100, 200, 400]),
        block_length=rng.choice([30, 50, 1000]),
        reversal=rng.choice([25, 1000]) if n_states == 1 else 1000,
        unit=unit,
        offset=unit * rng.choice([0, -0.5, 3]),
    )


def draw_people(rng, design, n, odd=0.0):
    """True parameters on the scale of 0 to 1. A share of `odd` is noisy, lazy or one-sided."""
    kind = rng.choice(["ordinary", "noisy", "lazy", "one-sided"], n, p=[1 - odd, *[odd / 3] * 3])
    alpha = np.where(kind == "lazy", rng.uniform(0.002, 0.03, n), rng.uniform(0.05, 0.7, n))
    return pd.DataFrame(
        {
            "alpha": alpha,
            "alpha_unrewarded": rng.uniform(0.05, 0.7, n) if "rates" in design.extra else alpha,
            "v0": design.sd**2,
            "stickiness": rng.uniform(-0.5, 1.5, n) * (design.extra == "stickiness"),
            "beta": np.where(kind == "noisy", rng.uniform(0.2, 1, n), rng.uniform(2, 9, n)),
            "bound": rng.uniform(1, 2.2, n),
            "non_decision": rng.uniform(0.2, 0.5, n),
            "bias": 3.0 * (kind == "one-sided"),
        }
    )


@njit
def _diffuse(rng, drift, bound):
    """Narrowing the bounds makes up for the crossings that fall between two steps."""
    place, time, step = 0.0, 0.0, 1e-3
    while abs(place) < bound / 2 - 0.5826 * step**0.5:
        place += drift * step + rng.normal() * step**0.5
        time += step
    return int(place > 0), time


@njit
def _behave(rng, rule, x, bias, prior, payoff, is_first, q0, low, high, is_timed, limit):
    """A trial that takes longer than its `limit` has the action -1, and teaches nothing."""
    action, rt = np.zeros(len(prior), np.int64), np.zeros(len(prior))
    q = np.full((prior.shape[1], payoff.shape[1]), q0)
    for t in range(len(prior)):
        if is_first[t]:
            q[:] = q0
        odds = np.zeros(payoff.shape[1])
        for other in range(len(odds)):
            odds[other] = x[4] * (prior[t] * q[:, other]).sum() + bias * (other == 0)
            odds[other] += x[3] * (not is_first[t] and other == action[t - 1])
        if is_timed:
            action[t], rt[t] = _diffuse(rng, (odds[1] - odds[0]) / x[5], x[5])
        else:
            action[t] = (odds - np.log(-np.log(rng.random(len(odds))))).argmax()
        if rt[t] + x[6] > limit[t]:
            action[t] = -1
            continue
        teach(q, rule, prior[t], action[t], payoff[t, action[t]], x[:2], x[2], low, high)
    return action, rt + x[6]


def _believed(seen, noise):
    """By an observer who knows that stimuli are uniform from -1 to 1."""
    below, above = (
        ndtr((edge + 1 - seen) / noise) - ndtr((edge - seen) / noise) for edge in (-1, 0)
    )
    return np.transpose([below, above]) / (below + above)[:, None]


def simulate(rng, design, people):
    """The table of trials, and the true parameters in its unit."""
    (n_states, n_actions), trial = design.means.shape, np.arange(design.n_trials)
    low, high, q0 = (np.nan, np.nan, design.means.mean()) if design.sd else (0.0, 1.0, 0.5)
    is_timed, tables = design.extra in ("times", "deadline"), []
    for subject, person in people.iterrows():
        cue = rng.integers(n_states, size=len(trial))
        doubt = (1 - design.rho) / max(n_states - 1, 1)
        prior = np.where(cue[:, None] == np.arange(n_states), design.rho, doubt)
        state = (prior.cumsum(1)[:, :-1] < rng.random((len(trial), 1))).sum(1)
        if design.noise:
            stimulus = rng.uniform(-1, 1, len(trial))
            state, prior = (
                1 * (stimulus > 0),
                _believed(rng.normal(stimulus, design.noise), design.noise),
            )
        moved = (np.arange(n_actions) + trial[:, None] // design.reversal) % n_actions
        means = design.means[state[:, None], moved]
        payoff = rng.normal(means, design.sd) if design.sd else 1.0 * rng.binomial(1, means)
        x, is_first = np.array(person[list(NAMES)]), trial % design.block_length == 0
        rule, block = RULES.index(design.rule), trial // design.block_length
        limit = deadline = np.take(design.deadlines, block, mode="wrap").astype(float)
        if design.lapses:
            limit = np.where(rng.random(len(trial)) < design.lapses, -1, deadline)
        action, rt = _behave(
            rng,
            rule,
            x,
            person.bias,
            prior.astype(float),
            payoff,
            is_first,
            q0,
            low,
            high,
            is_timed,
            limit,
        )
        factor, shift = np.take(design.payoffs, block, 0, mode="wrap").T
        reward = design.offset + design.unit * (shift + factor * payoff[trial, action])
        own = pd.DataFrame(
            {"action": action, "reward": reward} | ({"rt": rt.round(3)} if is_timed else {})
        )
        own = own.where(own.action >= 0) if (action < 0).any() else own
        priors = {f"prior_{n}": prior[:, n] for n in range(n_states)}
        shown = {"stimulus": stimulus} if design.noise else priors
        tables.append(
            own.assign(subject=subject, block=block, limit=deadline.clip(max=30), **shown)
        )
    table = pd.concat(tables, ignore_index=True)
    if design.extra == "deadline":
        table["rt"] = table.rt.where(table.rt < table.rt.quantile(rng.uniform(0.8, 0.95)))
    return table, people.assign(beta=people.beta / design.unit, v0=people.v0 * design.unit**2)


def draw_awkward(rng, kind):
    """A design with "lapses", "deadlines" by block, "payoffs" by block, or a "stimulus" alone."""
    design = Design(np.array([[0.7, 0.3]]), n_trials=rng.choice([120, 180]), block_length=30)
    if kind == "lapses":
        deadline = rng.choice([2, 3, np.inf])
        return replace(design, extra="times", lapses=rng.uniform(0.02, 0.1), deadlines=(deadline,))
    if kind == "deadlines":
        return replace(design, extra="times", deadlines=(rng.uniform(1, 1.4), 3))
    if kind == "payoffs":
        other = [(1, -1), (10, 0), (5, -20)][rng.integers(3)]
        return replace(design, payoffs=((1, 0), other, (1, 0)), sd=rng.choice([0, 0.2]))
    means, rule = np.array([[0.8, 0.2], [0.2, 0.8]]), str(rng.choice(RULES))
    return replace(design, means=means, rule=rule, noise=rng.uniform(0.3, 0.6), block_length=60)


def draw_awkward_groups(rng, kind):
    """Two like groups, of which the second has "lapses", a short "deadline" or other "payoffs"."""
    first = Design(np.array([[0.7, 0.3]]), n_trials=100, block_length=50)
    if kind == "payoffs":
        first = replace(first, sd=rng.choice([0, 0.2]))
        second = replace(first, payoffs=([(1, -1), (10, 0)][rng.integers(2)],))
    else:
        first = replace(first, extra="times", deadlines=(3,))
        second = replace(first, **{"lapses": 0.06} if kind == "lapses" else {"deadlines": (1.3,)})
    tables, alike = [], {"alpha": 0.3, "alpha_unrewarded": 0.3, "bound": 1.8}  # so a bias will show
    for n, design in enumerate((first, second)):
        people = draw_people(rng, design, 12).assign(**alike).set_axis(100 * n + np.arange(12))
        tables.append(simulate(rng, design, people)[0])
    return pd.concat(
        [x.assign(group=name) for name, x in zip("ab", tables, strict=True)], ignore_index=True
    )


def draw_groups(rng, difference):
    """Two groups that differ in "beta", "trials", "size" or "alpha", or "paired" ones in beta."""
    design = Design(np.array([[0.7, 0.3]]), n_trials=rng.choice([100, 150, 200]))
    design = replace(design, reversal=rng.choice([30, 1000]))
    alpha, spread, n = rng.choice([0.1, 0.2, 0.4]), rng.choice([0, 0.4, 0.8]), rng.choice([20, 30])
    first = second = {"alpha": alpha, "beta": 5.0, "n_trials": design.n_trials, "n": n}
    if difference in ("beta", "paired"):
        first, second = first | {"beta": 8.0}, second | {"beta": 2.0}
    elif difference == "trials":
        first, second = first | {"n_trials": 300}, second | {"n_trials": 60}
    elif difference == "size":
        first, second = first | {"n": 40}, second | {"n": 8}
    else:
        second = second | {"alpha": expit(logit(alpha) + np.log(2))}
    tables, traits = [], rng.normal(0, spread, (2, 2, 40))
    for number, own in enumerate((first, second)):
        own_traits = traits[0 if difference == "paired" else number, :, : own["n"]]
        alphas = expit(logit(own["alpha"]) + own_traits[0])
        people = draw_people(rng, design, own["n"]).assign(
            alpha=alphas, alpha_unrewarded=alphas, beta=own["beta"] * np.exp(own_traits[1] / 2)
        )
        people.index += 0 if difference == "paired" else 100 * number
        table, _ = simulate(rng, replace(design, n_trials=own["n_trials"]), people)
        tables.append(table.assign(group="ab"[number]))
    return pd.concat(tables, ignore_index=True)
