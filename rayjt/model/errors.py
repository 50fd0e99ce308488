"""The errors that rayjt raises on purpose, and its warning about input."""

import difflib
import sys
import warnings
from collections.abc import Iterable


class Error(Exception):
    """Base of every error that rayjt raises on purpose."""

    exit_status = 1


class InputError(Error, ValueError):
    """A model, file, evidence or option that cannot be used as given."""

    exit_status = 2


class UnknownKey(InputError, KeyError):
    """A variable or a state that a result does not have. Code written for any mapping expects a `KeyError`."""

    def __str__(self) -> str:
        return str(self.args[0])  # A KeyError would put it in quotes.


class ImpossibleEvidence(Error):
    """The evidence has probability zero under the model."""

    exit_status = 3


class TooLarge(Error):
    """The job needs more memory or time than it may use."""

    exit_status = 4


class InputWarning(UserWarning):
    """The input was used, but perhaps not as its author meant: a column was passed over, say, or a row rescaled."""


def warn_about_input(message: str) -> None:
    """Issue an `InputWarning` that points at the caller's own line, however deep in rayjt the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("rayjt", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


def suggest(name: object, known: Iterable[str]) -> str:
    """The sentence that follows "unknown NAME": the nearest known name, or else the first few."""
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Known: {', '.join(map(repr, names[:8]))}{', ...' if len(names) > 8 else '.'}"
