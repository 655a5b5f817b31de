"""Bandits and worlds, and their Gymnasium environments."""
