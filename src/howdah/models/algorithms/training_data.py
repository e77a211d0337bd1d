"""What every algorithm starts from: weighted histories, and the popularity that orders fill."""

from operator import add
from typing import NamedTuple

import numpy as np

from howdah.compute.sparse_ops import count_keys, sum_by_key
from howdah.core.messages import OptionRef
from howdah.core.options import ModelOptions, parse_duration_seconds
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Dataset
from howdah.data.times import TimeRange, find_time_range
from howdah.models.histories import Histories, build_history_rows
from howdah.models.weighting import Weighting, WeightingMethod, fit_weighting

_MIN_DECAY = 1 / 32  # so that one fresh item does not erase an old history


class TrainingData(NamedTuple):
    weighting: Weighting
    histories: Dataset[Histories]
    fill_weights: Array  # each item's liking users, decayed; empty if those are its user count


class _Decay(NamedTuple):
    half_life: float  # in seconds
    times: TimeRange

    def decay_histories(self, log: Interactions) -> Array:
        """Age runs from each user's own last time. An entry without a time counts as old."""
        assert log.times is not None
        times, matrix = self.times.clear_stray_times(log.times), log.by_user
        last_times = np.repeat(np.fmax.reduceat(times, matrix.starts), matrix.lengths)
        factors = np.fmax(np.exp2((times - last_times) / self.half_life), _MIN_DECAY)
        return np.where(np.isnan(last_times), 1, factors).astype(np.float32)

    def decay_popularity(self, log: Interactions) -> Array:
        assert log.times is not None
        ages = self.times.last - self.times.clear_stray_times(log.times)
        factors: Array = np.fmax(np.exp2(-ages / self.half_life), 2.0**-30)
        return np.rint(factors * 2.0**30) / 2.0**30  # exact sums are equal on any partitions


def prepare_training_data(
    log: PartitionedLog, options: ModelOptions, method: WeightingMethod
) -> TrainingData:
    weighting, decay, item_count = fit_weighting(log, options, method), None, len(log.items)
    if options.half_life:
        log.metadata.require_timestamps(log.has_times, t"{OptionRef('half_life')}")
        decay = _Decay(parse_duration_seconds(options.half_life, "half_life"), find_time_range(log))

    def build_partition(part: Interactions) -> Histories:
        rows = build_history_rows(part, weighting)
        if decay:
            rows.matrix.values[:] *= decay.decay_histories(part)
        return Histories(part.users, rows)

    def sum_popularity(part: Interactions, histories: Histories) -> Array:
        matrix = histories.rows.matrix
        is_ignored = (matrix.values == 0) & (method == "percentile")
        if decay:
            factors = decay.decay_popularity(part) * ~is_ignored
            return sum_by_key(matrix.columns, item_count, factors)
        return (part.user_counts - count_keys(matrix.columns[is_ignored], item_count)).astype(float)

    histories, fill_weights = log.partitions.map(build_partition), NO_VALUES
    if decay or not weighting.weigh_values(weighting.histogram.values)[0].all():
        fill_weights = log.partitions.map_zipped(histories, sum_popularity).aggregate(np.array, add)
    return TrainingData(weighting, histories, fill_weights)


def build_training_matrix(histories: Histories, *, is_weighted: bool = False) -> SparseMatrix:
    """Return the entries that a model learns from: those with a weight other than 0."""
    matrix = histories.rows.matrix
    return (matrix if is_weighted else matrix.with_values(NO_VALUES)).filter_entries(
        matrix.values != 0
    )
