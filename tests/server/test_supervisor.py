"""The supervisor and its workers, as real processes that are stopped and killed."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

import howdah

from helpers.inputs import RATINGS, write_file
from helpers.services import HOST, run_process, wait_until
from helpers.serving import run_server, run_server_command

pytestmark = pytest.mark.xdist_group("supervisor")
SCRIPT = """
import howdah
from howdah.server import supervisor

if __name__ == "__main__":
    supervisor.HEARTBEAT_TIMEOUT_SECONDS = 3
    howdah.serve("model", port=0, workers=1)
"""


def find_workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def fetch_list(server):
    """A new connection waits in the listener's backlog until a worker accepts it."""
    return httpx.get(f"{server.url}/recommend?user=1", timeout=100, trust_env=False).json()


def test_replaced_workers_serve_the_last_good_model_and_sigterm_is_handled(tmp_path):
    howdah.fit(RATINGS, model="popular").save("model")
    with run_server_command(tmp_path, [sys.executable, write_file("script.py", SCRIPT)]) as server:
        howdah.fit(RATINGS).save("model", overwrite=True)
        wait_until(lambda: server.client.get("/about").json()["model"] == "blend", "the reload")
        expected = fetch_list(server)
        write_file("model", Path("model").read_bytes()[:-100])
        wait_until(lambda: "Keeping the old model" in server.log.read_text(), "the warning")

        (worker,) = find_workers(server)
        worker.suspend()
        worker.kill()
        assert fetch_list(server) == expected
        assert f"Worker {worker.pid} was killed by signal 9" in server.log.read_text()

        (worker,) = find_workers(server)
        worker.suspend()
        assert fetch_list(server) == expected
        assert f"Worker {worker.pid} has not responded for 3 s" in server.log.read_text()

        (worker,) = find_workers(server)
        worker.suspend()
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert has_exited(worker)


def test_killed_supervisor_leaves_no_process_port_or_file(tmp_path):
    (temporary_directory := tmp_path / "temporary").mkdir()
    with run_server(tmp_path, RATINGS, "--workers", 2, TMPDIR=str(temporary_directory)) as server:
        assert len(find_workers(server)) == 2
        children = psutil.Process(server.process.pid).children()
        assert not list(temporary_directory.iterdir())
        server.process.kill()
        server.process.wait()
        wait_until(lambda: all(map(has_exited, children)), "the workers' exit", 30)
    socket.create_server((HOST, server.port)).close()
    assert not list(temporary_directory.iterdir())


def test_worker_that_cannot_start_is_an_error(tmp_path):
    howdah.fit(RATINGS, model="popular").save("model")
    script = write_file("script.py", f"if __name__ != '__main__': raise SystemExit(3){SCRIPT}")
    with run_process([sys.executable, script], tmp_path / "log") as process:
        assert process.wait(100) == 1
    assert "A worker could not start: it exited with status 3." in Path("log").read_text()


def test_serve_refuses_other_threads_than_the_main_one():
    with ThreadPoolExecutor() as pool, pytest.raises(howdah.UsageError, match="main thread"):
        pool.submit(howdah.serve, RATINGS, port=0).result()
