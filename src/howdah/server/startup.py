"""Starting the server: the checks of its address and token, and its listening socket."""

import ipaddress
import os
import socket
import threading

from howdah.core.errors import HowdahError, UsageError
from howdah.core.ids import to_collection
from howdah.core.messages import OptionRef
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import ServerOptions
from howdah.data.protocols import Engine
from howdah.jobs.fit import ModelSource
from howdah.server.reloader import ModelReloader
from howdah.server.supervisor import Supervisor
from howdah.server.worker import WorkerSetup

TOKEN_VARIABLE = "HOWDAH_TOKEN"
_MIN_TOKEN_LENGTH = 16
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def start_server(engine: Engine, source: ModelSource, options: ParsedOptions) -> None:
    if threading.current_thread() is not threading.main_thread():
        raise UsageError("Call serve on the main thread, which receives SIGINT and SIGTERM.")
    server = options[ServerOptions]
    url_host = f"[{server.host}]" if ":" in server.host else server.host
    extra_hosts, is_loopback = list(to_collection(server.allow_host)), _is_loopback(server.host)
    hosts = [*_LOOPBACK_NAMES, url_host, *extra_hosts] if is_loopback or extra_hosts else None
    _check_token(server.host, is_loopback)
    with _open_listener(server.host, server.port) as listener:
        setup = WorkerSetup(listener, hosts, os.environ.get(TOKEN_VARIABLE))
        supervisor = Supervisor(setup, ModelReloader(engine, source, options), server.workers)
        address = f"http://{url_host}:{listener.getsockname()[1]}/"
        supervisor.run_until_signal(f"Serving at {address} Press Ctrl-C to stop.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_token(host: str, is_loopback: bool) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "")
    if not token and not is_loopback:
        raise UsageError(
            f"The model holds users' histories, so listening on {host} needs a secret in "
            f"{TOKEN_VARIABLE}, which clients send as a bearer token."
        )
    if token and (len(token) < _MIN_TOKEN_LENGTH or not token.isascii() or " " in token):
        raise UsageError(
            f"{TOKEN_VARIABLE} needs {_MIN_TOKEN_LENGTH} or more ASCII characters, and no space."
        )


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise HowdahError(
            t"Cannot listen on {host} port {port}: {cause}. Try another {OptionRef('port')}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
