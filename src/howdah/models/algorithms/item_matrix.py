"""Item-by-item matrices that are partitioned into blocks of rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from operator import add, itemgetter

import numpy as np

from howdah.compute.sparse_ops import group_by_key, transpose_matrix
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.protocols import Dataset, Engine, uses_partitions
from howdah.models.parameters import RowBlock

BLOCK_ENTRIES = 1 << 22  # the driver holds one block at a time


def compute_blocks(
    engine: Engine, row_count: int, row_length: int, compute_rows: Callable[[slice], SparseMatrix]
) -> Dataset[RowBlock]:
    step = row_count
    if uses_partitions(engine):
        step = min(BLOCK_ENTRIES // row_length + 1, math.ceil(row_count / engine.parallelism))
    spans = [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]
    return engine.distribute(spans).map(lambda span: RowBlock(span.start, compute_rows(span)))


def transpose_blocks(blocks: Dataset[RowBlock], size: int) -> Dataset[RowBlock]:
    """Transpose a `size` by `size` matrix."""
    if blocks.partition_count == 1:
        return blocks.map(lambda block: RowBlock(0, transpose_matrix(block.matrix, size)))
    blocks = blocks.persist()
    lengths = blocks.aggregate(
        lambda block: np.bincount(block.matrix.to_contiguous().columns, minlength=size), add
    )
    # Popular items have long columns, so the new blocks are cut by entry count.
    cuts = np.cumsum(lengths).searchsorted(np.arange(BLOCK_ENTRIES, lengths.sum(), BLOCK_ENTRIES))
    spans = [slice(*bounds) for bounds in pairwise(sorted({0, *cuts.tolist(), size}))]

    def split_block(block: RowBlock) -> Iterator[tuple[int, tuple[int, Array, Array, Array]]]:
        transposed = transpose_matrix(block.matrix, size)
        for index, span in enumerate(spans):
            part = transposed.select_rows(span).to_contiguous()
            columns = part.columns + np.uint32(block.first_row)
            yield index, (block.first_row, part.get_row_indices(), columns, part.values)

    def join_parts(index: int, messages: Iterable[tuple[int, Array, Array, Array]]) -> RowBlock:
        span, parts = spans[index], sorted(messages, key=itemgetter(0))
        rows, columns, values = (np.concatenate([part[i] for part in parts]) for i in (1, 2, 3))
        return RowBlock(span.start, group_by_key(rows, span.stop - span.start, columns, values))

    return blocks.shuffle(split_block, len(spans)).map_indexed(join_parts)
