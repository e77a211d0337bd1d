"""RecommenderJob and ItemSimilarityJob, from their input to their output directories."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from operator import add

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import count_keys
from howdah.core.errors import DataError, UsageError
from howdah.core.messages import OptionRef, format_count
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import OverwriteOptions, ReadOptions
from howdah.core.options.mahout import MahoutOptions, RecommenderJobOptions, SimilarityJobOptions
from howdah.core.progress import logger
from howdah.core.sparse import Array
from howdah.core.types import LogSource, PathSource
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog, load_log
from howdah.data.protocols import Dataset, Engine
from howdah.io.formats.encoders import EncodedRows
from howdah.io.sinks import DirectorySink, Sink, open_destination
from howdah.jobs.mahout.pairs import format_similarities
from howdah.jobs.mahout.preferences import Preferences, Sampling, sample_ratings, select_preferences
from howdah.jobs.mahout.recommendations import compute_lists, plan_lists
from howdah.models.algorithms.knn import KnnMeasure, compute_similarities
from howdah.models.parameters import RowBlock


def run_recommender_job(
    engine: Engine, source: LogSource, output: PathSource, options: ParsedOptions
) -> None:
    common, job = options[MahoutOptions], options[RecommenderJobOptions]
    pairs_path = job.output_path_for_similarity_matrix
    if pairs_path is not None:
        _check_separate_directories(output, pairs_path)
    inputs = source, job.users_file, job.items_file, job.filter_file, job.user_item_file
    list_sink = _open_sink(output, inputs, options)
    pair_sink = None if pairs_path is None else _open_sink(pairs_path, inputs, options)
    log = _load_ratings(engine, source, options)
    plan = plan_lists(log, job)
    counts = job.max_prefs_in_item_similarity, job.max_prefs_per_user_in_item_similarity
    sampling = Sampling(*counts, common.random_seed)
    similarities = _compute_similarities(log, common, sampling, exact=pair_sink is not None)
    with ExitStack() as transaction:  # a failure in either result leaves neither
        if pair_sink:
            _write_output(transaction, pair_sink, format_similarities(log, similarities), "pair")
        lists = compute_lists(log, plan, similarities, common, job)
        _write_output(transaction, list_sink, lists, "recommendation")


def run_similarity_job(
    engine: Engine, source: LogSource, output: PathSource, options: ParsedOptions
) -> None:
    common, job = options[MahoutOptions], options[SimilarityJobOptions]
    sink = _open_sink(output, [source], options)
    log = _load_ratings(engine, source, options)
    sampling = Sampling(job.max_prefs, job.max_prefs_per_user, common.random_seed)
    similarities = _compute_similarities(log, common, sampling, exact=True)
    with ExitStack() as transaction:
        _write_output(transaction, sink, format_similarities(log, similarities), "pair")


def _check_separate_directories(*paths: PathSource) -> None:
    first, second = (os.fspath(path).rstrip("/") + "/" for path in paths)
    if first.startswith(second) or second.startswith(first):
        raise UsageError(
            t"{OptionRef('output_path_for_similarity_matrix')} and {OptionRef('output')} must be "
            t"separate directories."
        )


def _open_sink(path: PathSource, sources: Iterable[object], options: ParsedOptions) -> Sink:
    inputs = [
        x for source in sources for x in (source if isinstance(source, list | tuple) else [source])
    ]
    overwrite = options[OverwriteOptions].overwrite
    destination = open_destination(
        path, overwrite=overwrite, inputs=inputs, is_directory=True, has_histories=False
    )
    return DirectorySink(destination, "mahout")


def _load_ratings(engine: Engine, source: LogSource, options: ParsedOptions) -> PartitionedLog:
    # Mahout never sums repeats, whatever the name of the value column.
    read_options = replace(options[ReadOptions], repeats="latest")
    if not (read_options.baskets or read_options.layout):  # Mahout's columns are positional
        read_options = replace(read_options, layout="rows")
    binary = options[MahoutOptions].boolean_data
    return load_log(engine, source, read_options, binary=binary, timed=False)


def _compute_similarities(
    log: PartitionedLog, options: MahoutOptions, sampling: Sampling, *, exact: bool
) -> Dataset[RowBlock]:
    item_count = len(log.items)
    preferences = log.partitions.map(lambda part: (part, select_preferences(part, options)))

    def count_ratings(pair: tuple[Interactions, Preferences]) -> Array:
        return np.append(count_keys(pair[1].ratings.columns, item_count), len(pair[1].users))

    counts = preferences.aggregate(count_ratings, add)
    item_counts, user_count = log.engine.broadcast(counts[:-1]), int(counts[-1])
    if not user_count:
        raise DataError(
            t"No user has {format_count(options.min_prefs_per_user, 'rating')} other than 0. "
            t"Lower {OptionRef('min_prefs_per_user')}, or set {OptionRef('boolean_data', True)}."
        )
    matrices = preferences.map(lambda pair: sample_ratings(*pair, item_counts.value, sampling))
    has_values = log.has_values and not options.boolean_data
    measure = KnnMeasure(options.get_measure(), user_count, has_values, exact)
    blocks = compute_similarities(log, matrices, measure, options.max_similarities_per_item)
    return blocks.map(lambda block: _apply_threshold(block, options.threshold)).persist()


def _apply_threshold(block: RowBlock, threshold: float | None) -> RowBlock:
    if threshold is None or threshold <= 0:
        return block
    matrix = block.matrix.to_contiguous()
    # Compared as float32, so that a similarity of exactly the threshold reaches it.
    mask = matrix.values.astype(np.float32) >= np.float32(min(threshold, 1e38))
    return RowBlock(block.first_row, matrix.filter_entries(mask))


def _write_output(
    transaction: ExitStack,
    sink: Sink,
    partitions: Dataset[Iterable[pl.DataFrame | EncodedRows]],
    row_noun: str,
) -> None:
    @transaction.push  # first, so that it runs after the sink has committed or rolled back
    def log_commit(error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            logger.info(f"Wrote {format_count(row_count, row_noun)} to {sink.name}.")

    write_partition = transaction.enter_context(sink.begin())
    row_count = partitions.map_indexed(write_partition).aggregate(int, add)
