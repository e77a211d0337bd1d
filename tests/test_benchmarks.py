"""The benchmark suites still run. No test here checks a time."""

import importlib
import os
import sys
import time
from pathlib import Path

import pytest

from howdah import DataError
from howdah.cli.main import main

from helpers.inputs import ROOT, write_file

# For each suite that needs no database, peer or Spark, the number of data rows that it prints.
ROW_COUNTS = {
    "measures": 13,
    "extras": 12,
    "growth": 3,
    "startup": 3,
    "shapes": 4,
    "kernels": 6,
    "vectors": 2,
    "serve": 4,
}
WRK_STUB = "#!/bin/sh\nprintf '  99%%  4.27ms\\nRequests/sec:  7002.10\\n'\n"


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """Import benchmarks/run.py, which imports every suite."""
    directory = ROOT / "benchmarks"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOWDAH_BENCH_DIR", str(tmp_path_factory.mktemp("benchmarks")))
        patch.syspath_prepend(directory)
        yield importlib.import_module("run")
    for path in directory.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def timing(runner):
    return importlib.import_module("timing")


@pytest.fixture
def executed_commands(timing, monkeypatch):
    """Run each timed command in this process, which avoids start-up and recompilation."""
    commands = []

    def measure_in_process(command, environment):
        commands.append(command)
        start = time.perf_counter()
        if command[:2] == [sys.executable, "-c"]:
            exec(command[2], {})
        else:
            assert main(command[command.index(str(timing.HOWDAH)) + 1 :]) == 0
        return timing.Measurement(time.perf_counter() - start, 0, "")

    monkeypatch.setattr(timing, "_measure_process", measure_in_process)
    return commands


@pytest.mark.parametrize("suite", ROW_COUNTS)
def test_suite_prints_its_table(suite, runner, executed_commands, monkeypatch, capfd):
    write_file("bin/wrk", WRK_STUB).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=os.pathsep)
    runner.main([suite, "--inputs", "100k", "--scale", "0.001", "--runs", "1"])
    rows = [line for line in capfd.readouterr().out.splitlines() if line.startswith("| ")]
    header_count = sum(row.startswith("| ---") for row in rows)
    assert len(rows) - 2 * header_count == ROW_COUNTS[suite]
    assert executed_commands or suite == "kernels", "the patch of _measure_process had no effect"


def test_only_database_peer_and_spark_suites_are_not_run(runner):
    modules = {suite.__module__ for name, suite in runner.SUITES.items() if name not in ROW_COUNTS}
    assert modules == {"databases", "peers", "spark"}


def test_process_measurement_reports_memory_output_and_failure(timing):
    script = "import os; data = b'x' * (60 << 20); print(os.environ['LABEL'])"
    measurement = timing.measure_command([sys.executable, "-S", "-c", script], LABEL="done")
    assert measurement.output == "done\n"
    assert 60 < measurement.megabytes < 120
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        timing.measure_command([sys.executable, "-S", "-c", "1 / 0"])


def test_reading_script_reaches_its_input(runner, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["-c", "missing.csv"])
    with pytest.raises(DataError, match=r"missing\.csv"):
        exec(runner.peers._READ_SCRIPT, {})
