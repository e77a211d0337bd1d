"""Counting how often one item follows another, within a few steps of a user."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel
from howdah.compute.kernels.selection import pack_key, partition_keys, unpack_column, unpack_score
from howdah.compute.kernels.sequences import Sequences
from howdah.compute.kernels.simd import prefetch
from howdah.core.sparse import Array, SparseMatrix

MAX_STEP_GAP = 10
MAX_FOLLOWERS = 64  # of one entry, so that large steps do not make the cost quadratic
_GAP_DECAY = 0.75
_SATURATION_COUNT = 5
_FIXED_POINT_SCALE = 1 << 24  # integer sums do not depend on the order of users
_GAP_WEIGHTS = (_FIXED_POINT_SCALE * _GAP_DECAY ** np.arange(-1.0, MAX_STEP_GAP)).astype("f4")
_PREFETCH_DISTANCE = 4


class StepEntries(NamedTuple):
    """The entries of all users' sequences."""

    items: Array
    steps: Array  # increasing; those of two users differ by more than MAX_STEP_GAP
    step_stops: Array  # the first entry after each entry's step
    shares: Array  # 1/√(the step's entry count), or 0 without a time


class TransitionScratch(NamedTuple):
    totals: Array  # zeros between rows
    followers: Array
    keys: Array

    @classmethod
    def create(cls, item_count: int) -> TransitionScratch:
        totals, keys = np.zeros((2, item_count), np.int64)
        return cls(totals, np.empty(item_count + 1, np.uint32), keys)


@kernel
def number_steps(sequences: Sequences, out: StepEntries) -> None:
    matrix, times, step = sequences.matrix, sequences.times, 0
    for row in range(len(matrix.starts)):
        start, step = matrix.starts[row], step + MAX_STEP_GAP
        while start < matrix.stops[row]:
            stop = start + 1
            while stop < matrix.stops[row] and times[stop] == times[start]:
                stop += 1
            share = (times[start] > -np.inf) / np.sqrt(stop - start)
            for entry in range(start, stop):
                out.steps[entry], out.step_stops[entry], out.shares[entry] = step, stop, share
            start, step = stop, step + 1


@kernel
def count_transitions(
    entries_by_item: SparseMatrix,
    first_item: int,
    entries: StepEntries,
    scales: Array,
    scratch: TransitionScratch,
    out_counts: Array,
    out_items: Array,
    out_weights: Array,
) -> None:
    """Write the largest weights of each item's followers, in no particular order.

    A weight is log(1 + count / 5) times `scales[0]` of the item and `scales[1]` of the follower.
    """
    items, steps, step_stops, shares = entries
    totals, followers, keys = scratch
    for row in range(len(out_counts)):
        item, follower_count, key_count = first_item + row, 0, 0
        sources = entries_by_item.columns[entries_by_item.starts[row] : entries_by_item.stops[row]]
        for index in range(len(sources)):
            later = sources[min(index + _PREFETCH_DISTANCE, len(sources) - 1)]
            prefetch(items, later)
            prefetch(steps, later)
            prefetch(steps, later + 8)
            prefetch(step_stops, later)
            prefetch(shares, later)
            source = sources[index]
            start = np.int64(step_stops[source])
            for entry in range(np.uint64(start), np.uint64(min(start + MAX_FOLLOWERS, len(items)))):
                gap = np.uint64(steps[entry] - steps[source])
                if gap > MAX_STEP_GAP:
                    break
                weight = np.int64(_GAP_WEIGHTS[gap] * shares[source] * shares[entry])
                followers[follower_count] = items[entry]
                follower_count += (totals[items[entry]] == 0) & (weight > 0)
                totals[items[entry]] += weight
        for index in range(follower_count):
            follower = followers[index]
            saturated = np.log1p(
                np.float32(totals[follower] / _FIXED_POINT_SCALE / _SATURATION_COUNT)
            )
            keys[key_count] = pack_key(saturated * scales[0, item] * scales[1, follower], follower)
            key_count += follower != item
            totals[follower] = 0
        out_counts[row] = min(key_count, out_items.shape[1])
        if key_count > out_counts[row]:
            partition_keys(keys[:key_count], out_counts[row])
        for index in range(out_counts[row]):
            out_items[row, index] = unpack_column(keys[index])
            out_weights[row, index] = unpack_score(keys[index])
