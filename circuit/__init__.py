"""The network in Brian2. Importing this package does not import Brian2."""

from pwrl.circuit.surprise import add_reward_model

__all__ = ["add_reward_model"]
