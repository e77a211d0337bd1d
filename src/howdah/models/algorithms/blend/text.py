"""The matrices that come from catalog text. docs/new-items.md has the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from howdah.compute.top_products import multiply_top
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Broadcast, Dataset
from howdah.models.algorithms.item_matrix import compute_blocks, transpose_blocks
from howdah.models.parameters import RowBlock, stack_blocks
from howdah.models.signals import BORROWED_ROWS, CONTENT, NEW_CONTENT
lazy from howdah.models.algorithms.content import (
    ItemVectors,
    find_content_neighbors,
    vectorize_items,
)

SELF_WEIGHT = 0.2  # the diagonal of W in a borrowed column
_CONTENT_LENGTH, _BORROWED_ROW_LENGTH, _BORROWED_COLUMN_LENGTH = 100, 50, 100
_LENDER_COUNT = 50  # the nearest items of the log, whose columns an item borrows
_LENDER_DAMPING = 0.2
_WARM_USER_COUNT = 5  # an item with this many users borrows nothing


@dataclass(frozen=True)
class TextFitter:
    log: PartitionedLog
    catalog: Catalog

    @cached_property
    def neighbor_matrices(self) -> dict[int, Dataset[RowBlock]]:
        """The matrices that hold the cosines of each item's nearest items, by stacking index."""
        vectors, shares = self._vectors, self._borrowed_shares
        log_item_count, item_count = len(self.log.items), len(self.catalog.item_ids)

        def find_neighbors(rows: slice) -> SparseMatrix:
            neighbors = find_content_neighbors(vectors.value, rows, item_count, _CONTENT_LENGTH)
            return neighbors.to_contiguous()

        def select_targets(block: RowBlock, *, is_new: bool) -> RowBlock:
            mask = (block.matrix.columns >= log_item_count) == is_new
            return RowBlock(block.first_row, block.matrix.filter_entries(mask))

        def select_borrowed_rows(block: RowBlock) -> RowBlock:
            row_shares = shares.value[block.first_row :][: block.matrix.row_count]
            rows = _scale_rows(block.matrix.truncate_rows(_BORROWED_ROW_LENGTH), row_shares)
            return RowBlock(block.first_row, rows)

        cosines = compute_blocks(
            self.log.engine, item_count, _CONTENT_LENGTH, find_neighbors
        ).persist()
        return {
            CONTENT: cosines.map(partial(select_targets, is_new=False)).persist(),
            NEW_CONTENT: cosines.map(partial(select_targets, is_new=True)).persist(),
            BORROWED_ROWS: cosines.map(select_borrowed_rows).persist(),
        }

    def fit_borrowed_columns(self, ridge: Dataset[RowBlock]) -> Dataset[RowBlock]:
        """Give each item with few users the weighted mean of its lenders' columns of W.

        `ridge` has a row for each item of the log.
        """
        engine, vectors, shares = self.log.engine, self._vectors, self._borrowed_shares
        log_item_count, item_count = len(self.log.items), len(self.catalog.item_ids)
        columns = transpose_blocks(ridge, log_item_count).broadcast(_stack_with_diagonal)
        damping = engine.broadcast(np.maximum(self.log.user_counts, 1) ** -_LENDER_DAMPING)
        first_borrower = int(np.append(shares.value > 0, True).argmax())

        def compute_columns(span: slice) -> SparseMatrix:
            targets = slice(min(max(span.start, first_borrower), span.stop), span.stop)
            padding = SparseMatrix.create_empty(targets.start - span.start)
            if targets.start == targets.stop:
                return padding
            lenders = find_content_neighbors(vectors.value, targets, log_item_count, _LENDER_COUNT)
            weights = _weigh_lenders(lenders.to_contiguous(), damping.value)
            diagonal = SparseMatrix.from_single_entries(np.arange(targets.start, targets.stop))
            means = multiply_top(
                weights, columns.value, item_count, _BORROWED_COLUMN_LENGTH, diagonal
            )
            return SparseMatrix.stack_rows([padding, _scale_rows(means, shares.value[targets])])

        transposed = compute_blocks(engine, item_count, _BORROWED_COLUMN_LENGTH, compute_columns)
        return transpose_blocks(transposed, item_count).persist()

    @cached_property
    def _vectors(self) -> Broadcast[ItemVectors]:
        return self.log.engine.broadcast(vectorize_items(self.catalog, self.catalog.text_columns))

    @cached_property
    def _borrowed_shares(self) -> Broadcast[Array]:
        """Users who dislike an item count too, so that a disliked item is not treated as new."""
        shares = np.ones(len(self.catalog.item_ids), np.float32)
        shares[: len(self.log.items)] = np.maximum(1 - self.log.user_counts / _WARM_USER_COUNT, 0)
        return self.log.engine.broadcast(shares)


def _stack_with_diagonal(blocks: Sequence[RowBlock]) -> SparseMatrix:
    identity = SparseMatrix.from_single_entries(np.arange(sum(b.matrix.row_count for b in blocks)))
    return stack_blocks([*blocks, RowBlock(0, identity.with_values(SELF_WEIGHT * identity.values))])


def _weigh_lenders(cosines: SparseMatrix, damping: Array) -> SparseMatrix:
    """Each lender has two entries: for its column of W, and for its diagonal stacked below."""
    rows, squares = cosines.get_row_indices(), cosines.values.astype(np.float64) ** 2
    weights = squares / np.bincount(rows, squares)[rows] * damping[cosines.columns]
    columns = cosines.columns.repeat(2)
    columns[1::2] += np.uint32(len(damping))
    return SparseMatrix.from_lengths(2 * cosines.lengths, columns, weights.astype("f4").repeat(2))


def _scale_rows(matrix: SparseMatrix, factors: Array) -> SparseMatrix:
    """A row whose factor is 0 becomes empty."""
    kept = matrix._replace(stops=np.where(factors > 0, matrix.stops, matrix.starts)).to_contiguous()
    return kept.with_values(kept.values * factors.repeat(kept.lengths))
