"""A circuit as a Brian2 user would write it: the one writer behind scripts and real networks."""
