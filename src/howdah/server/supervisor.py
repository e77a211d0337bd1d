"""Keeping the worker processes running, each with the last good model.

uvicorn's supervisor blocks on an unresponsive worker, and stops when a restarted one fails.
"""

import multiprocessing
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_uint64

import psutil

from howdah.core.errors import HowdahError
from howdah.core.progress import logger
from howdah.server.reloader import ModelReloader
from howdah.server.snapshot import ModelSnapshot
from howdah.server.worker import SHUTDOWN_TIMEOUT_SECONDS, WorkerSetup, run_worker

HEARTBEAT_TIMEOUT_SECONDS = 60.0
_STARTUP_TIMEOUT_SECONDS = 600.0  # it covers loading the model and compiling the kernels
_MIN_RESTART_INTERVAL_SECONDS = 2.0
_TICK_SECONDS = 0.1
_CONTEXT = multiprocessing.get_context("spawn")  # Polars' threads do not survive a fork


class _Worker:
    """The supervisor's handle of one process. No method waits for it, apart from `close`."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._channel, worker_channel = socket.socketpair()
        self._heartbeat_count = _CONTEXT.RawValue(c_uint64)
        self._seen_heartbeat_count, self._silent_seconds = 0, 0.0
        self._sender = ThreadPoolExecutor(1)
        self._snapshot: ModelSnapshot | None = None
        self.start_time = time.monotonic()
        self.process = _CONTEXT.Process(
            target=run_worker, args=(setup, worker_channel, self._heartbeat_count)
        )
        with worker_channel, _block_interrupts():
            self.process.start()

    @property
    def has_served(self) -> bool:
        return self._heartbeat_count.value > 0

    def update_model(self, snapshot: ModelSnapshot) -> None:
        if snapshot is not self._snapshot:
            self._snapshot = snapshot
            self._sender.submit(snapshot.send_model, self._channel)  # fails if the worker has died

    def check_heartbeat(self) -> None:
        """Ticks are counted, not clock time, so that suspending the whole server kills nothing."""
        count = self._heartbeat_count.value
        is_silent, self._seen_heartbeat_count = count == self._seen_heartbeat_count, count
        self._silent_seconds = self._silent_seconds + _TICK_SECONDS if is_silent else 0.0
        timeout = HEARTBEAT_TIMEOUT_SECONDS if count else _STARTUP_TIMEOUT_SECONDS
        if self._silent_seconds > timeout:
            logger.warning(f"Worker {self.process.pid} has not responded for {timeout:g} s.")
            self._silent_seconds = 0.0
            self.process.kill()

    def describe_exit(self) -> str:
        status = self.process.exitcode or 0
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def request_exit(self) -> None:
        if self.process.is_alive():
            self.process.terminate()
            with suppress(psutil.Error):
                psutil.Process(self.process.pid).resume()  # a stopped process handles no SIGTERM

    def close(self, deadline: float = 0.0) -> None:
        """Kill the process unless it exits by `deadline`, a value of `time.monotonic`."""
        self.process.join(max(deadline - time.monotonic(), 0))
        self.process.kill()
        self.process.join()
        self._sender.shutdown(wait=False, cancel_futures=True)
        self._channel.close()


class Supervisor:
    def __init__(self, setup: WorkerSetup, reloader: ModelReloader, worker_count: int) -> None:
        self._setup, self._reloader, self._worker_count = setup, reloader, worker_count
        self._workers: list[_Worker] = []
        self._is_stopping = self._has_served = False

    def run_until_signal(self, announcement: str) -> None:
        """Serve until SIGINT or SIGTERM. `announcement` is logged once those are handled."""
        stop_event = threading.Event()
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, self._handle_signal))
            stack.callback(self._stop_workers)
            stack.callback(stop_event.set)
            logger.warning(announcement)
            watch_inputs = self._reloader.watch_inputs
            threading.Thread(target=watch_inputs, args=[stop_event], daemon=True).start()
            while not self._is_stopping:
                self._check_workers()
                time.sleep(_TICK_SECONDS)

    def _handle_signal(self, number: int, frame: object) -> None:
        self._is_stopping = True

    def _check_workers(self) -> None:
        self._has_served |= any(worker.has_served for worker in self._workers)
        for worker in list(self._workers):
            if worker.process.is_alive():
                worker.update_model(self._reloader.snapshot)
                worker.check_heartbeat()
            elif not self._has_served:
                raise HowdahError(f"A worker could not start: it {worker.describe_exit()}.")
            elif time.monotonic() > worker.start_time + _MIN_RESTART_INTERVAL_SECONDS:
                logger.warning(
                    f"Worker {worker.process.pid} {worker.describe_exit()}. Restarting it."
                )
                self._workers.remove(worker)
                worker.close()
        self._start_workers()

    def _start_workers(self) -> None:
        try:
            while len(self._workers) < self._worker_count and not self._is_stopping:
                self._workers.append(_Worker(self._setup))
        except OSError as error:  # out of memory or of process ids; the other workers carry on
            if not self._has_served:
                raise
            logger.warning(f"Cannot start a worker: {error}.")
            time.sleep(_MIN_RESTART_INTERVAL_SECONDS)

    def _stop_workers(self) -> None:
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for worker in self._workers:
            worker.request_exit()
        for worker in self._workers:
            worker.close(deadline)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C reaches only the supervisor, which stops its workers."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
