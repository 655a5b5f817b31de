"""The likelihood and its maximum, written from the manual. Nothing here imports pwrl."""

import math

import numpy as np
from numba import njit
from scipy.optimize import minimize
from scipy.special import expit, logit

RULES = ("winner-takes-all", "confidence-weighted", "pwrl")
NAMES = ("alpha", "alpha_unrewarded", "v0", "stickiness", "beta", "bound", "non_decision")


@njit
def teach(q, rule, prior, action, reward, rates, v0, low, high):
    """One trial's update. `low` and `high` are two outcomes, or NaN for normal rewards."""
    weight = prior.copy()
    if rule == 0:
        weight[:] = 0
        weight[prior.argmax()] = 1
    elif rule == 2:
        if math.isnan(low):
            misfit = (reward - q[:, action]) ** 2 / (2 * v0)
            weight *= np.exp(misfit.min() - misfit)
        else:
            chance = (q[:, action] - low) / (high - low)
            weight *= np.maximum(chance if reward == high else 1 - chance, 1e-9)
        weight /= weight.sum()
    rate = rates[1] if reward <= (0 if math.isnan(low) else low) else rates[0]
    for state in range(len(q)):
        q[state, action] += rate * weight[state] * (reward - q[state, action])


@njit
def _leads(rule, prior, action, reward, is_first, n_actions, q0, low, high, x):
    """How far each action's value is above that of the one taken, before each trial."""
    lead, q = np.zeros((len(action), n_actions)), np.full((prior.shape[1], n_actions), q0)
    for t in range(len(action)):
        if is_first[t]:
            q[:] = q0
        for state in range(len(q)):
            for other in range(n_actions):
                lead[t, other] += prior[t, state] * (q[state, other] - q[state, action[t]])
        teach(q, rule, prior[t], action[t], reward[t], x[:2], x[2], low, high)
    return lead


@njit
def _density(time, drift, bound):
    """Of reaching the upper bound, by Navarro and Fuss's series for short times or long ones."""
    if time <= 0:
        return 0.0
    u, total = time / bound**2, 0.0
    if u < 0.3:
        for k in range(-3, 4):
            total += (0.5 + 2 * k) * math.exp(-((0.5 + 2 * k) ** 2) / (2 * u))
        total /= math.sqrt(2 * math.pi * u**3)
    else:
        for k in range(1, 7):
            total += (
                math.pi * k * math.exp(-((k * math.pi) ** 2) * u / 2) * math.sin(k * math.pi / 2)
            )
    if total <= 0:
        return 0.0
    return math.exp(math.log(total) + drift * bound / 2 - drift**2 * time / 2) / bound**2


@njit
def _score(lead, habit, action, rt, x):
    total, slowest = 0.0, np.nanmax(rt)
    for t in range(len(lead)):
        if math.isnan(rt[t]):
            odds = 0.0
            for other in range(lead.shape[1]):
                odds += math.exp(min(x[4] * lead[t, other] + x[3] * habit[t, other], 600))
            total -= math.log(odds)
        else:
            other = 1 - action[t]
            drift = -(x[4] * lead[t, other] + x[3] * habit[t, other]) / x[5]
            total += math.log(0.98 * _density(rt[t] - x[6], drift, x[5]) + 0.01 / slowest)
    return total


@njit
def _scan(learning, habit, rt, points, betas):
    """At each point, the log likelihood under each beta."""
    heights = np.empty((len(points), len(betas)))
    for i in range(len(points)):
        x = points[i].copy()
        lead = _leads(*learning, x)
        for j in range(len(betas)):
            x[4] = betas[j]
            heights[i, j] = _score(lead, habit, learning[2], rt, x)
    return heights


def assumptions(table):
    """The two outcomes or NaN, q0, and the spread of the rewards."""
    rewards = np.unique(table.reward)
    if len(rewards) == 2:
        return *rewards, rewards.mean(), rewards[1] - rewards[0]
    likeliest = table.filter(like="prior_").to_numpy().argmax(1)
    q0 = table.groupby([likeliest, table.action]).reward.mean().mean()
    return np.nan, np.nan, q0, 2 * table.reward.std(ddof=0)


class Surface:
    """One subject's log likelihood, as a function of the parameters that are `free`."""

    def __init__(self, table, subject, rule, free):
        rows, n_actions = table[table.subject == subject], table.action.max() + 1
        low, high, q0, spread = assumptions(rows)
        action, is_first = (
            rows.action.to_numpy(copy=True),
            (rows.block.diff() != 0).to_numpy(copy=True),
        )
        prior = np.array(rows.filter(like="prior_"), float, order="C")
        reward = np.array(rows.reward, float)
        self.learning = RULES.index(rule), prior, action, reward, is_first, n_actions, q0, low, high
        last = np.where(is_first, -1, np.roll(action, 1))[:, None]
        self.habit = 1.0 * (last == np.arange(n_actions)) - (last == action[:, None])
        self.rt = np.array(rows.get("rt", np.nan * reward), float)
        variance = spread**2 / 4
        self.free = np.isin(NAMES, free)
        self.fixed = np.array([0, 0, math.log(variance), 0, 0, 1, 0])
        self.low = np.array([0.001, 0.001, math.log(variance / 50), -5, 0, 0.1, 0])
        self.high = np.array([1, 1, math.log(4 * variance), 5, 50 / spread, 20, 10])

    def parameters(self, logits):
        x = np.where(self.free, self.low + (self.high - self.low) * expit(logits), self.fixed)
        x[..., 2] = np.exp(x[..., 2])
        x[..., 1] = x[..., 1 if self.free[1] else 0]
        return x

    def at(self, values):
        x = self.parameters(np.zeros(7))
        x[self.free] = [values[name] for name in np.compress(self.free, NAMES)]
        x[1] = x[1 if self.free[1] else 0]
        return self._scan(x[None], x[4:5]).item()

    def _scan(self, points, betas):
        return _scan(self.learning, self.habit, self.rt, points, betas)

    def grid(self, alphas, betas):
        """For a learner with those two parameters alone, both given as logits."""
        return self._scan(
            self.parameters(alphas[:, None] + np.zeros(7)), self.high[4] * expit(betas)
        )

    def maximum(self, n_points):
        """Scatter points over all the ranges, and climb from the best that are apart."""
        rng = np.random.default_rng(0)
        n_points *= 1 if self.free.sum() == 2 else 4
        logits = rng.logistic(size=(n_points, 7)) * rng.choice([1, 1, 2, 4], (n_points, 7))
        if self.free[5]:
            logits[:, 5] = rng.uniform(-3.5, -1.8, n_points)
            quickest = np.nanmin(self.rt) * rng.uniform(0.7, 1.1, n_points)
            logits[:, 6] = logit(np.minimum(quickest / self.high[6], 0.99))
        logits[:, 3] /= 4
        betas = np.array([-7, -5, -4, -3.3, -2.7, -2.2, -1.7, -1.2, -0.5, 0.5, 3])
        heights = self._scan(self.parameters(logits), self.high[4] * expit(betas))
        logits[:, 4], heights = betas[heights.argmax(1)], heights.max(1)

        def depth(free):
            point = np.zeros(7)
            point[self.free] = free
            x = self.parameters(point)
            return -self._scan(x[None], x[4:5]).item()

        best, logits = heights.max(), logits[:, self.free].clip(-8, 12)
        for _ in range(6):
            start = logits[heights.argmax()]
            simplex = start + 0.2 * np.eye(len(start) + 1, len(start), -1)
            options = {"initial_simplex": simplex, "fatol": 1e-4, "xatol": np.inf}
            best = max(best, -minimize(depth, start, method="Nelder-Mead", options=options).fun)
            heights[np.abs(logits - start)[:, : self.free[:3].sum()].max(1) < 0.6] = -np.inf
        return best
