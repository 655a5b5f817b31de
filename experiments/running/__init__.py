"""Experiments on either engine, their results, and the jobs in which many of them run."""
