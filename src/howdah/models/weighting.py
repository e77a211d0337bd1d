"""What a value or an event means: its weight in a history, and whether it is a dislike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from howdah.compute.kernels.sequences import TARGET_KIND
from howdah.core import limits
from howdah.core.errors import DataError, UsageError
from howdah.core.messages import Message, OptionRef, format_count
from howdah.core.options import ModelOptions
from howdah.core.parallel import map_slices
from howdah.core.progress import logger
from howdah.core.sparse import NO_VALUES, Array
from howdah.data.interactions import ValueKind
from howdah.data.log_loader import PartitionedLog, check_event_names

# binary: 1. value: the value. event: the value, if positive. percentile: 0.5 plus its percentile.
type WeightingMethod = Literal["binary", "value", "event", "percentile"]

# Values are binned by the top 20 bits of their float32, which separate integers up to 4,096 and any
# other values that differ by 0.05%. Histograms of partitions are small, and add up.
_BIN_SHIFT = 12
_BIN_COUNT = 1 << 20
_DISLIKED_SHARE_OF_SCALE = 0.4
_MAX_SCALE_TOP = 100


class Histogram(NamedTuple):
    values: Array  # the bins that are used, each as its value nearest to 0, in ascending order
    counts: Array

    @classmethod
    def from_bin_counts(cls, counts: Array) -> Histogram:
        bins = np.flatnonzero(counts)
        values = (bins.astype(np.uint32) << _BIN_SHIFT).view(np.float32)
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        return cls(values[order], counts[bins[order]])


@dataclass(frozen=True)
class Weighting:
    """It is saved with a model, so that fresh rows are weighed as the log's were."""

    method: WeightingMethod = "binary"
    histogram: Histogram = field(default_factory=lambda: Histogram(NO_VALUES, np.empty(0, int)))
    dislike_below: float | None = None
    unrated_value: float | None = None  # stands for a row without an opinion, and weighs 1
    is_label: bool = False  # the values are 0 and 1, and 0 weighs 0
    event_kinds: Mapping[str, int] = field(default_factory=dict)  # empty without a target event

    @property
    def kind_count(self) -> int:
        return max(self.event_kinds.values(), default=TARGET_KIND) + 1

    def get_kinds(self, event_names: Sequence[str]) -> Array:
        """An event that the log did not have gets a kind of its own, which has no signals."""
        kinds = [self.event_kinds.get(name, self.kind_count) for name in event_names]
        return np.array(kinds, np.uint8)

    def weigh_values(self, values: Array) -> tuple[Array, Array]:
        """Return the weights, and a mask of the dislikes, which weigh 0. NaN weighs 1."""
        weights, is_disliked = np.ones(len(values), np.float32), np.zeros(len(values), np.bool_)

        def weigh_slice(span: slice) -> None:
            part = values[span]
            if self.method == "percentile":
                weights[span] = self._percentile_weights.take(_bin_values(part))
            elif self.method != "binary":
                np.copyto(weights[span], part, where=~np.isnan(part))
            if self.method == "event":
                np.maximum(weights[span], 0, out=weights[span])
            if self.dislike_below is not None:
                is_disliked[span] = part < np.float32(self.dislike_below)
                if self.unrated_value is not None:
                    is_disliked[span] &= part != self.unrated_value
                weights[span] *= ~is_disliked[span]

        map_slices(weigh_slice, len(values))
        return weights, is_disliked

    @cached_property
    def _percentile_weights(self) -> Array:
        """Of each bin. The percentile is the mid-rank among the positive values."""
        values, counts = (array[self.histogram.values > 0] for array in self.histogram)
        all_counts = np.bincount(_bin_values(values), counts, _BIN_COUNT // 2)
        weights = np.zeros(_BIN_COUNT, np.float32)  # negative values, and -0.0, keep 0
        percentiles = (np.cumsum(all_counts) - all_counts / 2) / max(counts.sum(), 1)
        weights[: _BIN_COUNT // 2] = 0.5 + percentiles
        weights[0] = not self.is_label
        neutral = [np.nan, -np.nan, np.nan if self.unrated_value is None else self.unrated_value]
        weights[_bin_values(np.array(neutral, np.float32))] = 1
        return weights


def _bin_values(values: Array) -> Array:
    bins: Array = values.view(np.uint32) >> _BIN_SHIFT
    return bins


def count_value_bins(values: Array) -> Array:
    counts = np.zeros(_BIN_COUNT, np.int64)
    for part in map_slices(lambda s: np.bincount(_bin_values(values[s])), len(values), 1 << 21):
        counts[: len(part)] += part
    return counts


def fit_weighting(log: PartitionedLog, options: ModelOptions, method: WeightingMethod) -> Weighting:
    """Only the percentile method has dislikes. It uses event weights unchanged."""
    weighting = Weighting(event_kinds=_assign_event_kinds(log, options))
    if not log.has_values and options.dislike_below:
        raise DataError(
            t"{OptionRef('dislike_below')} needs values, and the log has none. "
            t"Name their column with {OptionRef('value_column')}."
        )
    if not log.has_values or options.binary:
        return weighting
    if method != "percentile":
        return replace(weighting, method=method)
    kind, counts = (
        log.metadata.value_kind,
        log.sum_arrays(lambda p: count_value_bins(p.by_user.values)),
    )
    histogram = Histogram.from_bin_counts(counts)
    dislike_below, unrated_value = options.dislike_below, None
    if dislike_below is None:
        dislike_below, unrated_value = _choose_dislike_threshold(histogram, kind)
    return replace(
        weighting,
        method="event" if kind == "weight" else method,
        histogram=histogram,
        dislike_below=dislike_below,
        unrated_value=unrated_value,
        is_label=kind != "amount" and histogram.values.tolist() == [0, 1],
    )


def _choose_dislike_threshold(histogram: Histogram, kind: ValueKind) -> tuple[float, float | None]:
    """Return the default `dislike_below` and `unrated_value`."""
    values, counts = (array[histogram.values > 0] for array in histogram)
    if kind in ("amount", "weight") or not len(values):
        return 0.0, None
    largest, nonpositive = float(values[-1]), histogram.values[histogram.values <= 0].tolist()
    # Without a telling name, a scale has whole or half steps, and counts would decay from 1.
    has_shape = len(values) > 2 and counts.argmax() > 0 and not (values * 2 % 1).any()
    if kind == "rating":
        is_scale = 1 < largest <= 10 or (has_shape and largest <= _MAX_SCALE_TOP)
    else:
        is_scale = has_shape and largest in (5, 10)
    if not is_scale or nonpositive not in ([], [0], [-1]):  # a scale around 0 has signed dislikes
        return 0.0, None
    top = 5 if 3 < largest <= 5 else _MAX_SCALE_TOP if largest > 20 else math.ceil(largest)
    # A 0 or -1 that outnumbers the lowest rating is no rating: exports use it for "not rated".
    is_unrated = nonpositive and histogram.counts[0] > counts[0]
    threshold = np.nextafter(np.float32(_DISLIKED_SHARE_OF_SCALE * top), np.float32(np.inf))
    return float(threshold), nonpositive[0] if is_unrated else None


def log_dislikes(weighting: Weighting, options: ModelOptions) -> None:
    """Report the dislikes that the default threshold has found."""
    values, counts = weighting.histogram
    count = int(counts[weighting.weigh_values(values)[1]].sum())
    if count and options.dislike_below is None:
        threshold = weighting.dislike_below
        condition = f"of at most {threshold:.3g}" if threshold else "below 0"
        logger.info(
            Message(
                t"Treated {format_count(count, 'value')} {condition} as dislikes. "
                t"{OptionRef('dislike_below')} sets the threshold."
            )
        )


def _assign_event_kinds(log: PartitionedLog, options: ModelOptions) -> dict[str, int]:
    if options.target_event is None:
        return {}
    if not log.has_events:
        raise UsageError(
            t"{OptionRef('target_event')} needs the events. Pass the log, not the result of read()."
        )
    check_event_names(log.metadata, options.target_event, "target_event")
    others = [name for name in log.metadata.event_names if name not in options.target_event]
    if len(others) >= limits.MAX_EVENT_TYPES:
        raise DataError(
            t"The log has {len(log.metadata.event_names):,} event types, and the limit is "
            t"{limits.MAX_EVENT_TYPES}. Check {OptionRef('event_column')}."
        )
    kinds = {name: kind for kind, name in enumerate(others, TARGET_KIND + 1)}
    return kinds | dict.fromkeys(options.target_event, TARGET_KIND)
