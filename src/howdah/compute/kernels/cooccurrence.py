"""Exact counts of the baskets that two items share, one row of XᵀX at a time."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel
from howdah.compute.kernels.simd import prefetch
from howdah.core.sparse import Array, SparseMatrix

_PREFETCH_DISTANCE = 8  # in baskets
_DENSE_SCAN_RATIO = 4  # a row with more than 1 / this terms per item is collected by a dense scan


class PairScoring(NamedTuple):
    """A pair's score is its count, divided by its second item's divisor, times its row's factor."""

    min_count: int
    divisors: Array
    row_factors: Array


@kernel
def count_pairs(
    items: Array,
    by_item: SparseMatrix,
    baskets: SparseMatrix,
    scoring: PairScoring,
    totals: Array,
    out: SparseMatrix,
    out_counts: Array,
) -> None:
    """Write a row of scores for each of `items`, without the item itself. Rows are not sorted.

    Row r of `by_item` has the baskets of `items[r]`. `totals` is zeroed, with an element for each
    item. `out` needs one entry more than it receives.
    """
    length, min_count = np.uint64(0), scoring.min_count
    for row in range(len(items)):
        rows, term_count = by_item.columns[by_item.starts[row] : by_item.stops[row]], 0
        for index in range(len(rows)):
            # A basket costs two dependent cache misses, which take longer than its additions.
            prefetch(baskets.starts, rows[min(index + 2 * _PREFETCH_DISTANCE, len(rows) - 1)])
            next_basket = rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]
            prefetch(baskets.columns, baskets.starts[next_basket])
            prefetch(baskets.columns, baskets.stops[next_basket] - 1)
            start, stop = baskets.starts[rows[index]], baskets.stops[rows[index]]
            term_count += stop - start
            for entry in range(np.uint64(start), np.uint64(stop)):
                totals[baskets.columns[entry]] += 1
        totals[items[row]] = 0
        out.starts[row] = length
        if term_count * _DENSE_SCAN_RATIO > len(totals):
            for item in range(len(totals)):
                out.columns[length], out_counts[length] = item, totals[item]
                length += np.uint64(totals[item] >= min_count)
                totals[item] = 0
        else:
            for index in range(len(rows)):
                start, stop = baskets.starts[rows[index]], baskets.stops[rows[index]]
                for entry in range(np.uint64(start), np.uint64(stop)):
                    column = baskets.columns[entry]
                    out.columns[length], out_counts[length] = column, totals[column]
                    length += np.uint64(totals[column] >= min_count)
                    totals[column] = 0
        out.stops[row] = length
        for entry in range(out.starts[row], out.stops[row]):
            ratio = out_counts[entry] / scoring.divisors[out.columns[entry]]
            out.values[entry] = ratio * scoring.row_factors[row]


@kernel
def look_up_counts(
    pairs: SparseMatrix, counts: Array, columns: Array, totals: Array, out: Array
) -> None:
    """Write the count of each of `columns[row]` in that row of `pairs`. `totals` is zeroed."""
    for row in range(len(columns)):
        for entry in range(pairs.starts[row], pairs.stops[row]):
            totals[pairs.columns[entry]] = counts[entry]
        for index in range(columns.shape[1]):
            out[row, index] = totals[columns[row, index]]
        for entry in range(pairs.starts[row], pairs.stops[row]):
            totals[pairs.columns[entry]] = 0
