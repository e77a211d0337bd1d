"""Reporting: messages go to a logger, and the progress of stages to an optional listener."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

from howdah.core.interrupts import raise_if_interrupted
from howdah.core.messages import Message, OptionFormatter, format_keywords

type ProgressCallback = Callable[[float], object]
type ProgressListener = Callable[[str, float | None], AbstractContextManager[ProgressCallback]]

logger = logging.getLogger("howdah")
_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def print_to_stderr(text: str) -> None:
    """Messages quote users' text, whose control characters must not reach the terminal."""
    escaped = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    if sys.stderr is not None:  # print would fall back to stdout
        with suppress(OSError, ValueError):  # a closed stderr must not end the job
            print(escaped, file=sys.stderr)


class StderrHandler(logging.Handler):
    """Prints log records. One that names options holds a Message."""

    def __init__(self, format_options: OptionFormatter = format_keywords) -> None:
        super().__init__()
        self._format_options = format_options

    def emit(self, record: logging.LogRecord) -> None:
        message = record.msg if isinstance(record.msg, Message) else Message(record.getMessage())
        print_to_stderr(message.format(self._format_options))


@contextmanager
def track_stage(label: str | None, total: float | None = None) -> Iterator[ProgressCallback]:
    """Open a long stage. Call the context value with each completed amount, out of `total`.

    Work that belongs to another stage has no `label`.
    """
    listener = _listener.get()
    stage = listener(label, total) if listener and label else nullcontext(lambda amount: None)
    with stage as notify_listener:

        def report_progress(amount: float) -> None:
            raise_if_interrupted()
            notify_listener(amount)

        yield report_progress


@contextmanager
def use_progress_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Report the stages that this block opens to `listener`."""
    with _listener.set(listener):
        yield
