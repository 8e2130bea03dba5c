"""Results go to standard output, and notes to standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
def notes_shown(*loggers: logging.Logger) -> Iterator[None]:
    handler = _Notes()
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.removeHandler(handler)
            logger.setLevel(level)
