"""The cost of each feature, of larger inputs, and of a first run."""

import statistics
import tempfile
from typing import get_args

import polars as pl
from inputs import ensure_log, ensure_shuffled, ensure_variant
from timing import (
    HOWDAH,
    KNN_FLAGS,
    build_command,
    build_library_command,
    measure_command,
    measure_commands,
    measure_median,
    print_header,
    print_row,
)

from howdah.core.options.model import SimilarityName


def _measure_relative_times(commands, run_count):
    """Return the first command's time, from three times as many runs, and the others' ratios."""
    (baseline_label, baseline), *others = commands.items()
    half = len(others) // 2
    schedule = dict([(0, baseline), *others[:half], (1, baseline), *others[half:], (2, baseline)])
    results = measure_commands(schedule, run_count)
    seconds = statistics.median(results.pop(index).seconds for index in range(3))
    ratios = {label: f"{result.seconds / seconds:.2f}x" for label, result in results.items()}
    return {baseline_label: f"{seconds:.2f} s"} | ratios


def _print_relative_times(title, input_names, build_commands, options):
    columns = [
        _measure_relative_times(build_commands(ensure_log(name, options)), options.runs)
        for name in input_names
    ]
    print_header(title, "", *input_names)
    for label in columns[0]:
        print_row(label, *(cells[label] for cells in columns))


def _build_similarity_commands(source):
    commands = {
        f"{name}, binary": build_command("recommend", source, *KNN_FLAGS, "--similarity", name)
        for name in get_args(SimilarityName.__value__)
        if name != "pearson"
    }
    for name in ("cosine", "pearson", "euclidean"):
        flags = ["--model", "knn", "--similarity", name]
        commands[f"{name}, weighted"] = build_command("recommend", source, *flags)
    for name in ("recommenditembased", "itemsimilarity"):
        commands[f"`{name}`"] = build_command(
            name, f"--input={source}", "-s", "SIMILARITY_COSINE", output=name
        )
    return commands | {
        "cosine, binary, rows shuffled": build_command(
            "recommend", ensure_shuffled(source), *KNN_FLAGS
        ),
        "cosine, binary, library": build_library_command(
            "recommend", source, model="knn", binary=True
        ),
    }


def measure_similarities(options):
    """Every similarity measure and both Mahout commands, relative to binary cosine."""
    names = options.inputs or ("1m", "books", "songs", "movies")
    _print_relative_times(
        "Time relative to binary cosine", names, _build_similarity_commands, options
    )


def _build_feature_commands(source):
    def create_catalog(frame):
        return frame.select(pl.col("item").unique()).with_columns(
            title=pl.format("The title of {}", "item"),
            genre=pl.format("genre {}", pl.col("item").hash() % 20),
        )

    catalog = ensure_variant(source, "catalog", create_catalog, include_header=True)
    half = ensure_variant(
        source, "half", lambda frame: frame.select(pl.col("item").unique().gather_every(2))
    )
    flags_by_label = {
        "default job": [],
        "`--explain`": ["--explain"],
        "`--catalog`": ["--catalog", catalog],
        "`--only`, `--novelty`": ["--only", half, "--novelty", 0.2],
        "`--catalog`, `--max-per-category`": ["--catalog", catalog, "--max-per-category", 1],
        **{name: ["--format", name] for name in ("csv", "parquet", "jsonl", "mahout")},
    }
    return {
        **{
            label: build_command("recommend", source, *flags)
            for label, flags in flags_by_label.items()
        },
        "rows shuffled": build_command("recommend", ensure_shuffled(source)),
        "library": build_library_command("recommend", source),
        "library, with reasons": build_library_command("recommend", source, explain=True),
    }


def measure_features(options):
    """Rules, reasons, titles, formats, row order and the library, relative to the default job."""
    names = options.inputs or ("1m", "songs", "movies")
    _print_relative_times(
        "Time relative to the default job", names, _build_feature_commands, options
    )


def measure_growth(options):
    """Ten times the rows, and one user with 200,000 items."""
    base, full = ensure_log("songs", options), ensure_log("songs-full", options)

    def add_bot(frame):
        return pl.concat(
            [frame, frame.unique("item").head(200_000).with_columns(user=pl.lit("bot"))]
        )

    print_header("Growth", "job", "songs", "larger", "ratio")
    for label, larger, flags in (
        ("`knn`, 48M rows", full, KNN_FLAGS),
        ("default, 48M rows", full, []),
        ("default, one bot with 200,000 items", ensure_variant(base, "bot", add_bot), []),
    ):
        commands = {path: build_command("recommend", path, *flags) for path in (base, larger)}
        results = measure_commands(commands, options.runs)
        print_row(
            label, *results.values(), f"{results[larger].seconds / results[base].seconds:.1f}x"
        )


def measure_startup(options):
    """`--help`, and a first run, which compiles the kernels."""
    command = build_command("recommend", ensure_log("100k", options))
    print_header("Start-up", "job", "time")
    print_row("`howdah --help`", f"{measure_median([HOWDAH, '--help'], 5).seconds:.2f} s")
    seconds_by_label = {"first run, 100k": [], "second run": []}
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as cache_directory:
            for seconds in seconds_by_label.values():
                seconds.append(measure_command(command, NUMBA_CACHE_DIR=cache_directory).seconds)
    for label, seconds in seconds_by_label.items():
        print_row(label, f"{statistics.median(seconds):.2f} s")
