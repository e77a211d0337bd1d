"""The two passes of a counting sort, and a gather."""

import numpy as np

from howdah.compute.kernels.compilation import kernel
from howdah.core.sparse import Array, SparseMatrix


@kernel
def count_columns(matrix: SparseMatrix, counts: Array) -> None:
    for row in range(len(matrix.starts)):
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.stops[row])):
            counts[matrix.columns[entry]] += 1


@kernel
def scatter_entries(
    matrix: SparseMatrix,
    first_row: int,
    labels: Array,
    cursors: Array,
    out_labels: Array,
    out_values: Array,
) -> None:
    """Write each entry's label, and its value if any, at its column's cursor, and advance that.

    If `labels` is empty, an entry's label is `first_row` plus its row index.
    """
    has_labels, has_values = len(labels) > 0, len(matrix.values) > 0
    for row in range(len(matrix.starts)):
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.stops[row])):
            out_index = np.uint64(cursors[matrix.columns[entry]])
            cursors[matrix.columns[entry]] += 1
            out_labels[out_index] = labels[entry] if has_labels else np.uint32(first_row + row)
            if has_values:
                out_values[out_index] = matrix.values[entry]


@kernel
def gather_values(source: Array, indices: Array, out: Array) -> None:
    for entry in range(len(indices)):
        out[entry] = source[indices[entry]]
