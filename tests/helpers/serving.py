"""The real server, as a process."""

import re
import signal
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from helpers import services


def run_server(directory, *arguments, **environment):
    command = ["howdah", "serve", *arguments, "--port", 0]
    return run_server_command(directory, command, **environment)


@contextmanager
def run_server_command(directory, command, **environment):
    """Yield once a worker answers. Unless the block ends the server, SIGINT must."""
    log = directory / "server.log"
    with services.run_process(command, log, **environment) as process:

        def find_address():
            assert process.poll() is None, log.read_text()
            return re.search(r"Serving at .*:(\d+)/", log.read_text())

        port = int(services.wait_until(find_address, "the server")[1])
        url = f"http://{services.HOST}:{port}"
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            client.get("/health").raise_for_status()
            yield SimpleNamespace(url=url, port=port, client=client, log=log, process=process)
        if process.returncode is None:
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
    assert "Traceback" not in log.read_text()
