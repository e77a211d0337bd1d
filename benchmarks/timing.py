"""Building commands, timing whole processes, and printing tables."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from inputs import DATA_DIRECTORY

HOWDAH = Path(sys.executable).with_name("howdah")
KNN_FLAGS = ["--model", "knn", "--binary", "--no-fill"]
# A child inherits its parent's peak memory, so a small intermediate process takes the measurement.
_MEASURE_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, status)
"""
_REMOVED_VARIABLE_PREFIXES = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")  # these bias a comparison


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    output: str  # stdout and stderr

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def _measure_process(command, environment):
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(_REMOVED_VARIABLE_PREFIXES)
    }
    with tempfile.TemporaryFile("w+") as log:
        wrapper = [sys.executable, "-S", "-c", _MEASURE_SCRIPT, *command]
        report = subprocess.check_output(wrapper, stderr=log, env=inherited | environment)
        log.seek(0)
        output = log.read()
    seconds, megabytes, status = report.split()
    if int(status):
        sys.exit(f"{' '.join(command)} failed:\n{output[-2000:]}")
    return Measurement(float(seconds), float(megabytes), output)


def measure_command(command, **environment):
    if "-o" in command:  # deleting the previous output directory must not be timed
        shutil.rmtree(command[command.index("-o") + 1], ignore_errors=True)
    return _measure_process(list(map(str, command)), environment)


def measure_commands(commands, run_count, **environment):
    """Interleave `run_count` runs of each command, and return each one's median run, by its key.

    A run that compiled kernels is repeated.
    """

    def measure_compiled(command):
        measurement = measure_command(command, **environment)
        has_compiled = "Compiling" in measurement.output
        return measure_command(command, **environment) if has_compiled else measurement

    rounds = [
        {key: measure_compiled(command) for key, command in commands.items()}
        for _ in range(run_count)
    ]
    return {key: statistics.median_low(runs[key] for runs in rounds) for key in commands}


def measure_median(command, run_count, **environment):
    return measure_commands({None: command}, run_count, **environment)[None]


def build_command(name, source, *flags, output="out.tsv"):
    return [HOWDAH, name, source, "--overwrite", "-o", DATA_DIRECTORY / output, *flags]


def build_library_command(name, source, **options):
    """Return a script that calls `howdah.<name>`, which returns a table and writes no file."""
    return [sys.executable, "-c", f"import howdah; howdah.{name}({str(source)!r}, **{options!r})"]


def print_header(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
