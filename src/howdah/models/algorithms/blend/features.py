"""The features of each item from which its prior is computed.

Time is measured in rows, which suits a log of a week and one of twenty years, and which a stray
date cannot stretch.
"""

from functools import reduce

import numpy as np

from howdah.compute.kernels import sequences as columns
from howdah.compute.kernels.sequences import add_item_statistics
from howdah.core.parallel import run_ranges
from howdah.core.sparse import Array
from howdah.data.protocols import Dataset
from howdah.models.algorithms.blend.defaults import FEATURES, Schema
from howdah.models.algorithms.blend.sampling import UserSequences

_TREND_HALF_LIVES = np.array([0.015, 0.05, 0.15])  # as shares of the log's rows
_TIME_BINS = 1000
_LAST_BINS = 10  # have the age 0, so that a stray date is not the present
_BIN_WEIGHTS = 0.5 ** ((1 - np.arange(_TIME_BINS + 1) / _TIME_BINS)[:, None] / _TREND_HALF_LIVES)
_ORDER_SMOOTHING, _TREND_SMOOTHING = 5, 10  # in users
_ENTRY_COST = 20


def sum_statistics(
    users: Dataset[UserSequences],
    item_count: int,
    sorted_times: Array,
    half_life: float | None = None,
) -> Array:
    """Return a row for each item. Without a sample of `sorted_times`, its trends are 0.

    A `half_life`, in seconds, replaces those of the short and medium trends.
    """
    edges, bin_weights = sorted_times, _BIN_WEIGHTS.copy()
    if len(edges):
        edges = edges[np.arange(_TIME_BINS) * len(edges) // _TIME_BINS]
        if half_life:
            ages = np.maximum(edges[-_LAST_BINS] - np.append(edges[0], edges), 0)
            bin_weights[:, :2] = 0.5 ** (ages / half_life)[:, None]

    def sum_partition(part: UserSequences) -> Array:
        results = [np.zeros((item_count, columns.MAX_AGE + 1))]

        def create_scratch() -> tuple[Array, Array]:
            results.append(totals := np.zeros_like(results[0]))
            return np.zeros(item_count, np.bool_), totals

        def sum_range(start: int, stop: int, scratch: tuple[Array, Array]) -> None:
            rows = part.sequences.select_rows(slice(start, stop))
            add_item_statistics(rows, edges, bin_weights, *scratch)

        run_ranges(None, _ENTRY_COST * part.sequences.matrix.lengths, sum_range, create_scratch)
        return reduce(_merge_statistics, results[1:])

    return users.aggregate(sum_partition, _merge_statistics)


def _merge_statistics(first: Array, second: Array) -> Array:
    merged: Array = first + second
    merged[:, columns.MAX_AGE] = np.maximum(first[:, columns.MAX_AGE], second[:, columns.MAX_AGE])
    return merged


def compute_features(statistics: Array, schema: Schema) -> Array:
    """Return the columns of FEATURES. One that the log does not support is 0."""
    user_counts = statistics[:, columns.USERS]

    def compute_lift(column: int, smoothing: float) -> Array:
        scale = user_counts.sum() / max(statistics[:, column].sum(), 1e-30)
        lift: Array = np.log(
            (scale * statistics[:, column] + smoothing) / (user_counts + smoothing)
        )
        return lift

    features = {"popularity": np.log1p(user_counts)}
    if schema.kind_count > 1:
        features["target_popularity"] = np.log1p(statistics[:, columns.TARGET_ROWS])
    if schema.is_ordered:
        features["last_steps"] = compute_lift(columns.LAST_STEPS, _ORDER_SMOOTHING)
        features["late_position"] = compute_lift(columns.LATE_POSITION, _ORDER_SMOOTHING)
    if schema.is_timed:
        for column, name in enumerate(
            ("short_trend", "medium_trend", "long_trend"), columns.TRENDS
        ):
            features[name] = compute_lift(column, _TREND_SMOOTHING)
        if schema.half_life:
            del features["long_trend"]
        has_time = statistics[:, columns.MAX_AGE - 1] > 0
        features["age"] = np.log(np.where(has_time, statistics[:, columns.MAX_AGE], 1) + 0.01)
    zeros = np.zeros(len(statistics))
    return np.stack([features.get(name, zeros) for name in FEATURES], axis=1, dtype=np.float32)


def append_median_rows(features: Array, item_count: int) -> Array:
    """An item without rows has no popularity, trend or age, so it takes the median of each."""
    return np.pad(features, ((0, item_count - len(features)), (0, 0)), "median")
