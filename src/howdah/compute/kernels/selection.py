"""Top-k selection.

A key packs a positive float32 score into its high 32 bits and an inverted column into its low 32.
Descending keys are thus in the one total order: by descending score, then by ascending column.
"""

import numpy as np

from howdah.compute.kernels.bits import (
    bitcast_to_float32,
    bitcast_to_int,
    count_set_bits,
    count_trailing_zeros,
)
from howdah.compute.kernels.compilation import subroutine
from howdah.compute.kernels.simd import compare_lanes, update_lane_maxima
from howdah.compute.kernels.sizes import LANES
from howdah.core.sparse import Array

MIN_SCORE = np.float32(1e-37)
_MAX_COLUMN = 0xFFFFFFFF
_MAX_INT32 = 0x7FFFFFFF  # exceeds the bits of any score
_BISECTION_STEPS = 10


@subroutine
def pack_key(score: float, column: int) -> int:
    return np.int64(bitcast_to_int(score)) << 32 | _MAX_COLUMN - np.int64(column)


@subroutine
def unpack_column(key: int) -> int:
    return np.uint32(_MAX_COLUMN - (key & _MAX_COLUMN))


@subroutine
def unpack_score(key: int) -> float:
    return bitcast_to_float32(key >> 32)


@subroutine
def partition_keys(keys: Array, k: int) -> None:
    """Quickselect: move the `k` largest of distinct `keys` to the front, the smallest one last."""
    low, high = 0, len(keys) - 1
    while low < high:
        median = (low + high) >> 1
        if (keys[low] > keys[median]) == (keys[low] < keys[high]):
            median = low
        elif (keys[high] > keys[median]) == (keys[high] < keys[low]):
            median = high
        pivot, keys[median] = keys[median], keys[high]
        span, larger_count = keys[low:high], np.uint64(0)
        for index in range(len(span)):  # branchless: a branch would be mispredicted half the time
            key = span[index]
            span[index] = span[larger_count]
            span[larger_count] = key
            larger_count += np.uint64(key > pivot)
        pivot_index = low + np.int64(larger_count)
        keys[high] = keys[pivot_index]
        keys[pivot_index] = pivot
        if pivot_index >= k - 1:
            high = pivot_index - 1
        if pivot_index <= k - 1:
            low = pivot_index + 1


@subroutine
def _bisect_threshold(maxima: Array, k: int, min_score: float) -> float:
    """Return a tight lower bound on the k-th largest of `maxima`, which are all >= `min_score`."""
    low, high = np.int32(_MAX_INT32), bitcast_to_int(min_score)
    for index in range(len(maxima)):
        bits = bitcast_to_int(maxima[index])
        low, high = min(low, bits), max(high, bits)
    for _ in range(_BISECTION_STEPS):
        middle, count = low + (high - low + 1 >> 1), 0
        for start in range(0, len(maxima), LANES):
            mask = compare_lanes(maxima, bitcast_to_float32(middle), start, len(maxima))
            count += count_set_bits(mask)
        low, high = (middle, high) if count >= k else (low, middle)
    return bitcast_to_float32(low)


@subroutine
def select_top_keys(
    scores: Array, columns: Array, k: int, min_score: float, maxima: Array, out_keys: Array
) -> int:
    """Write the keys of the `k` largest scores that are >= `min_score`, and return their count.

    If the count is `k`, the smallest key is last. `scores` may be read up to LANES elements past
    `len(columns)`. `maxima` is scratch.
    """
    score_count, group_count = len(columns), (k + (k >> 1) + LANES) & -LANES
    if score_count >= 2 * group_count:
        # The k-th largest group maximum is a tight lower bound on the k-th largest score.
        for group in range(group_count):
            maxima[group] = min_score
        group = 0
        for start in range(0, score_count - LANES + 1, LANES):
            update_lane_maxima(maxima, group, scores, start)
            group = group + LANES if group + LANES < group_count else 0
        min_score = _bisect_threshold(maxima[:group_count], k, min_score)
    key_count, min_key = np.int64(0), np.int64(0)
    for start in range(0, score_count, LANES):
        mask = compare_lanes(scores, min_score, start, score_count)
        while mask:
            index = np.uint64(start + count_trailing_zeros(mask))
            key = out_keys[np.uint64(key_count)] = pack_key(scores[index], columns[index])
            key_count += key > min_key
            mask &= mask - 1
        if key_count >= 2 * group_count:  # many scores are tied
            partition_keys(out_keys[:key_count], k)
            key_count, min_key = np.int64(k), out_keys[k - 1]
    if key_count >= k:
        partition_keys(out_keys[:key_count], k)
    return min(key_count, k)


@subroutine
def sort_keys(keys: Array) -> None:
    """Shellsort, in descending order."""
    gap = len(keys)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for index in range(gap, len(keys)):
            key, insert_index = keys[index], index
            while insert_index >= gap and keys[insert_index - gap] < key:
                keys[insert_index] = keys[insert_index - gap]
                insert_index -= gap
            keys[insert_index] = key
