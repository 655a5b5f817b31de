"""The errors that pwrl raises on purpose. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable

# Where the nearest spelling would be another thing
_SYNONYMS = {"gpi": "output", "snr": "output", "gpe": "gp", "max": "maximum", "min": "minimum"}
_MOST_LISTED = 40


IN_PYTHON = " In Python, "  # begins the end of a message, which the command line leaves out


class PwrlError(Exception):
    """Base of every error that the command line prints without a traceback."""


class InputError(PwrlError, ValueError):
    """A parameter, configuration, map or table cannot be used."""


class MemoryLimitError(InputError):
    """A request would not fit in the memory that is free now."""


class OperatingRangeError(PwrlError):
    """The circuit left the range in which it computes the posterior."""

    def __init__(self, cause: str, remedy: str, subject: int, trial: int) -> None:
        super().__init__(cause, remedy, subject, trial)
        self.cause, self.remedy, self.subject, self.trial = cause, remedy, subject, trial
        self.place = f"Trial {trial} of subject {subject}"

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}. {self.remedy}"


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """Build the refusal of a misspelt name, with the nearest known one."""
    known = list(known)
    caseless = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), caseless, n=1, cutoff=0.4)
    if (meant := _SYNONYMS.get(str(name).casefold())) in caseless:
        nearest = [meant]
    hint = f" Did you mean {caseless[nearest[0]]!r}?" if nearest else ""
    if len(known) > _MOST_LISTED:
        near = difflib.get_close_matches(str(name).casefold(), caseless, n=8, cutoff=0)
        listing = f"The nearest of {len(known)}: {', '.join(map(caseless.__getitem__, near))}"
        return InputError(f"Unknown {what} {name!r}.{hint} {listing}.")
    return InputError(f"Unknown {what} {name!r}.{hint} Known: {', '.join(known)}.")
