"""A circuit as a value: the vocabulary in which every model is written."""
