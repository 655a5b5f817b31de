"""Does `fit` give the right answer? The tests draw a few studies, and benchmarks/fits.py many."""
