"""Small values that change a circuit. They compose, and an amount never needs a new build."""
