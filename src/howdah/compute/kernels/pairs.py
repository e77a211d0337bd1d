"""Partitioning, sorting and formatting the item pairs of a similarity matrix."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.bits import bitcast_to_int
from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.compute.kernels.simd import copy_block, prefetch
from howdah.compute.kernels.sizes import COPY_BLOCK_BYTES
from howdah.compute.kernels.strings import StringArray
from howdah.core.sparse import Array, SparseMatrix

RADIX_BITS = 11
SCORE_CACHE_BITS = 16
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # Fibonacci hashing: every input bit affects the high bits
_PREFETCH_DISTANCE = 8
_TAB, _LINE_FEED = b"\t\n"


class Pairs(NamedTuple):
    """Scored pairs of items. An item's rank is its index in the sorted ids."""

    low_ranks: Array
    high_ranks: Array
    scores: Array

    def select_range(self, start: int, stop: int) -> Pairs:
        return Pairs(*(column[start:stop] for column in self))


@subroutine
def _convert_counts_to_starts(counts: Array) -> None:
    start = 0
    for index in range(len(counts)):
        start, counts[index] = start + counts[index], start


@kernel
def partition_entries(
    matrix: SparseMatrix, first_row: int, item_keys: Array, cursors: Array, out: Pairs
) -> None:
    """Group the entries of `matrix` by the partition of their lower-ranked item.

    An item's key is `partition << 32 | rank`. `cursors` starts as zeros, and ends as the stop
    offset of each partition.
    """
    for row in range(len(matrix.starts)):
        row_key = item_keys[first_row + row]
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.stops[row])):
            cursors[np.uint64(min(row_key, item_keys[matrix.columns[entry]]) >> 32)] += 1
    _convert_counts_to_starts(cursors)
    for row in range(len(matrix.starts)):
        row_key = item_keys[first_row + row]
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.stops[row])):
            column_key = item_keys[matrix.columns[entry]]
            partition = np.uint64(min(row_key, column_key) >> 32)
            out_index = np.uint64(cursors[partition])
            cursors[partition] += 1
            out.low_ranks[out_index] = min(row_key, column_key)
            out.high_ranks[out_index] = max(row_key, column_key)
            out.scores[out_index] = matrix.values[entry]


@kernel
def sort_by_digit(pairs: Pairs, keys: Array, shift: int, cursors: Array, out: Pairs) -> None:
    """Run one pass of a radix sort by `keys`. `cursors` holds a zero for each digit value."""
    mask = len(cursors) - 1
    for index in range(len(keys)):
        cursors[np.uint64(keys[index] >> shift & mask)] += 1
    _convert_counts_to_starts(cursors)
    for index in range(len(keys)):
        digit = np.uint64(keys[index] >> shift & mask)
        out_index = np.uint64(cursors[digit])
        cursors[digit] += 1
        out.low_ranks[out_index], out.high_ranks[out_index] = (
            pairs.low_ranks[index],
            pairs.high_ranks[index],
        )
        out.scores[out_index] = pairs.scores[index]


@kernel
def deduplicate_pairs(
    pairs: Pairs, score_cache: Array, out_score_indices: Array
) -> tuple[int, int]:
    """Move the distinct sorted `pairs` and their scores to the front, and return both counts.

    Formatting a score is slow, so a score found in the direct-mapped `score_cache` is not stored
    again. `out_score_indices` receives the index of each pair's score.
    """
    pair_count = score_count = np.uint64(0)
    last_key = np.int64(-1)
    for index in range(len(pairs.scores)):
        low_rank, high_rank = pairs.low_ranks[index], pairs.high_ranks[index]
        score = pairs.scores[index]
        score_hash = np.uint64(bitcast_to_int(score)) * np.uint64(_HASH_MULTIPLIER)
        slot = score_hash >> np.uint64(64 - SCORE_CACHE_BITS)
        pairs.scores[score_count] = score
        score_index = score_cache[slot] if pairs.scores[score_cache[slot]] == score else score_count
        pairs.low_ranks[pair_count], pairs.high_ranks[pair_count] = low_rank, high_rank
        score_cache[slot] = out_score_indices[pair_count] = score_index
        key = np.int64(low_rank) << 32 | np.int64(high_rank)
        pair_count += np.uint64(key != last_key)
        score_count += np.uint64(score_index == score_count)
        last_key = key
    return pair_count, score_count


@subroutine
def _append_field(strings: StringArray, index: int, terminator: int, out: Array, size: int) -> int:
    start = strings.offsets[index]
    length = strings.offsets[np.uint64(index + 1)] - start
    for offset in range(0, length, COPY_BLOCK_BYTES):
        copy_block(out, size + offset, strings.data, start + offset)
    out[np.uint64(size + length)] = terminator
    return size + length + 1


@kernel
def write_lines(
    ids: StringArray, scores: StringArray, pairs: Pairs, target_size: int, out: Array
) -> tuple[int, int]:
    """Write lines until `out` holds `target_size` bytes, and return the line and byte counts.

    `pairs.scores` holds indices into `scores`. `out` has capacity for `target_size` bytes, one more
    line and COPY_BLOCK_BYTES.
    """
    size, last_row = np.int64(0), len(pairs.high_ranks) - 1
    for row in range(last_row + 1):
        if size >= target_size:
            return row, size
        prefetch(ids.offsets, pairs.high_ranks[min(row + 2 * _PREFETCH_DISTANCE, last_row)])
        prefetch(ids.data, ids.offsets[pairs.high_ranks[min(row + _PREFETCH_DISTANCE, last_row)]])
        size = _append_field(ids, pairs.low_ranks[row], np.uint8(_TAB), out, size)
        size = _append_field(ids, pairs.high_ranks[row], np.uint8(_TAB), out, size)
        size = _append_field(scores, pairs.scores[row], np.uint8(_LINE_FEED), out, size)
    return last_row + 1, size
