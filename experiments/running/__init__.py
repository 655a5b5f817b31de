"""One experiment on either engine; comparisons, sweeps and their results."""
