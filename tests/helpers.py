from copy import copy

import pytest


def slow(*values):
    """A case of a parametrised test that only `make validate` runs."""
    return pytest.param(*values, marks=pytest.mark.validate)


def on_no_trial(intervention):
    """Users are refused this. In a test it keeps the build that the intervention needs."""
    object.__setattr__(idle := copy(intervention), "trials", ())
    return idle
