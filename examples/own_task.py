"""The two-step task, with a second state that the subject cannot be sure of."""

import numpy as np

import pwrl

START, LEFT, RIGHT, WIN, LOSS = range(5)
transitions = np.zeros((5, 2, 5))
transitions[START, :, [LEFT, RIGHT]] = [[0.7, 0.3], [0.3, 0.7]]  # common and rare
wins = {LEFT: [0.9, 0.4], RIGHT: [0.2, 0.3]}
for state, chance in wins.items():
    transitions[state, :, WIN], transitions[state, :, LOSS] = chance, np.subtract(1, chance)

observations = np.eye(5)
observations[LEFT : RIGHT + 1, LEFT : RIGHT + 1] = [[0.8, 0.2], [0.2, 0.8]]
task = pwrl.World(
    transitions=transitions,
    rewards=[0, 0, 0, 1, 0],
    observations=observations,
    terminal=[WIN, LOSS],
    gamma=1,
    episodes=400,
)

result = pwrl.compare(task, pwrl.Learner(alpha=0.1), policy=pwrl.Softmax(5), subjects=4)
first = result.final_q.sel(engine="circuit", state=START).mean("subject")
print(f"First-step values {first.values.round(2)}; exactly {task.optimal_q()[START].round(2)}.")
assert result.passed
assert first[0] > first[1]
