"""The `collsweep` command."""

import atexit
import codecs
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from sweeper.execution.interrupts import ending_as_ctrl_c


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _allow_any_name()
    atexit.register(gc.freeze)  # Python would spend a third of a second collecting the libraries' objects.
    try:
        with ending_as_ctrl_c():
            from sweeper.cli.commands import dispatch  # Ctrl-C during its 0.2 s of imports must end us quietly too.

            return dispatch(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt as interrupt:
        print("collsweep: interrupted", *interrupt.args, sep="; ", file=sys.stderr)
        return 128 + signal.SIGINT


def _allow_any_name() -> None:
    """Under an ASCII locale Python can open no accented file, and only a new start changes that."""
    if codecs.lookup(sys.getfilesystemencoding()).name == "ascii" and not sys.flags.utf8_mode:
        os.environ["PYTHONUTF8"] = "1"  # For workers.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
