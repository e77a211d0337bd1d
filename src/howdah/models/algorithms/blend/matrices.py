"""The stacked item-by-item matrices."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.sequences import REPEATS, USERS, mark_common_entries
from howdah.compute.top_products import multiply_top
from howdah.core.options import ModelOptions
from howdah.core.parallel import map_row_slices
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.log_loader import PartitionedLog
from howdah.data.partitioning import collect_partitions
from howdah.data.protocols import Dataset, Engine, uses_partitions
from howdah.models.algorithms.base import FitCache
from howdah.models.algorithms.blend.sampling import UserSequences
from howdah.models.algorithms.blend.text import SELF_WEIGHT, TextFitter
from howdah.models.algorithms.blend.transitions import fit_transitions
from howdah.models.algorithms.item_matrix import compute_blocks
from howdah.models.algorithms.ridge import fit_ridge_weights
from howdah.models.histories import Histories
from howdah.models.parameters import RowBlock, stack_blocks
from howdah.models.signals import (
    BORROWED_COLUMNS,
    BORROWED_ROWS,
    BROWSING,
    CONTENT,
    MATRIX_COUNT,
    REPEAT,
    RIDGE,
    TRANSITION,
    TWO_HOP,
)

_FIRST_HOP_LENGTH, _SECOND_HOP_LENGTH, _TWO_HOP_LENGTH = 20, 30, 50
_REPEAT_SMOOTHING = 5  # in rows


class StackedMatrices(NamedTuple):
    blocks: Dataset[RowBlock]
    scales: Array  # of each matrix; it makes the row maximum, averaged over users' items, 1


@dataclass(frozen=True)
class MatrixFitter:
    log: PartitionedLog
    histories: Dataset[Histories]
    options: ModelOptions
    item_count: int  # with the items that are only in the catalog
    uses_order: bool
    text: TextFitter | None
    is_for_users: bool  # otherwise only similar items are listed

    def fit_matrices(
        self,
        users: Dataset[UserSequences],
        statistics: Array,
        cache: FitCache,
        *,
        is_final: bool = True,
    ) -> StackedMatrices:
        """Fit to `users`, which hold some of the histories' rows, and have these `statistics`."""
        engine, item_count, user_counts = self.log.engine, len(statistics), statistics[:, USERS]
        training = self.histories.map_zipped(users, partial(_select_entries, item_count=item_count))
        ridge = fit_ridge_weights(self.log, training, self.options, cache).persist()
        del training
        repeat = engine.distribute([RowBlock(0, _fit_repeat_rates(statistics))])
        matrices = {RIDGE: ridge, REPEAT: repeat, BROWSING: repeat}
        if self.uses_order and self.is_for_users:
            matrices[TRANSITION] = cache.get_or_compute(
                "transitions",
                self.options.binary,
                lambda: fit_transitions(
                    engine, users.map(lambda u: u.sequences), user_counts
                ).persist(),
            )
            matrices[TWO_HOP] = _fit_two_hops(engine, ridge, item_count).persist()
        if new_count := self.item_count - item_count:
            matrices = {
                index: append_empty_rows(engine, blocks, item_count, new_count)
                for index, blocks in matrices.items()
            }
        if self.text:
            matrices |= self.text.neighbor_matrices
            if is_final and self.is_for_users:  # calibration does not use them
                matrices[BORROWED_COLUMNS] = self.text.fit_borrowed_columns(ridge)
        empty = engine.distribute([RowBlock(0, SparseMatrix.create_empty(self.item_count))])
        parts = [matrices.get(index, empty) for index in range(MATRIX_COUNT)]
        blocks = reduce(lambda first, second: first.concatenate(second), parts)
        maxima = np.concatenate(collect_partitions(blocks, _find_row_maxima))
        if not uses_partitions(engine):
            blocks = engine.distribute([RowBlock(0, stack_blocks(list(blocks.iterate())))])
        scales = _compute_scales(
            maxima.reshape(MATRIX_COUNT, -1), np.pad(user_counts, (0, new_count))
        )
        scales[BORROWED_ROWS] = scales[CONTENT] or 1
        scales[BORROWED_COLUMNS] = scales[RIDGE] or 1 / SELF_WEIGHT
        return StackedMatrices(blocks, scales)


def append_empty_rows(
    engine: Engine, blocks: Dataset[RowBlock], first_row: int, count: int
) -> Dataset[RowBlock]:
    padding = RowBlock(first_row, SparseMatrix.create_empty(count))
    return blocks.concatenate(engine.distribute([padding]))


def _select_entries(histories: Histories, users: UserSequences, item_count: int) -> SparseMatrix:
    """Return the distinct items of each sequence, sorted."""
    matrix = histories.rows.matrix.with_values(NO_VALUES)
    mask = np.empty(len(matrix.columns), np.bool_)

    def mark_slice(rows: slice) -> None:
        pair = matrix.select_rows(rows), users.sequences.matrix.select_rows(rows)
        mark_common_entries(*pair, np.zeros(item_count, np.bool_), mask)

    map_row_slices(mark_slice, matrix)
    return matrix.filter_entries(mask)


def _fit_repeat_rates(statistics: Array) -> SparseMatrix:
    """The diagonal of the root of each item's share of repeated rows, pulled towards the mean."""
    repeat_counts, row_counts = (
        statistics[:, REPEATS],
        statistics[:, REPEATS] + statistics[:, USERS],
    )
    mean_rate = (repeat_counts.sum() + 1) / (row_counts.sum() + 1)
    rates = (repeat_counts + _REPEAT_SMOOTHING * mean_rate) / (row_counts + _REPEAT_SMOOTHING)
    diagonal = SparseMatrix.from_single_entries(np.arange(len(rates)))
    return diagonal.with_values(np.sqrt(rates).astype(np.float32))


def _fit_two_hops(engine: Engine, ridge: Dataset[RowBlock], item_count: int) -> Dataset[RowBlock]:
    """The root of the product of W's largest entries with themselves."""

    def select_largest(block: RowBlock) -> RowBlock:
        identity = SparseMatrix.from_single_entries(np.arange(block.matrix.row_count))
        largest = multiply_top(identity, block.matrix, item_count, _SECOND_HOP_LENGTH)
        return RowBlock(block.first_row, largest)

    hops = ridge.map(select_largest).broadcast(stack_blocks)

    def multiply_rows(rows: slice) -> SparseMatrix:
        first = hops.value.select_rows(rows).truncate_rows(_FIRST_HOP_LENGTH)
        diagonal = SparseMatrix.from_single_entries(np.arange(rows.start, rows.stop))
        product = multiply_top(first, hops.value, item_count, _TWO_HOP_LENGTH, diagonal)
        product = product.to_contiguous()
        return product.with_values(np.sqrt(product.values))

    return compute_blocks(engine, item_count, _TWO_HOP_LENGTH, multiply_rows)


def _find_row_maxima(block: RowBlock) -> Array:
    """NaN for an empty row."""
    matrix = block.matrix.to_contiguous()
    maxima, is_filled = np.full(matrix.row_count, np.nan), matrix.lengths > 0
    maxima[is_filled] = np.maximum.reduceat(matrix.values, matrix.starts[is_filled])
    return maxima


def _compute_scales(maxima: Array, user_counts: Array) -> Array:
    weights = (user_counts + 1e-9) * ~np.isnan(maxima)
    means = (np.nan_to_num(maxima) * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-30)
    scales: Array = np.divide(1, means, out=np.zeros(len(means)), where=means > 1e-9)
    return scales
