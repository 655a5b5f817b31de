"""A rule that forgets: simulate it, and find its parameter again with `fit`."""

import pwrl


def forgetful(q, trial, forgetting):
    q[trial.taken] += trial.alpha * trial.posterior * trial.error
    return q + forgetting * (trial.q0 - q)


pwrl.learners.add_rule("forgetful", forgetful, forgetting=(0.05, 0, 0.5))

task = pwrl.Bandit(means=[[0.85, 0.15], [0.15, 0.85]], reward_model="bernoulli", trials=600)
learner = pwrl.Learner("forgetful", alpha=0.4, parameters={"forgetting": 0.15})
run = pwrl.simulate(task, learner, engine="algorithm", policy=pwrl.Softmax(8), subjects=8)

run["seen"] = run.prior.argmax("state")
table = run[["seen", "choice", "reward"]].to_dataframe().reset_index()
columns = pwrl.Columns(action="choice", report="seen", confidence=0.8)
fits = pwrl.fit(table, ["pwrl", "forgetful"], reward_model="bernoulli", columns=columns)

found = fits.forgetting.sel(learner="forgetful").median().item()
print(f"Forgetting was 0.15, and is fitted as {found:.2f}.")
assert fits.bic.sum("subject").idxmin() == "forgetful"
assert abs(found - 0.15) < 0.05
