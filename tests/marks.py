import pytest


def slow(*values):
    """A case of a parametrised test that only `make validate` runs."""
    return pytest.param(*values, marks=pytest.mark.validate)
