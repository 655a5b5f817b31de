"""Likelihoods, simulated moments, their searches, and groups of subjects."""
