"""Interrupts. Python discards a KeyboardInterrupt that is raised in a C callback or a finalizer,
so each interrupt is also recorded, and raised again before any output is committed."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_REPEAT_INTERVAL_SECONDS = 1.0

_signal_number: int | None = None  # the last that our own handler received
_has_discarded_interrupt = False


def get_interrupt_signal() -> int:
    return _signal_number or signal.SIGINT


def raise_if_interrupted() -> None:
    is_interrupted = _signal_number or _has_discarded_interrupt
    if is_interrupted and threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt


def install_signal_handlers() -> None:
    """Raise KeyboardInterrupt on each termination signal. Call it only in a process of our own."""
    next_raise_time = 0.0

    def handle_signal(signal_number: int, _: object) -> None:
        global _signal_number
        nonlocal next_raise_time
        _signal_number = signal_number
        # Shells and `timeout` send a signal twice, and the second must not abort the cleanup.
        if time.monotonic() >= next_raise_time:
            next_raise_time = time.monotonic() + _REPEAT_INTERVAL_SECONDS
            raise KeyboardInterrupt

    for signal_number in (getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, handle_signal)


@contextmanager
def record_interrupts() -> Iterator[None]:
    """Record a KeyboardInterrupt that Python discards in the block, and raise it at the end.

    The signal handlers stay unchanged, so the library can use this in its host's process.
    """
    global _has_discarded_interrupt
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_hook, previous_state = sys.unraisablehook, _has_discarded_interrupt

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        global _has_discarded_interrupt
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            _has_discarded_interrupt = True
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        yield
        raise_if_interrupted()
    except Exception:
        raise_if_interrupted()  # an aborted callback can make its caller fail
        raise
    finally:
        sys.unraisablehook, _has_discarded_interrupt = previous_hook, previous_state
