"""Steps that Ctrl-C, SIGTERM and a hang-up must not cut in two."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

ENDING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def ending_as_ctrl_c() -> Iterator[None]:
    """Makes SIGTERM and a hang-up act as Ctrl-C, so that workers and jobs are stopped. `nohup` is obeyed."""
    with ExitStack() as stack:
        for number in ENDING:
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that comes during the block takes effect at its end. A second Ctrl-C does not wait, in case it hangs.

    A signal mask would not do: another thread takes the signal, and Python still runs the handler in the main one.
    """
    held: set[int] = set()

    def hold(number: int, _: object) -> None:
        if number == signal.SIGINT and number in held:
            stack.close()
        held.add(number)

    def deliver() -> None:
        for number in held:
            signal.raise_signal(number)

    with ExitStack() as stack:
        stack.callback(deliver)
        if threading.current_thread() is threading.main_thread():  # No other is ever interrupted.
            for number in (signal.SIGINT, *ENDING):
                if callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, hold)
        yield
