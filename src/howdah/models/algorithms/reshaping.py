"""Post-processing a solved W: shortening rows, adding second-order neighbors, and sharpening."""

import numpy as np

from howdah.compute.sparse_ops import group_by_key
from howdah.compute.top_products import argsort_scores, multiply_top
from howdah.core.options import ModelOptions
from howdah.core.sparse import SparseMatrix
from howdah.data.protocols import Dataset, Engine
from howdah.models.algorithms.item_matrix import compute_blocks
from howdah.models.parameters import RowBlock, stack_blocks

_SMOOTHED_ENTRIES_PER_NEIGHBOR = 1.5
_MAX_ROW_LENGTH = 16_384  # with the default number of neighbors; it grows with more
_LONG_ROW_DIVISOR = 4


def reshape_weights(
    engine: Engine, weights: Dataset[RowBlock], item_count: int, options: ModelOptions
) -> Dataset[RowBlock]:
    smoothing, sharpness = options.smoothing, float(options.sharpness)
    max_length = _MAX_ROW_LENGTH * max(1, options.neighbors // ModelOptions.neighbors)
    weights = weights.map(lambda block: _shorten_long_rows(block, max_length))
    if smoothing:
        whole = weights.broadcast(stack_blocks)
        k = min(int(_SMOOTHED_ENTRIES_PER_NEIGHBOR * options.neighbors), item_count)
        weights = compute_blocks(
            engine, item_count, k, lambda rows: _smooth_rows(whole.value, smoothing, k, rows)
        )
    return (
        weights if sharpness == 1 else weights.map(lambda block: _sharpen_block(block, sharpness))
    )


def _sharpen_block(block: RowBlock, sharpness: float) -> RowBlock:
    matrix = block.matrix.to_contiguous()
    values = np.copysign(np.abs(matrix.values) ** sharpness, matrix.values)
    return RowBlock(block.first_row, matrix.with_values(values))


def _smooth_rows(weights: SparseMatrix, smoothing: float, k: int, rows: slice) -> SparseMatrix:
    """Return the `k` largest off-diagonal entries in some rows of W + smoothing W²."""
    selected = weights.select_rows(rows).to_contiguous()
    items = np.arange(weights.row_count, dtype=np.uint32)[rows]
    identity = SparseMatrix.from_single_entries(items)
    # Row i is the list of a user who has i, and each neighbor of i at a lower weight.
    histories = group_by_key(
        np.concatenate([identity.get_row_indices(), selected.get_row_indices()]),
        len(items),
        np.concatenate([items, selected.columns]),
        np.concatenate([identity.values, selected.values * np.float32(smoothing)]),
    )
    return multiply_top(histories, weights, weights.row_count, k, identity)


def _shorten_long_rows(block: RowBlock, max_length: int) -> RowBlock:
    """An item that nearly everyone has, such as a carrier bag, is a neighbor of nearly all items.

    Every history would walk its whole row, so only the largest weights of such a row are kept.
    """
    long_rows = np.flatnonzero(block.matrix.lengths > max_length)
    if not len(long_rows):
        return block
    matrix = block.matrix.to_contiguous()
    mask = np.ones(len(matrix.columns), np.bool_)
    for start, stop in zip(matrix.starts[long_rows], matrix.stops[long_rows], strict=True):
        order = argsort_scores(np.abs(matrix.values[start:stop]))
        mask[start:stop][order[max_length // _LONG_ROW_DIVISOR :]] = False
    return RowBlock(block.first_row, matrix.filter_entries(mask))
