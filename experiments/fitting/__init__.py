"""Likelihoods, fits and replays of given trials."""
