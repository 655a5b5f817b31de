"""From a dataset to numbers: summaries, regret, the verdict on a comparison, and findings."""
