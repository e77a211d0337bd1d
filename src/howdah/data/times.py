"""The distribution of a log's times, from a sample that does not depend on its partitions."""

from typing import NamedTuple

import numpy as np

from howdah.core.ids import IdMap
from howdah.core.parallel import map_slices
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.partitioning import collect_partitions

_SAMPLE_SIZE = 200_000
_STRAY_QUANTILE = 0.01
_MIN_STRAY_SECONDS = 365 * 86400


def hash_users(users: IdMap) -> Array:
    return users.texts.hash(seed=1).to_numpy()


def mix_hashes(hashes: Array, keys: Array) -> Array:
    """Return a pseudo-random uint64 for each pair of a hash and an integer key."""
    mixed = hashes + keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    result: Array = mixed ^ mixed >> np.uint64(29)
    return result


def sample_times(matrix: SparseMatrix, times: Array, user_hashes: Array, total_count: int) -> Array:
    """Return one partition's share of about 200,000 of all `total_count` times."""
    stride = total_count // _SAMPLE_SIZE + 1
    # Every stride-th entry of each user, from a hashed phase.
    starts = matrix.starts + (user_hashes % np.uint64(stride)).astype(np.int64)
    lengths = np.maximum(-((starts - matrix.stops) // stride), 0)
    offsets = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    sample: Array = times[np.repeat(starts, lengths) + stride * offsets]
    return sample[np.isfinite(sample)]


class TimeRange(NamedTuple):
    """The first and last times of a log, without stray ones such as 1970 or 2099."""

    first: float
    last: float

    def clear_stray_times(self, times: Array) -> Array:
        return np.where((self.first <= times) & (times <= self.last), times, np.nan)


def find_time_range(log: PartitionedLog) -> TimeRange:
    """A time is stray if it is over a year, and over their span, from the central 98% of times."""
    total_count = int(log.user_counts.sum())

    def sample_partition(part: Interactions) -> Array:
        assert part.times is not None
        return sample_times(part.by_user, part.times, hash_users(part.users), total_count)

    sample = np.sort(log.partitions.aggregate(sample_partition, np.append))
    if not len(sample):
        return TimeRange(-np.inf, np.inf)
    margin_count = min(int(_STRAY_QUANTILE * len(sample)) + 1, len(sample) // 5)
    low, high = sample[margin_count], sample[-1 - margin_count]
    margin = max(high - low, _MIN_STRAY_SECONDS)
    fences = TimeRange(low - margin, high + margin)

    def find_extremes(times: Array) -> tuple[float, float]:
        valid = fences.clear_stray_times(times)
        return np.fmax.reduce(-valid, initial=-np.inf), np.fmax.reduce(valid, initial=-np.inf)

    def find_partition_extremes(part: Interactions) -> Array:
        assert part.rows.times is not None
        times = part.rows.times
        extremes: Array = np.max(map_slices(lambda s: find_extremes(times[s]), len(times)), axis=0)
        return extremes

    negated_first, last = np.max(collect_partitions(log.partitions, find_partition_extremes), 0)
    return TimeRange(-float(negated_first), float(last))
