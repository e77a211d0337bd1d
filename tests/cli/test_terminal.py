"""Tables and progress bars on a terminal, and the escaping of control characters."""

import os
import pty
import re
import subprocess
import sys

import polars as pl
import pytest

from helpers.inputs import FILMS, RATINGS, write_file

UNSAFE_TEXTS = [
    "\x1b[31mred\x07",
    "[bold]x[/bold]:smile:",
    "tab\there",
    "two\nlines",
    "=1+1",
    "c1\x9b31m",
]


def run_on_terminal(*arguments):
    master_fd, slave_fd = pty.openpty()
    environment = os.environ | {"COLUMNS": "120", "TERM": "xterm"}
    with subprocess.Popen(
        list(map(str, arguments)), stdout=slave_fd, stderr=slave_fd, env=environment
    ) as process:
        os.close(slave_fd)
        chunks = []
        try:
            while chunk := os.read(master_fd, 1 << 16):
                chunks.append(chunk)
        except OSError:  # Linux reports the end of a pseudo-terminal's output as EIO
            pass
    os.close(master_fd)
    assert process.returncode == 0
    return b"".join(chunks).decode()


def strip_escapes(screen):
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", screen)


@pytest.fixture
def unsafe_text_files():
    items = list(map(str, range(len(UNSAFE_TEXTS))))
    pl.DataFrame({"id": items, "title": UNSAFE_TEXTS}).write_parquet("titles.parquet")
    pl.DataFrame({"user": "u", "item": items, "tag": UNSAFE_TEXTS}).write_parquet("log.parquet")


@pytest.mark.parametrize(
    "arguments",
    [
        "count",
        "tags",
        "tags --format hadoop",
        "count --format csv",
        "similar -n 1 --keep-seen",
        "show",
    ],
)
def test_control_characters_are_escaped_in_a_pipe(arguments, unsafe_text_files, cli):
    command, *options = arguments.split()
    result = cli(command, "log.parquet --catalog titles.parquet", *options)
    assert not re.search("[\x1b\x07\x9b]", result.out)
    if "csv" not in arguments:
        assert len(result.rows) == len(UNSAFE_TEXTS) + ("hadoop" not in arguments)
        assert len({len(row) for row in result.rows}) == 1


@pytest.mark.parametrize("arguments", ["tags", "count", "show", "recommend --keep-seen --explain"])
def test_control_characters_and_markup_are_escaped_on_a_terminal(arguments, unsafe_text_files):
    command, *options = arguments.split()
    screen = run_on_terminal(
        "howdah", command, "log.parquet", "--catalog", "titles.parquet", *options
    )
    assert not re.search("\x07|\x9b|\x1b\\[31mred", screen)
    assert "[bold]x[/bold]:smile:" in strip_escapes(screen)
    assert r"\x1b[31mred\x07" in strip_escapes(screen)


def test_error_messages_escape_control_characters(cli):
    assert "\x1b" not in cli("inspect", write_file("log.csv", "1,2,3\n1,3,\x1b[2J\n"), status=1).err


def test_terminal_shows_tables_and_bar_charts():
    lists = strip_escapes(run_on_terminal("howdah", "recommend", RATINGS, "--catalog", FILMS))
    assert re.search(r"For user 1\s+rank +item +title +score", lists)
    assert "The first 20 of 300 lists" in lists
    assert "████" in run_on_terminal("howdah", "count", RATINGS, "--top", "3")


def test_long_stage_shows_progress_bar():
    script = """
import time
from howdah.cli.reporting import report_to_stderr
from howdah.core.progress import track_stage

with report_to_stderr(quiet=False), track_stage("Waiting", 4) as report_progress:
    report_progress(2)
    time.sleep(2)
"""
    assert re.search("Waiting.*50%", strip_escapes(run_on_terminal(sys.executable, "-c", script)))
