"""Log messages and progress bars, on stderr."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress import Progress

from howdah.core.flags import format_flags
from howdah.core.progress import ProgressCallback, StderrHandler, logger, use_progress_listener

_PROGRESS_DELAY_SECONDS = 0.4


@contextmanager
def report_to_stderr(quiet: bool) -> Iterator[None]:
    handler = StderrHandler(format_flags)
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with use_progress_listener(_show_progress if sys.stderr.isatty() and not quiet else None):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def _show_progress(label: str, total: float | None) -> Iterator[ProgressCallback]:
    """A short stage gets no bar, and so does not wait for rich to be imported."""
    completed, stack = 0.0, ExitStack()

    def start_bar() -> None:
        console = Console(stderr=True)
        progress = Progress(console=console)
        task = progress.add_task(label, total=total)

        def render_bar() -> Progress:
            progress.update(task, completed=completed)
            return progress

        live = Live(
            console=console, get_renderable=render_bar, transient=True, redirect_stdout=False
        )
        stack.enter_context(live)

    def add_progress(amount: float) -> None:
        nonlocal completed
        completed += amount

    timer = threading.Timer(_PROGRESS_DELAY_SECONDS, start_bar)
    timer.daemon = True
    timer.start()
    try:
        yield add_progress
    finally:
        timer.cancel()
        timer.join()
        stack.close()
