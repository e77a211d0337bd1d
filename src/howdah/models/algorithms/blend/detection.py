"""Tests of whether a log's times carry any signal. Random or constant times carry none."""

from typing import NamedTuple

import numpy as np

from howdah.core.sparse import Array
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.times import hash_users
from howdah.models.algorithms.blend.sampling import (
    UserSequences,
    choose_candidates,
    merge_samples,
    trim_sample,
)
from howdah.models.algorithms.training_data import TrainingData
from howdah.models.histories import Histories, build_sequences

_MIN_TESTED_ROWS = 2000  # the tests have no power on fewer, so a signal is assumed
_MIN_REPEATED_SHARE = 0.02
_STANDARD_ERRORS = 5


class Signals(NamedTuple):
    has_order: bool  # or trends
    has_repeats: bool


def detect_signals(log: PartitionedLog, data: TrainingData) -> Signals:
    if not log.has_times:
        return Signals(False, False)
    weighting = data.weighting

    def sample_partition(part: Interactions, histories: Histories) -> UserSequences:
        hashes, matrix = hash_users(part.users), histories.rows.matrix
        liked_counts = part.rows.by_user.count_entries(part.spread_to_rows(matrix.values > 0))
        users = choose_candidates(hashes, liked_counts)
        return UserSequences(hashes[users], build_sequences(part, matrix.values, weighting, users))

    samples = log.partitions.map_zipped(data.histories, sample_partition)
    sample = trim_sample(samples.aggregate(lambda part: part, merge_samples))
    matrix, times, _ = sample.sequences
    users = matrix.get_row_indices().astype(np.int64)
    pairs = users << 32 | matrix.columns
    has_repeats = _count_recurrences(pairs) > _MIN_REPEATED_SHARE * len(pairs)
    known_times = times[times > -np.inf]
    if not len(known_times) or known_times.min() == known_times.max():
        return Signals(False, has_repeats)
    has_positions = log.metadata.has_positions
    if len(pairs) < _MIN_TESTED_ROWS or (has_positions and has_repeats):
        return Signals(True, has_repeats)
    is_distinct = np.append(True, (pairs[1:] != pairs[:-1]) | (times[1:] != times[:-1]))
    has_trends = not has_positions and _detect_trends(
        matrix.columns[is_distinct], times[is_distinct]
    )
    return Signals(has_trends or _detect_order(sample, users), has_repeats)


def _count_recurrences(keys: Array) -> int:
    keys = np.sort(keys)
    return int(np.count_nonzero(keys[1:] == keys[:-1]))


def _detect_order(sample: UserSequences, users: Array) -> bool:
    """Whether pairs of consecutive steps recur more often than they do in a shuffled order."""
    matrix, times, _ = sample.sequences
    starts = np.flatnonzero(np.append(True, (users[1:] != users[:-1]) | (times[1:] != times[:-1])))
    # A hash chooses one item of each step, since its first would be its most popular.
    keys = sample.hash_entries(matrix.columns) >> np.uint64(32) << np.uint64(32) | matrix.columns
    items, users = (
        np.minimum.reduceat(keys, starts).astype(np.uint32).astype(np.int64),
        users[starts],
    )
    offsets = np.arange(len(times)) - np.repeat(matrix.starts, matrix.lengths)
    noise = (sample.hash_entries(offsets)[starts] >> np.uint64(32)).astype(np.int64)
    shuffled = items[np.argsort(users << 32 | noise)]
    is_pair = users[1:] == users[:-1]
    observed, expected = (
        _count_recurrences((order[:-1] << 32 | order[1:])[is_pair]) for order in (items, shuffled)
    )
    return bool(observed > 1.05 * expected + _STANDARD_ERRORS * np.sqrt(expected + 1))


def _detect_trends(items: Array, times: Array) -> bool:
    """Whether the ranks of the times differ by item, by an F test."""
    _, inverse, ties = np.unique(times, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[inverse] / len(times) - 0.5
    counts, sums = np.bincount(items), np.bincount(items, ranks)
    squares = sums[counts > 1] ** 2 / counts[counts > 1]
    ratio = squares.sum() / max(len(squares) * ranks.var(), 1e-9)
    return bool(ratio > 1.1 + _STANDARD_ERRORS * np.sqrt(2 / max(len(squares), 1)))
