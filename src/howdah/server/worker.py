"""A worker process: it serves the models that its supervisor sends, and exits when that does."""

import gc
import io
import multiprocessing
import os
import signal
import socket
import threading
import time
from ctypes import c_uint64
from typing import NamedTuple

import uvicorn

from howdah.core.progress import StderrHandler, logger
from howdah.server.app import create_app
from howdah.server.handler import QueryHandler
from howdah.server.reloader import describe_reload_failure
from howdah.server.routes import ServerState
from howdah.server.snapshot import receive_model

_GRACEFUL_SHUTDOWN_SECONDS = 5
SHUTDOWN_TIMEOUT_SECONDS = _GRACEFUL_SHUTDOWN_SECONDS + 1


class WorkerSetup(NamedTuple):
    listener: socket.socket
    hosts: list[str] | None
    token: str | None


def run_worker(setup: WorkerSetup, channel: socket.socket, heartbeat_count: c_uint64) -> None:
    """Models arrive on `channel`. The event loop increments `heartbeat_count` once a second."""
    threading.Thread(target=_exit_after_supervisor, daemon=True).start()
    logger.addHandler(StderrHandler())
    stream = channel.makefile("rb")
    try:
        state = ServerState(QueryHandler(receive_model(stream)))
    except EOFError:
        return
    threading.Thread(target=_receive_updates, args=(stream, state), daemon=True).start()
    gc.set_threshold(50_000)

    async def send_heartbeat() -> None:
        heartbeat_count.value += 1

    config = uvicorn.Config(
        create_app(state, setup.hosts, setup.token),
        access_log=False,  # it would hold users' histories
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="off",
        workers=1,
        timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_SECONDS,
        callback_notify=send_heartbeat,
        timeout_notify=0,
    )
    uvicorn.Server(config).run([setup.listener])


def _receive_updates(stream: io.BufferedReader, state: ServerState) -> None:
    while True:
        try:
            state.handler = QueryHandler(receive_model(stream))
        except EOFError, ConnectionError:
            return
        except Exception as error:
            logger.warning(describe_reload_failure(error))
        else:
            state.load_count += 1


def _exit_after_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)  # uvicorn finishes the requests in progress
    time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(1)
