"""Text for people, plain when piped."""

import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

WIDTH = 80


def wrapped(text: str, indent: str = "", hanging: str | None = None) -> str:
    """Paths and labels stay whole, so that they can be copied."""
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def heading(text: str) -> str:
    return f"\033[1m{text}\033[0m" if sys.stdout.isatty() else text


def columns(rows: Sequence[Sequence[object]], right: Collection[int] = (), indent: str = "") -> str:
    """The rows as aligned lines. The columns in `right` are aligned to the right."""
    texts = [[str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = (
        "  ".join(text.rjust(widths[at]) if at in right else text.ljust(widths[at]) for at, text in enumerate(row))
        for row in texts
    )
    return "\n".join(indent + line.rstrip() for line in lines)


def paragraphs(texts: Iterable[str]) -> str:
    return "\n".join(wrapped(text, hanging="  ") for text in texts)


class Printable:
    """A prompt or a notebook shows it as `print` does."""

    def __repr__(self) -> str:
        return str(self)
