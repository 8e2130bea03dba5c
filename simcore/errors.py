"""The errors that the core raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the value and the fix."""


class NotApplicable(Exception):
    """The algorithm cannot run this call. The message gives the restriction."""


class TooLarge(InputError):
    """A simulation would pass a limit on its size. The message gives the limit."""


def suggestion(word: object, choices: Iterable[str], otherwise: str | None = None) -> str:
    """The fix for a misspelt word: the closest choices, or else all of them or the advice `otherwise`."""
    spelt, typed = {choice.lower(): choice for choice in choices}, str(word)[:80].lower()
    # A missing or surplus prefix is the likeliest slip: `ring` for `openmpi.ring`, `protocol.cores` for `cores`.
    close = [name for name in spelt if f".{name}".endswith(f".{typed}") or typed.endswith(f".{name}")]
    if close := close or get_close_matches(typed, spelt, n=1):
        return f"did you mean {' or '.join(repr(spelt[name]) for name in close)}?"
    return otherwise or f"choose from {', '.join(spelt.values())}"


def unknown(kind: str, word: object, choices: Iterable[str]) -> InputError:
    return InputError(f"unknown {kind} {word!r:.80}; {suggestion(word, choices)}")
