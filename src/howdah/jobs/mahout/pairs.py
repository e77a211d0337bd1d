"""The similarity matrix in Mahout's output format: each pair once, sorted by id.

Pairs are range-partitioned by the item whose id sorts first, and each partition is then sorted and
formatted independently, by a thread or a Spark task.
"""

from collections.abc import Iterable, Iterator
from itertools import batched, chain, pairwise
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.kernels import pairs as kernels
from howdah.compute.kernels.pairs import Pairs
from howdah.compute.kernels.sizes import COPY_BLOCK_BYTES
from howdah.compute.kernels.strings import StringArray
from howdah.core.ids import IdMap
from howdah.core.parallel import map_ordered, map_slices
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Dataset
from howdah.io.formats.encoders import EncodedRows, escape_column, format_java_floats
from howdah.models.parameters import RowBlock

_PAIRS_PER_PARTITION = 1 << 17
_PAIRS_PER_SLICE = 1 << 21
_MAX_PARTITION_COUNT = 1024
_OUTPUT_CHUNK_BYTES = 2 << 20
_MAX_SCORE_LENGTH = len("-1.2345678901234567E-100")


def format_similarities(
    log: PartitionedLog, similarities: Dataset[RowBlock]
) -> Dataset[Iterator[EncodedRows]]:
    """Each output part consists of consecutive pair partitions, which sort within the cache."""
    part_count = log.partitions.partition_count
    pair_count = similarities.aggregate(lambda block: int(block.matrix.lengths.sum()), add)
    per_part = min(pair_count // part_count // _PAIRS_PER_PARTITION + 1, _MAX_PARTITION_COUNT)
    partitioner = log.engine.broadcast(PairPartitioner.create(log.items, part_count * per_part))

    def split_block(block: RowBlock) -> Iterator[tuple[int, tuple[Pairs, ...]]]:
        for partitions in partitioner.value.partition_slices(block.matrix, block.first_row):
            yield from enumerate(batched(partitions, per_part, strict=True))

    def format_part(messages: Iterable[tuple[Pairs, ...]]) -> Iterator[EncodedRows]:
        format_lines, partitions = partitioner.value.format_lines, zip(*messages, strict=True)
        return chain.from_iterable(map_ordered(lambda parts: list(format_lines(parts)), partitions))

    return similarities.shuffle(split_block, part_count).map(format_part)


class PairPartitioner(NamedTuple):
    sorted_ids: StringArray  # escaped for output
    max_line_bytes: int  # includes the padding that `write_lines` needs
    item_keys: Array  # `partition << 32 | rank`, where the rank indexes `sorted_ids`
    partition_count: int

    @classmethod
    def create(cls, items: IdMap, partition_count: int) -> PairPartitioner:
        order, ranks = items.argsort_ids(), np.arange(len(items))
        # The distribution function of the lower of two uniform ranks balances the partitions.
        quantiles = 1 - (1 - ranks / len(items)) ** 2
        partitions = np.minimum(quantiles * partition_count, partition_count - 1).astype(int)
        item_keys = np.empty(len(items), np.int64)
        item_keys[order] = partitions << 32 | ranks
        sorted_ids = StringArray.from_series(escape_column(items.texts.gather(order)))
        max_id_bytes = int(np.diff(sorted_ids.offsets).max())
        max_line_bytes = 2 * max_id_bytes + _MAX_SCORE_LENGTH + len("\t\t\n") + COPY_BLOCK_BYTES
        return cls(sorted_ids, max_line_bytes, item_keys, partition_count)

    def partition_pairs(self, matrix: SparseMatrix, first_row: int) -> list[Pairs]:
        """Return each partition's entries of `matrix`, whose row 0 is item `first_row`."""
        count, stops = int(matrix.lengths.sum()), np.zeros(self.partition_count, np.int64)
        pairs = Pairs(np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count))
        kernels.partition_entries(matrix, first_row, self.item_keys, stops, pairs)
        return [pairs.select_range(*bounds) for bounds in pairwise([0, *stops.tolist()])]

    def partition_slices(self, matrix: SparseMatrix, first_row: int) -> list[list[Pairs]]:
        """Return the results of `partition_pairs` for slices of `matrix`, run on all threads."""
        entry_count = max(int(matrix.lengths.sum()), 1)
        return map_slices(
            lambda rows: self.partition_pairs(matrix.select_rows(rows), first_row + rows.start),
            matrix.row_count,
            max(1, matrix.row_count * _PAIRS_PER_SLICE // entry_count),
        )

    def format_lines(self, parts: Iterable[Pairs]) -> Iterator[EncodedRows]:
        """Sort, deduplicate and format the one or more `parts` of one partition."""
        pairs = _sort_pairs(Pairs(*map(np.concatenate, zip(*parts, strict=True))))
        score_indices = np.empty(len(pairs.scores), np.uint32)
        score_cache = np.zeros(1 << kernels.SCORE_CACHE_BITS, np.uint32)
        pair_count, score_count = kernels.deduplicate_pairs(pairs, score_cache, score_indices)
        scores = StringArray.from_series(format_java_floats(pl.Series(pairs.scores[:score_count])))
        indexed_pairs, start = pairs._replace(scores=score_indices), 0
        while start < pair_count:
            remaining = indexed_pairs.select_range(start, pair_count)
            buffer = np.empty(_OUTPUT_CHUNK_BYTES + self.max_line_bytes, np.uint8)
            line_count, byte_count = kernels.write_lines(
                self.sorted_ids, scores, remaining, _OUTPUT_CHUNK_BYTES, buffer
            )
            start += line_count
            yield EncodedRows(line_count, buffer[:byte_count].data)


def _sort_pairs(pairs: Pairs) -> Pairs:
    """Radix sort by low rank, then by high rank. Overwrites `pairs`."""
    if not len(pairs.scores):
        return pairs
    buffer = Pairs(*map(np.empty_like, pairs))
    for get_ranks in (attrgetter("high_ranks"), attrgetter("low_ranks")):
        min_rank, max_rank = get_ranks(pairs).min(), get_ranks(pairs).max()
        for shift in range(0, int(max_rank - min_rank).bit_length(), kernels.RADIX_BITS):
            cursors = np.zeros(1 << kernels.RADIX_BITS, np.int64)
            kernels.sort_by_digit(pairs, get_ranks(pairs) - min_rank, shift, cursors, buffer)
            pairs, buffer = buffer, pairs
    return pairs
