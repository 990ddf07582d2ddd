"""Failures whose message is meant for the user: one sentence with the cause and the remedy."""

import warnings


class FairWhyError(Exception):
    """Something went wrong that the message explains."""


class InputError(FairWhyError):
    """The model, file or option that the user gave cannot be used."""


class TransientError(FairWhyError):
    """The same work may succeed later."""


class NetworkError(TransientError):
    """A server could not be reached, or failed."""


class FairWhyWarning(UserWarning):
    """A problem that does not stop the work, but that whoever reads the result should know of."""


def warn(message: str) -> None:
    warnings.warn(message, FairWhyWarning, stacklevel=2)


def first_line(error: BaseException) -> str:
    """Shorten a library's error, so that it can be quoted inside one of our messages."""
    lines = str(error).strip().splitlines()
    return (lines[0][:200] if lines else type(error).__name__).rstrip(". ")
