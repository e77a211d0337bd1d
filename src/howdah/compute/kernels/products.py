"""One row of a sparse product, which both fitting and scoring compute.

An item's neighbors are the largest entries of its row of XᵀX, and a user's recommendations are the
largest entries of their row of XW. A row with many terms is accumulated in a dense array. A row
with few is stored as a term list, and each column's terms are then summed into its last term.

Stamps detect repeated columns. Term t replaces its column's stamp with `base + t`, and `base`
increases from row to row, so a stale stamp is less than `base` and needs no clearing. A term thus
costs one random access to a large array, where accumulating and then gathering would cost two.
"""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.bits import count_trailing_zeros
from howdah.compute.kernels.compilation import subroutine
from howdah.compute.kernels.simd import compare_lanes, prefetch
from howdah.compute.kernels.sizes import CACHE_LINE_ELEMENTS, LANES
from howdah.core.sparse import Array, SparseMatrix

SPARSE_COST_RATIO = 5  # the cost of a listed term, relative to an element of a dense row
DENSE_ROW = -1  # returned instead of a term count
PINNED_BASE = 1 << 30  # the stamp base of pinned terms
_PREFETCH_DISTANCE = 3  # in rows
_PREFETCH_LINE_COUNT = 8  # after this many cache lines, the hardware prefetcher takes over


class ProductScratch(NamedTuple):
    """One thread's buffers. Callers reset `dense_totals` to `empty_total` after each dense row."""

    dense_totals: Array
    empty_total: Array  # one element: 0, or -0.0 so that a float sum of 0 differs from no terms
    all_columns: Array
    stamps: Array
    stamp_bases: Array  # of the last row and of the next
    # The term list:
    columns: Array
    sparse_totals: Array
    previous_stamps: Array  # the stamp that each term replaced
    statistics: Array
    # For selection:
    scores: Array
    maxima: Array
    keys: Array

    @classmethod
    def create(cls, column_count: int, dtype: type) -> ProductScratch:
        capacity = 2 * column_count + LANES  # untouched pages use no memory
        empty_total: Array = np.full(1, -0.0).astype(dtype)
        return cls(
            dense_totals=np.full(column_count + LANES, empty_total),
            empty_total=empty_total,
            all_columns=np.arange(column_count, dtype=np.uint32),
            stamps=np.zeros(column_count, np.int32),
            stamp_bases=np.ones(2, np.int64),
            columns=np.empty(capacity, np.uint32),
            sparse_totals=np.empty(capacity, dtype),
            previous_stamps=np.empty(capacity, np.int32),
            statistics=np.empty(capacity, np.float64),
            scores=np.empty(capacity, np.float32),
            maxima=np.empty(capacity, np.float32),
            keys=np.empty(capacity, np.int64),
        )


@subroutine
def _prefetch_entry(matrix: SparseMatrix, factors: Array | None, entry: int) -> None:
    prefetch(matrix.columns, entry)
    if factors is not None:
        prefetch(factors, entry)


@subroutine
def compute_term(weight: float, factors: Array | None, entry: int) -> float:
    return weight if factors is None else weight * factors[entry]


@subroutine
def multiply_row(
    rows: Array,
    weights: Array,
    matrix: SparseMatrix,
    stops: Array | None,
    factors: Array | None,
    column_count: int,
    scratch: ProductScratch,
    pinned_count: int,
    pinned_index: int,
) -> int:
    """Sum `weights[i]` times row `rows[i]` of `matrix`, over all weights.

    Return the length of the term list, or DENSE_ROW if the result is in `scratch.dense_totals`.
    `stops[i]` truncates row `rows[i]`. Entries count as 1 unless there are `factors`. Elements of
    `rows` past `len(weights)` belong to later calls, and are only prefetched. The first
    `pinned_count` terms already hold row `rows[pinned_index]`.
    """
    entry_count, term_count, totals = 0, pinned_count, scratch.dense_totals
    for index in range(len(weights)):
        stop = matrix.stops[rows[index]] if stops is None else stops[index]
        entry_count += stop - matrix.starts[rows[index]]
    is_dense = entry_count * SPARSE_COST_RATIO > column_count and not pinned_count
    for index in range(len(weights)):
        if index == pinned_index:
            continue
        prefetch_index = min(index + _PREFETCH_DISTANCE, len(rows) - 1)
        prefetch_start = matrix.starts[rows[prefetch_index]]
        prefetch_stop = (
            matrix.stops[rows[prefetch_index]] if stops is None else stops[prefetch_index]
        )
        start, weight = matrix.starts[rows[index]], weights[index]
        stop = matrix.stops[rows[index]] if stops is None else stops[index]
        if is_dense:
            # One prefetch per cache line, because a burst of them would stall the additions.
            while stop - start >= CACHE_LINE_ELEMENTS:
                _prefetch_entry(matrix, factors, prefetch_start)
                for offset in range(CACHE_LINE_ELEMENTS):
                    entry = np.uint64(start + offset)
                    totals[matrix.columns[entry]] += compute_term(weight, factors, entry)
                start = start + CACHE_LINE_ELEMENTS
                prefetch_start = min(prefetch_start + CACHE_LINE_ELEMENTS, prefetch_stop)
            _prefetch_entry(matrix, factors, prefetch_start)
            _prefetch_entry(
                matrix, factors, min(prefetch_start + CACHE_LINE_ELEMENTS, prefetch_stop)
            )
            for entry in range(np.uint64(start), np.uint64(stop)):
                totals[matrix.columns[entry]] += compute_term(weight, factors, entry)
        else:
            for line in range(_PREFETCH_LINE_COUNT):
                _prefetch_entry(
                    matrix, factors, min(prefetch_start + line * CACHE_LINE_ELEMENTS, prefetch_stop)
                )
            for offset in range(stop - start):
                term, entry = np.uint64(term_count + offset), np.uint64(start + offset)
                scratch.columns[term] = matrix.columns[entry]
                scratch.sparse_totals[term] = compute_term(weight, factors, entry)
            term_count += stop - start
    if is_dense:
        return DENSE_ROW
    _merge_duplicate_terms(scratch, pinned_count, term_count)
    return term_count


@subroutine
def _merge_duplicate_terms(scratch: ProductScratch, pinned_count: int, term_count: int) -> None:
    """Leave each column's total in its last term, and `empty_total` in its other terms."""
    stamps, totals = scratch.stamps, scratch.sparse_totals
    previous_stamps, bases = scratch.previous_stamps, scratch.stamp_bases
    if bases[1] + term_count >= PINNED_BASE:  # overflow: reset every stamp that is not pinned
        for column in range(len(stamps)):
            stamps[column] *= stamps[column] >= PINNED_BASE
        bases[1] = 1
    base = bases[0] = bases[1]
    bases[1] += term_count
    for term in range(np.uint64(pinned_count), np.uint64(term_count)):
        column = scratch.columns[term]
        previous_stamps[term], stamps[column] = stamps[column], base + np.int64(term)
    for start in range(pinned_count, term_count, LANES):
        mask = compare_lanes(previous_stamps, base, start, term_count)
        while mask:
            term = np.uint64(start + count_trailing_zeros(mask))
            previous_term = _decode_stamp(previous_stamps[term], base)
            totals[term] += totals[previous_term]
            totals[previous_term] = scratch.empty_total[0]
            mask &= mask - 1


@subroutine
def _decode_stamp(stamp: int, base: int) -> int:
    """Return the index of the term that wrote `stamp`. A stale stamp wraps to a huge index."""
    return np.uint64(stamp - (PINNED_BASE if stamp >= PINNED_BASE else base))


@subroutine
def get_total_index(column: int, term_count: int, scratch: ProductScratch) -> int:
    """Return the index of a column's total, or `term_count` if the term list lacks the column.

    `term_count` is the result of `multiply_row`.
    """
    if term_count == DENSE_ROW:
        return np.uint64(column)
    return min(_decode_stamp(scratch.stamps[column], scratch.stamp_bases[0]), np.uint64(term_count))


@subroutine
def pin_columns(columns: Array, scratch: ProductScratch, previous_count: int) -> None:
    """Reserve the first terms of later rows for `columns`, and release the previous ones."""
    for term in range(previous_count):
        scratch.stamps[scratch.columns[term]] = 0
    for term in range(len(columns)):
        scratch.columns[term], scratch.stamps[columns[term]] = columns[term], PINNED_BASE + term


@subroutine
def restore_pinned_stamps(scratch: ProductScratch, pinned_count: int, term_count: int) -> None:
    """Restore the stamps of the pinned columns that the last row replaced."""
    for start in range(pinned_count, term_count, LANES):
        mask = compare_lanes(scratch.previous_stamps, PINNED_BASE, start, term_count)
        while mask:
            term = np.uint64(start + count_trailing_zeros(mask))
            scratch.stamps[scratch.columns[term]] = scratch.previous_stamps[term]
            mask &= mask - 1


@subroutine
def clear_totals(totals: Array, empty_total: float) -> None:
    for column in range(len(totals)):
        totals[column] = empty_total
