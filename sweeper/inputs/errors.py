"""Errors of the orchestrator, and the wording that its messages share."""

from collections.abc import Iterator
from contextlib import contextmanager

from simcore.errors import InputError


class SweepError(RuntimeError):
    """The input is fine, but the cluster, the cache or the disk is not. The message gives the cause and the fix."""


@contextmanager
def blamed(where: str) -> Iterator[None]:
    """Puts the file or the key in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(where):
            raise
        raise InputError(f"{where}: {error}") from None


@contextmanager
def encodable_names() -> Iterator[None]:
    """Makes bad input of a name that is no valid text, or that the locale cannot turn into a path."""
    try:
        yield
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 30) : error.end + 30]
        raise InputError(f"{text!a} is no {error.encoding} text; rename it, or use a UTF-8 locale") from None


def untrusted(danger: str, alternative: str = "") -> InputError:
    """The error for something in a result that needs the user's consent."""
    consent = "if you trust its author, add `trust_code=True`"
    return InputError(f"{danger}; {alternative}, or {consent}" if alternative else f"{danger}; {consent}")


def check_version(what: object, found: object, known: int) -> None:
    """Refuses a stored format that is newer than this release."""
    if not isinstance(found, int) or found > known:
        raise InputError(
            f"{what} has format version {found}, but this collsweep reads up to version {known}; upgrade collsweep"
        )
