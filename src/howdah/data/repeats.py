"""Merging the rows of one user and item into one value."""

from typing import NamedTuple

import numpy as np

from howdah.core.errors import DataError
from howdah.core.sparse import Array
from howdah.data.interactions import AMBIGUOUS_DATES, LogMetadata


class _Groups(NamedTuple):
    """Adjacent rows."""

    starts: Array
    lengths: Array

    def spread_maxima(self, values: Array) -> Array:
        """Return for each row the maximum of its group."""
        return np.repeat(np.fmax.reduceat(values, self.starts), self.lengths)


def merge_values(
    is_first: Array, values: Array, times: Array | None, metadata: LogMetadata
) -> Array:
    """Return one value for each group of adjacent rows. A row without a value overrides no other.

    Amounts that cancel, as a purchase and its return do, give -0.0.
    """
    starts, rule = np.flatnonzero(is_first), metadata.repeat_rule
    groups = _Groups(starts, np.diff(starts, append=len(is_first)))
    if not len(values):
        return groups.lengths.astype(np.float32) if rule == "sum" else values
    maxima: Array = np.fmax.reduceat(values, starts)
    if rule == "sum":
        sums = np.add.reduceat(np.nan_to_num(values), starts, dtype=np.float64)
        sums[(maxima > 0) & (np.abs(sums) <= 1e-6 * maxima)] = -0.0
        return np.where(np.isnan(maxima), maxima, sums.astype(np.float32))
    times = None if times is None else np.fmax(times, -np.inf)
    if rule == "max":
        has_dislikes = metadata.value_kind == "weight" and (values < 0).any()
        return _merge_event_weights(groups, values, times) if has_dislikes else maxima
    is_eligible = ~np.isnan(values)
    if metadata.value_kind == "rating" and not values.all():  # a 0 stands for a view
        is_eligible &= (values != 0) | ~groups.spread_maxima(is_eligible & (values != 0))
    if metadata.has_ambiguous_dates:
        minima = np.fmin.reduceat(values, starts)
        if (minima < maxima).any():
            raise DataError(t"The latest of the log's repeated rows is unknown: {AMBIGUOUS_DATES}.")
    if times is not None:
        keys = np.where(is_eligible, times, -np.inf)
        is_eligible &= keys == groups.spread_maxima(keys)
    latest = np.maximum.reduceat(np.where(is_eligible, np.arange(len(values)), 0), starts)
    merged: Array = values[np.maximum(latest, starts)]
    return merged


def _merge_event_weights(groups: _Groups, weights: Array, times: Array | None) -> Array:
    """A negative weight holds, unless a later event weighs more than its magnitude."""
    is_cancelled = weights <= groups.spread_maxima(-weights)
    if times is not None:
        is_cancelled |= times < groups.spread_maxima(np.where(weights < 0, times, -np.inf))
    minima = np.repeat(np.minimum.reduceat(weights, groups.starts), groups.lengths)
    merged: Array = np.maximum.reduceat(np.where(is_cancelled, minima, weights), groups.starts)
    return merged
