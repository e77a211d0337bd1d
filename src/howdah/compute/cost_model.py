"""Estimating the cost of a sparse product, to balance threads and to choose an algorithm."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.costs import count_terms
from howdah.core.parallel import map_row_slices
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix

_ENTRY_COST = 20  # of starting another row of `right`, in updates
_ENTRIES_PER_SLICE = 1 << 19


class ProductCost(NamedTuple):
    """Each array has one element for each row of `left @ right`."""

    term_counts: Array
    costs: Array  # in updates
    largest_entries: Array  # the entry of `left` with the most terms; undefined for an empty row


def estimate_product_cost(left: SparseMatrix, right: SparseMatrix) -> ProductCost:
    pattern, entry_counts = left.with_values(NO_VALUES), left.lengths
    right_lengths = right.lengths.astype(np.uint32)
    term_counts, largest_entries = np.empty((2, left.row_count), np.int64)

    def count_slice(rows: slice) -> None:
        count_terms(
            pattern.select_rows(rows), right_lengths, term_counts[rows], largest_entries[rows]
        )

    map_row_slices(count_slice, left, _ENTRIES_PER_SLICE)
    return ProductCost(term_counts, term_counts + _ENTRY_COST * entry_counts, largest_entries)
