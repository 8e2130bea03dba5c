"""Results go to standard output, and notes to standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sweeper.inputs.wording import as_options
from sweeper.reporting.text.layout import wrapped


def show(text: object) -> None:
    print(as_options(str(text)).removesuffix("\n"), flush=True)


def note(text: str) -> None:
    print(wrapped(as_options(text), hanging="  "), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def notes_shown() -> Iterator[None]:
    """Our log appears as notes. Dask's is dropped, since we report each of its faults in one line."""
    with ExitStack() as stack:
        # Dask adds no handler of its own if the root has one.
        for name, handler in (("", logging.NullHandler()), ("sweeper", _Notes()), ("simcore", _Notes())):
            (logger := logging.getLogger(name)).addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            if name:
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.INFO)
        yield
