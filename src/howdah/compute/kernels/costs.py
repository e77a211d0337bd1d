"""The number of terms in each row of a sparse product."""

import numpy as np

from howdah.compute.kernels.compilation import kernel
from howdah.core.sparse import Array, SparseMatrix


@kernel
def count_terms(
    left: SparseMatrix, right_lengths: Array, out_term_counts: Array, out_largest_entries: Array
) -> None:
    """Sum `right_lengths` over each row's columns, and find the entry with the largest length."""
    for row in range(len(left.starts)):
        term_count, max_length, largest_entry = 0, 0, np.uint64(left.starts[row])
        for entry in range(np.uint64(left.starts[row]), np.uint64(left.stops[row])):
            length = right_lengths[left.columns[entry]]
            largest_entry = entry if length >= max_length else largest_entry
            term_count, max_length = term_count + length, max(max_length, length)
        out_term_counts[row], out_largest_entries[row] = term_count, largest_entry
