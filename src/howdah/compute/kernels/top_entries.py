"""Each row's entries with the largest absolute values."""

import numpy as np

from howdah.compute.kernels.compilation import kernel
from howdah.compute.kernels.selection import pack_key, partition_keys, unpack_score
from howdah.core.sparse import Array, SparseMatrix


@kernel
def mark_top_entries(
    matrix: SparseMatrix, k: int, start: int, stop: int, keys: Array, out_mask: Array
) -> None:
    """Mark the `k` entries of each row with the largest absolute values, and any tied with them.

    `keys` is int64 scratch, as long as the longest row.
    """
    for row in range(start, stop):
        values, threshold = matrix.values[matrix.starts[row] : matrix.stops[row]], np.float32(0)
        if len(values) > k:
            for index in range(len(values)):
                keys[index] = pack_key(abs(values[index]), np.uint32(index))
            partition_keys(keys[: len(values)], k)
            threshold = unpack_score(keys[k - 1])
        for index in range(len(values)):
            out_mask[matrix.starts[row] + index] = abs(values[index]) >= threshold
