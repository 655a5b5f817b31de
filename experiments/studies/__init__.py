"""The simulations behind `pwrl figures`, and the claims that they test."""
