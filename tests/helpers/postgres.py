"""A real PostgreSQL server on loopback, for the tests and the benchmarks."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from helpers.services import HOST, find_free_ports

USER, PASSWORD = "howdah", "test-password-that-must-not-leak"
_UNPRIVILEGED_USER = "nobody"  # the server refuses to run as root


@dataclass(frozen=True)
class PostgresServer:
    bin_directory: Path
    directory: Path
    port: int

    def format_url(self, database="postgres", password=PASSWORD, user=USER):
        userinfo = f"{user}:{password}" if password else user
        return f"postgresql://{userinfo}@{HOST}:{self.port}/{database}"

    def run_sql(self, sql, database="postgres"):
        """Run statements through psql, and return the rows as lists of text."""
        command = [self.bin_directory / "psql", "-XqAt", "-F\t", "-vON_ERROR_STOP=1"]
        output = _run_command([*command, self.format_url(database)], input=sql)
        return [line.split("\t") for line in output.splitlines()]

    def create_database(self):
        name = f"test_{secrets.token_hex(4)}"
        self.run_sql(f"CREATE DATABASE {name}")
        return name

    def start(self):
        settings = f"-h {HOST} -p {self.port} -k ''"
        self.run_tool("pg_ctl", "start", "--wait", "--log=server.log", "-o", settings)

    def stop(self):
        self.run_tool("pg_ctl", "stop", "--wait", "--mode=immediate")

    def run_tool(self, name, *arguments):
        command = [self.bin_directory / name, "-D", "data", *arguments]
        _run_command(command, cwd=self.directory, user=None if os.geteuid() else _UNPRIVILEGED_USER)


def _run_command(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert not result.returncode, result.stderr
    return result.stdout


def get_missing_reason():
    if find_spec("adbc_driver_postgresql") and shutil.which("initdb"):
        return None
    return "needs the postgres extra and PostgreSQL's initdb on the PATH"


@contextmanager
def run_postgres():
    with tempfile.TemporaryDirectory(prefix="howdah-postgres-") as name:
        directory = Path(name)
        if not os.geteuid():
            shutil.chown(directory, _UNPRIVILEGED_USER)
        (directory / "password").write_text(PASSWORD)
        bin_directory = Path(shutil.which("initdb")).resolve().parent
        server = PostgresServer(bin_directory, directory, *find_free_ports(1))
        options = f"-U {USER} --auth=scram-sha-256 --pwfile=password -E UTF8 --no-locale --no-sync"
        server.run_tool("initdb", *options.split())
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    if reason := get_missing_reason():
        pytest.skip(reason)
    with run_postgres() as server:
        yield server
