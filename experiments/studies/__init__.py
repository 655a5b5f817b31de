"""The figures' simulations, written with the public names, and the claims that they test."""
