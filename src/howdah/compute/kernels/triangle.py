"""The neighbor search over the lower triangle: each pair is scored once, and updates both items.

Merging those updates has a cost per item, so this search is faster only where rows are very long.
"""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.bits import count_trailing_zeros
from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.compute.kernels.neighbors import (
    NeighborGraph,
    SearchInputs,
    compute_exact_scores,
    score_row,
    write_neighbors,
)
from howdah.compute.kernels.products import DENSE_ROW, ProductScratch, clear_totals, multiply_row
from howdah.compute.kernels.selection import (
    pack_key,
    partition_keys,
    select_top_keys,
    unpack_column,
    unpack_score,
)
from howdah.compute.kernels.simd import compare_lanes, prefetch
from howdah.compute.kernels.sizes import LANES
from howdah.core.sparse import Array

_PREFETCH_DISTANCE = 16  # in updates


class TopKeyBuffers(NamedTuple):
    """For each item, a buffer of its largest keys so far, truncated to k whenever it is full."""

    keys: Array
    counts: Array
    thresholds: Array  # the minimum score of a new key
    scratch_keys: Array  # as long as one buffer


@kernel
def search_triangle(
    inputs: SearchInputs,
    factors: Array | None,
    user_entries: Array,
    thresholds: Array,
    k: int,
    start: int,
    stop: int,
    scratch: ProductScratch,
    out_updates: Array,
    out_exact_scores: Array | None,
    out_head: Array,
) -> tuple[int, int]:
    """Score each target against the items before it, and write (item, key) updates.

    `user_entries` maps each entry of `by_target` to its entry in `by_user`, whose rows are sorted.
    Other threads raise `thresholds` concurrently; a stale one only admits more updates. Return the
    update count and the next target, which is less than `stop` if `out_updates` is full.
    `out_exact_scores` receives the updates' float64 scores.
    """
    by_target, by_user, scores, update_count = inputs.by_target, inputs.by_user, scratch.scores, 0
    for target in range(start, stop):
        if update_count + target + k > len(out_updates):
            return update_count, target
        row_start, row_stop = by_target.starts[target], by_target.stops[target]
        users, stops = by_target.columns[row_start:], user_entries[row_start:]
        weights, zero = by_target.values[row_start:row_stop], np.int64(0)
        term_count = multiply_row(
            users, weights, by_user, stops, factors, target, scratch, zero, zero - 1
        )
        columns, column_thresholds = scratch.all_columns[:target], thresholds
        if term_count != DENSE_ROW:
            columns, column_thresholds = scratch.columns[:term_count], scratch.maxima
            for index in range(term_count):
                column_thresholds[index] = thresholds[columns[index]]
        score_row(inputs, target, columns, zero, term_count, scratch, out_head)
        first_update = update_count
        for block_start in range(0, len(columns), LANES):
            mask = compare_lanes(scores, column_thresholds, block_start, len(columns))
            while mask:
                index = block_start + count_trailing_zeros(mask)
                out_updates[update_count, 0] = columns[index]
                out_updates[update_count, 1] = pack_key(scores[index], np.uint32(target))
                update_count += 1
                mask &= mask - 1
        key_count = select_top_keys(
            scores, columns, k, thresholds[target], scratch.maxima, scratch.keys
        )
        for index in range(key_count):
            out_updates[update_count + index, 0] = target
            out_updates[update_count + index, 1] = scratch.keys[index]
        update_count += key_count
        if key_count == k:
            thresholds[target] = unpack_score(scratch.keys[key_count - 1])
        if out_exact_scores is not None:
            other_items = scratch.keys[: update_count - first_update]
            for index in range(len(other_items)):
                update = first_update + index
                item, key = out_updates[update, 0], out_updates[update, 1]
                other_items[index] = unpack_column(key) if item == target else item
            compute_exact_scores(
                inputs, target, term_count, scratch, other_items, out_exact_scores[first_update:]
            )
        if term_count == DENSE_ROW:
            clear_totals(scratch.dense_totals[:target], scratch.empty_total[0])
    return update_count, stop


@subroutine
def _truncate_buffer(buffers: TopKeyBuffers, exact_scores: Array | None, item: int, k: int) -> None:
    keys, scratch_keys = buffers.keys[item], buffers.scratch_keys[: buffers.counts[item]]
    key_count = np.uint64(0)
    for index in range(len(scratch_keys)):
        scratch_keys[index] = keys[index]
    partition_keys(scratch_keys, k)
    min_key = scratch_keys[k - 1]
    for index in range(len(scratch_keys)):
        key = keys[key_count] = keys[index]
        if exact_scores is not None:
            exact_scores[item, key_count] = exact_scores[item, index]
        key_count += np.uint64(key >= min_key)
    buffers.counts[item], buffers.thresholds[item] = k, unpack_score(min_key)


@kernel
def merge_updates(
    updates: Array,
    update_exact_scores: Array,
    buffers: TopKeyBuffers,
    exact_scores: Array | None,
    out: NeighborGraph,
    is_final: bool,
) -> None:
    """Append `updates` to `buffers`. If `is_final`, write each item's top keys to `out`.

    The caller holds a lock. `exact_scores` has the shape of `buffers.keys`, and holds the float64
    score of each key.
    """
    k, capacity = out.columns.shape[1], buffers.keys.shape[1]
    for index in range(len(updates)):
        if index + _PREFETCH_DISTANCE < len(updates):
            prefetch_item = updates[index + _PREFETCH_DISTANCE, 0]
            prefetch(buffers.keys, prefetch_item * capacity + buffers.counts[prefetch_item])
        item = updates[index, 0]
        buffers.keys[item, buffers.counts[item]] = updates[index, 1]
        if exact_scores is not None:
            exact_scores[item, buffers.counts[item]] = update_exact_scores[index]
        buffers.counts[item] += 1
        if buffers.counts[item] == capacity:
            _truncate_buffer(buffers, exact_scores, item, k)
    for item in range(len(buffers.counts) if is_final else 0):
        if buffers.counts[item] > k:
            _truncate_buffer(buffers, exact_scores, item, k)
        write_neighbors(buffers.keys[item, : buffers.counts[item]], item, out)
