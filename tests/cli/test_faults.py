"""After any fault the old output is intact, no partial output is visible, and a rerun works."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import howdah
from howdah.core import memory

from helpers.inputs import RATINGS, write_file

# Runs the command with one stage that prints "started" and then has hours of work left.
LONG_STAGE_SCRIPT = """
import itertools, sys, time
import numpy as np
from howdah.cli.main import run_process
from howdah.compute import neighbor_search
from howdah.core import parallel
from howdah.io import text_blocks
from howdah.io.sinks import frame_sinks

def repeat_forever(values):
    value = next(iter(values))
    yield value
    print("started", flush=True)
    yield from itertools.repeat(value)

def read_blocks(self, read_blocks=text_blocks.TextBlockReader.read_blocks):
    return repeat_forever(read_blocks(self))

def run_ranges(label, costs, function, create_scratch):
    def run_range(start, stop, scratch):
        if start == 0:
            print("started", flush=True)
        time.sleep(0.05 * (stop - start))
    parallel.run_ranges(label, np.full(10**6, parallel.RANGE_COST), run_range, create_scratch)

def write_frames(frames, *arguments, write_frames=frame_sinks.write_frames):
    return write_frames(repeat_forever(frames), *arguments)

def swallow_interrupt(*arguments, write_frames=frame_sinks.write_frames):
    try:
        print("started", flush=True)
        time.sleep(3600)
    except KeyboardInterrupt:
        return write_frames(*arguments)

match sys.argv.pop(1):
    case "reading":
        text_blocks.TextBlockReader.read_blocks = read_blocks
    case "fitting":
        neighbor_search.run_ranges = run_ranges
    case "writing":
        frame_sinks.write_frames = write_frames
    case "swallowing":
        frame_sinks.write_frames = swallow_interrupt
run_process()
"""
JOBS = {
    "file": "recommend log.csv --format tsv -o out",
    "directory": "recommenditembased -i log.csv -o out",
}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_shell(command):
    return subprocess.run(["bash", "-c", command], check=False, **PIPES)


def run_unprivileged(command, **environment):
    """Root loses its capability to ignore file permissions."""
    setpriv = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    command = [*setpriv * (os.geteuid() == 0), *map(str, command)]
    return subprocess.run(command, env=os.environ | environment, check=False, **PIPES)


@pytest.fixture
def log():
    return write_file("log.csv", RATINGS.read_bytes())


@pytest.mark.parametrize(
    ("stage", "job", "signal_name"),
    [
        ("reading", "file", "SIGINT"),
        ("fitting", "file", "SIGINT"),
        ("swallowing", "file", "SIGINT"),
        ("writing", "file", "SIGTERM"),
        ("writing", "directory", "SIGHUP"),
        ("writing", "directory", "SIGKILL"),
    ],
)
def test_signal_ends_a_long_stage_and_keeps_the_old_output(stage, job, signal_name, log, cli):
    cli(JOBS[job], "-n 1")
    old_files, signal_number = read_all_files(), signal.Signals[signal_name]
    command = [sys.executable, "-c", LONG_STAGE_SCRIPT, stage, *JOBS[job].split(), "--overwrite"]
    with subprocess.Popen(command, **PIPES) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal_number)
            stderr = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    if signal_number == signal.SIGKILL:
        visible_files = {p: data for p, data in read_all_files().items() if str(p)[0] != "."}
        assert visible_files == old_files
    else:
        assert (process.returncode, stderr.split()[-1]) == (128 + signal_number, "Interrupted.")
        assert (read_all_files(), sorted(os.listdir())) == (old_files, ["log.csv", "out"])  # noqa: PTH208
    cli(JOBS[job], "--overwrite")
    assert any(len(path.read_bytes()) > len(data) for path, data in old_files.items())


@pytest.mark.parametrize(
    "job", [*JOBS.values(), "fit log.csv -o out", "recommend log.csv --format parquet -o out"]
)
def test_write_error_keeps_the_old_output(job, log, cli):
    cli(job)
    old_files = read_all_files()
    process = run_shell(f"ulimit -f 2; exec howdah {job} --overwrite")
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1] == "Error: Cannot write out: File too large."
    assert read_all_files() == old_files
    cli(job, "--overwrite")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("redirection", "cause"),
    [(">/dev/full", "No space left on device"), (">&-", "Standard output is closed")],
)
def test_unwritable_stdout_is_an_error(redirection, cause, log):
    process = run_shell(f"howdah count log.csv -q {redirection}")
    assert (process.returncode, process.stderr.partition(".")[0]) == (1, f"Error: {cause}")


def test_broken_stdout_pipe_is_not_an_error(log):
    process = run_shell("set -o pipefail; howdah recommend log.csv -n 100 -q | head -1")
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout == "user\titem\tscore\trank\n"


@pytest.mark.parametrize("redirection", ["2>&- >&- <&-", "2>/dev/full"])
def test_unwritable_stderr_does_not_end_the_job(redirection, log, cli):
    assert run_shell(f"howdah count log.csv -o out.tsv {redirection}").returncode == 0
    assert Path("out.tsv").read_text() == cli("count log.csv").out


def test_unwritable_directory_is_rejected_before_reading():
    Path("locked").mkdir(0o555)
    process = run_unprivileged(["howdah", "recommend", RATINGS, "-o", "locked/out.tsv"])
    assert process.returncode == 1
    assert "not a writable directory" in process.stderr
    assert "Read" not in process.stderr


def test_read_only_install_runs_without_a_writable_home(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(howdah.__file__).parent, "site/howdah", ignore=ignore)
    for path in (Path("site"), *Path("site").rglob("*")):
        path.chmod(0o555)
    environment = dict.fromkeys(("PYTHONPATH", "HOME", "XDG_CACHE_HOME"), str(tmp_path / "site"))
    command = ["howdah", "recommend", RATINGS, "--model", "popular", "--user", "1"]
    process = run_unprivileged(command, **environment, NUMBA_CACHE_DIR="")
    assert (process.returncode, len(process.stdout.splitlines())) == (0, 11), process.stderr
    assert "Compiling" in process.stderr
    assert not list(Path("site").rglob("__pycache__"))


def test_concurrent_first_runs_and_a_corrupt_cache_give_the_same_result(tmp_path):
    def start_process():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = ["howdah", "recommend", RATINGS, "--model", "popular"]
        return subprocess.Popen(command, env=environment, **PIPES)

    first, second = (process.communicate() for process in [start_process(), start_process()])
    third = start_process().communicate()
    assert first[0] == second[0] == third[0] != ""
    assert "Compiling" in first[1] + second[1]
    assert "Compiling" not in third[1]
    cache_files = list(Path("cache").rglob("scatter*.nb?"))
    assert cache_files
    for file in cache_files:
        file.write_bytes(file.read_bytes()[:50])
    assert start_process().communicate()[0] == first[0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("recommend data/log.csv -o old.tsv", "exists already"),
        ("recommend data/log.csv -o data/log.csv --overwrite", "is an input"),
        ("recommend data/*.csv -o link.csv --overwrite", "is an input"),
        ("recommend data/log.csv --catalog old.tsv -o old.tsv --overwrite", "is an input"),
        ("recommend data/log.csv --exclude old.tsv -o old.tsv --overwrite", "is an input"),
        ("evaluate data/log.csv --report data/log.csv --overwrite", "is an input"),
        ("recommend data -o data/new.tsv", "is inside an input"),
        ("recommenditembased -i result/part-00000 -o result --overwrite", "contains an input"),
        ("encode data/log.csv -o . --overwrite", "contains an input"),
        ("recommenditembased -i old.tsv -o data --overwrite", "not a result"),
        ("encode old.tsv -o shop --overwrite", "not a result"),
        ("recommend old.tsv -o data --overwrite", "is a directory"),
        ("recommenditembased -i data -o old.tsv --overwrite", "is a file"),
    ],
)
def test_output_that_would_destroy_data_is_rejected_before_reading(command, cause, cli):
    for name in ("data/log.csv", "old.tsv", "result/part-00000", "shop/users.csv"):
        write_file(name, "1,2\n")
    Path("link.csv").symlink_to("data/log.csv")
    old_files = read_all_files()
    stderr = cli(command, status=1).err
    assert cause in stderr
    assert "Read" not in stderr
    assert read_all_files() == old_files


def test_model_that_exceeds_memory_is_rejected_before_fitting():
    items = np.arange(400_000)
    pl.DataFrame({"user": items // 2, "item": items}).write_csv("wide.csv")
    process = run_shell(
        "ulimit -d 4000000 -t 30; exec howdah recommend wide.csv --neighbors 5000 --threads 2"
    )
    assert process.returncode == 1
    assert all(hint in process.stderr for hint in ("GB of memory", "--neighbors", "--engine spark"))


def test_log_that_exceeds_memory_is_rejected_before_reading(monkeypatch, cli):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 1000)
    monkeypatch.setattr(memory, "UNCHECKED_BYTES", 0)
    stderr = cli("recommend", RATINGS, status=1).err
    assert "--engine spark" in stderr
    assert "Read " not in stderr
