"""The throughput of the kernels: for each update, thread count and instruction set."""

import filecmp
import statistics
import sys
import time
import timeit
from collections import Counter
from contextlib import contextmanager

import numpy as np
import polars as pl
from inputs import DATA_DIRECTORY, ensure_log
from numba import njit
from timing import KNN_FLAGS, build_command, measure_commands, print_header, print_row

import howdah
from howdah.core.progress import use_progress_listener

_MODELS = {"knn": {"binary": True}, "ridge": {}}


def _time_stages(log, thread_count, **model_options):
    """Return the seconds of each progress stage and of "fit" and "score", and the model."""
    seconds = Counter()

    @contextmanager
    def time_stage(label, total):
        start = time.perf_counter()
        yield lambda amount: None
        seconds[label] += time.perf_counter() - start

    with use_progress_listener(time_stage):
        with time_stage("fit", None):
            model = howdah.fit(log, threads=thread_count, **model_options)
        with time_stage("score", None):
            model.recommend(threads=thread_count)
    return seconds, model


@njit
def _increment_totals(totals, columns, repeat_count):
    for _ in range(repeat_count):
        for index in range(len(columns)):
            totals[columns[index]] += 1


def _measure_min_update_seconds():
    """Return the time of `totals[column] += 1` when all of its data is in the L1 cache."""
    totals = np.zeros(4096, np.int32)
    columns = np.sort(np.random.default_rng(0).permutation(4096)[:1000]).astype(np.uint32)
    seconds = timeit.repeat(lambda: _increment_totals(totals, columns, 10**4), number=1, repeat=300)
    return min(seconds) / 10**7


def _count_updates(log, model, model_name):
    """Return each stage's update count in the unoptimized algorithm."""
    # No public call gives the row lengths of the weight matrix.
    counts = {"Ranking": model._fitted.ranker.value.weights.lengths @ log.user_counts}
    if model_name == "knn":
        return counts | {"Finding neighbors": np.square(log.by_user.lengths).sum()}
    return counts | {"Solving": np.count_nonzero(log.user_counts > 5) * 100**2}


def measure_kernels(options):
    """Each main kernel relative to the hardware limit, and two threads relative to one."""
    min_seconds, speedup_rows = _measure_min_update_seconds(), []
    title = f"One thread; the limit is {min_seconds * 1e9:.2f} ns for each update"
    print_header(title, "kernel", "updates", "time of each", "relative to the limit")
    for input_name in options.inputs or ("songs", "movies"):
        log = howdah.read(ensure_log(input_name, options))
        for model_name, extra_options in _MODELS.items():
            model_options, label = (
                {"model": model_name, **extra_options},
                f"`{model_name}`, {input_name}",
            )
            _, model = _time_stages(log, 2, **model_options)  # also the warm-up run
            rounds = [
                [_time_stages(log, thread_count, **model_options)[0] for thread_count in (1, 2)]
                for _ in range(options.runs)
            ]
            serial, parallel = (
                {stage: statistics.median(run[stage] for run in runs) for stage in runs[0]}
                for runs in zip(*rounds, strict=True)
            )
            speedups = (f"{serial[stage] / parallel[stage]:.2f}x" for stage in ("fit", "score"))
            speedup_rows.append((label, *speedups))
            for stage, update_count in _count_updates(log, model, model_name).items():
                seconds = serial[stage] / update_count
                cells = (
                    f"{update_count:.2g}",
                    f"{seconds * 1e9:.2f} ns",
                    f"{seconds / min_seconds:.1f}x",
                )
                print_row(f"{stage}, {label}", *cells)
    print_header("Speedup with two threads", "job", "fitting", "scoring")
    for cells in speedup_rows:
        print_row(*cells)


def _are_identical(*paths):
    return filecmp.cmp(*paths, shallow=False)


def _are_close(*paths):
    """The solver's order of summation depends on the vector width, so near ties may swap."""
    first, second = (pl.read_csv(path, separator="\t") for path in paths)
    return (
        first["user"].equals(second["user"])
        and np.allclose(first["score"], second["score"], rtol=1e-5, atol=1e-6)
        and (first["item"] != second["item"]).mean() < 1e-4
    )


def compare_instruction_sets(options):
    """The same job, compiled for older processors."""
    prefixes = {"host": []} | {
        cpu: ["env", f"NUMBA_CPU_NAME={cpu}", "NUMBA_CPU_FEATURES="]
        for cpu in ("haswell", "x86-64")
    }
    print_header("Compiled for another processor", "job", "host", "haswell (AVX2)", "x86-64 (SSE2)")
    for name in options.inputs or ("songs", "movies"):
        source = ensure_log(name, options)
        for label, flags, are_equivalent in (
            ("`knn`", KNN_FLAGS, _are_identical),
            ("`ridge`", ["--model", "ridge"], _are_close),
        ):
            commands = {
                cpu: [*prefix, *build_command("recommend", source, *flags, output=f"{cpu}.tsv")]
                for cpu, prefix in prefixes.items()
            }
            results = measure_commands(commands, options.runs)
            host_output, *outputs = (DATA_DIRECTORY / f"{cpu}.tsv" for cpu in commands)
            if not all(are_equivalent(host_output, output) for output in outputs):
                sys.exit(f"{name}, {label}: the results differ between processors.")
            print_row(
                f"{name}, {label}", *(f"{result.seconds:.2f} s" for result in results.values())
            )
