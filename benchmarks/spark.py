"""The Spark engine, on a local standalone cluster of two one-core workers."""

import json
import sys
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import psutil
from inputs import DATA_DIRECTORY, ensure_log
from peers import prepare_script
from timing import (
    KNN_FLAGS,
    build_command,
    measure_commands,
    measure_median,
    print_header,
    print_row,
)

from helpers import services

_ROLES = ("driver JVM", "driver Python", "executor with Python", "Python worker")
_DEFAULT_JOBS = ("100k:knn", "100k", "movies:knn", "movies", "songs", "songs-full")
_OUTPUT_NAME = "spark-output"


@contextmanager
def _run_cluster():
    with tempfile.TemporaryDirectory(dir=DATA_DIRECTORY) as directory:
        (event_directory := Path(directory, "events")).mkdir()
        settings = {
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": event_directory,
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
        }
        with services.run_spark(
            Path(directory), executor_memory="1200m", driver_memory="512m", **settings
        ) as cluster:
            yield cluster, event_directory


def _sample_memory(cluster):
    """Yield (role, resident MB) for each process of the driver and the executors."""
    for worker in cluster.workers:
        children = psutil.Process(worker.pid).children(recursive=True)
        sizes = {child: child.memory_info().rss >> 20 for child in children}
        yield "executor with Python", sum(sizes.values())
        yield from (("Python worker", sizes[child]) for child in sizes if "python" in child.name())
    for child in psutil.Process().children(recursive=True):
        if "SparkSubmit" in " ".join(child.cmdline()):
            yield "driver JVM", child.memory_info().rss >> 20
        elif child.name() == "howdah":
            yield "driver Python", child.memory_info().rss >> 20


@contextmanager
def _track_peak_memory(cluster):
    """Yield the peak resident MB of each role, sampled five times a second."""
    peaks, stop_event = Counter(), threading.Event()

    def update_peaks():
        while not stop_event.wait(0.2):
            with suppress(psutil.Error):
                for role, megabytes in _sample_memory(cluster):
                    peaks[role] = max(peaks[role], megabytes)

    thread = threading.Thread(target=update_peaks)
    thread.start()
    try:
        yield peaks
    finally:
        stop_event.set()
        thread.join()


def _read_shuffled_megabytes(event_directory):
    latest_log = max(event_directory.glob("app*"), key=lambda path: path.stat().st_mtime)
    lines = latest_log.read_text().splitlines()
    events = (json.loads(line) for line in lines if '"SparkListenerTaskEnd"' in line)
    metrics = (event["Task Metrics"] for event in events if "Task Metrics" in event)
    return sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in metrics) >> 20


def _sum_scores(output_name):
    path = DATA_DIRECTORY / output_name
    frame = pl.scan_csv(sorted(path.glob("part-*")) or [path], separator="\t", quote_char=None)
    return frame.select(pl.col("score").cast(pl.Float64).sum()).collect().item()


def _build_spark_command(cluster, source, flags):
    engine_flags = ["--engine", "spark", "--master", cluster.url]
    return build_command("recommend", source, *flags, *engine_flags, output=_OUTPUT_NAME)


def compare_engines(options):
    """Time, shuffle size and memory on Spark, compared with the local engine."""
    print_header("On Spark", "job", "local", "Spark", "shuffled", *_ROLES)
    with _run_cluster() as (cluster, event_directory):
        for job in options.inputs or _DEFAULT_JOBS:
            name, _, model = job.partition(":")
            source, flags = ensure_log(name, options), KNN_FLAGS if model else []
            local = measure_median(build_command("recommend", source, *flags), 1)
            command = _build_spark_command(cluster, source, flags)
            with _track_peak_memory(cluster) as peaks:
                distributed = measure_median(command, 1, **cluster.environment)
            if abs(_sum_scores(_OUTPUT_NAME) / _sum_scores("out.tsv") - 1) > 1e-6:
                sys.exit(f"{job}: the engines' results differ.")
            sizes = _read_shuffled_megabytes(event_directory), *(peaks[role] for role in _ROLES)
            times = (f"{result.seconds:.1f} s" for result in (local, distributed))
            print_row(job, *times, *(f"{size:,} MB" for size in sizes))


def compare_spark_sql(options):
    """The Spark engine compared with the same kNN as a Spark SQL self-join."""
    print_header("Compared with Spark SQL", "input", "self-join", "Howdah on Spark", "ratio")
    for name in options.inputs or ("100k",):
        source, peer_output = ensure_log(name, options), DATA_DIRECTORY / "sql-output"
        with _run_cluster() as (cluster, _):
            commands = {
                "peer": [*prepare_script("spark_sql.py"), cluster.url, source, peer_output],
                "command": _build_spark_command(cluster, source, KNN_FLAGS),
            }
            peer, result = measure_commands(commands, 1, **cluster.environment).values()
        if abs(_sum_scores(peer_output.name) / _sum_scores(_OUTPUT_NAME) - 1) > 0.01:
            sys.exit(f"{name}: the result differs from Spark SQL's.")
        ratio = f"{peer.seconds / result.seconds:.1f}x"
        print_row(name, f"{peer.seconds:.0f} s", f"{result.seconds:.0f} s", ratio)
