"""The neighbor search over a partitioned log.

Items are assigned round-robin to B groups, so each has its share of the popular ones. One task
compares two groups, and needs only their columns of the log: 2/B of it. Its totals are exact, so
each item's best neighbors are the best of its B partial lists.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.neighbors import NeighborGraph
from howdah.compute.neighbor_search import (
    Similarity,
    merge_neighbor_graphs,
    search_neighbors,
    search_neighbors_between,
)
from howdah.core import limits
from howdah.core.errors import DataError
from howdah.core.messages import OptionRef
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Dataset
from howdah.models.algorithms import item_matrix

_TASK_ENTRIES = 24_000_000
_MIN_GROUPS = 3


class SearchInput(NamedTuple):
    """One partition's users."""

    matrix: SparseMatrix
    user_weights: Array | None


@dataclass(frozen=True)
class NeighborSearch:
    create_similarity: Callable[[Array | None], Similarity]  # from the user weights
    k: int
    head_size: int = 0
    exact: bool = False


class GraphBlock(NamedTuple):
    """Consecutive rows of the neighbor lists or, in the last blocks, of the head."""

    first_row: int
    graph: NeighborGraph


def stack_graph_blocks(blocks: Sequence[GraphBlock]) -> NeighborGraph:
    if len(blocks) == 1:
        return blocks[0].graph
    return NeighborGraph(*map(np.concatenate, zip(*(b.graph for b in blocks), strict=True)))


def search_partitions(
    log: PartitionedLog, inputs: Dataset[SearchInput], search: NeighborSearch
) -> Dataset[GraphBlock]:
    item_count = len(log.items)
    if log.engine.is_distributed:
        _check_broadcast_size(item_count, search.k)
    if inputs.partition_count == 1:
        return inputs.map(partial(_search_whole_log, search))
    plan = _GridSearch.create(
        search, item_count, int(log.user_counts.sum()), log.engine.parallelism
    )
    tasks = inputs.map_indexed(plan.split_columns).shuffle(iter, len(plan.group_pairs))
    block_count = plan.list_block_count + math.ceil(search.head_size / plan.head_block_rows)
    results = tasks.map_indexed(plan.compare_groups).shuffle(iter, block_count)
    return results.map_indexed(plan.merge_block)


def _search_whole_log(search: NeighborSearch, log: SearchInput) -> GraphBlock:
    similarity = search.create_similarity(log.user_weights)
    graph = search_neighbors(
        log.matrix, similarity, search.k, head_size=search.head_size, exact=search.exact
    )
    return GraphBlock(0, graph)


def _check_broadcast_size(item_count: int, k: int) -> None:
    entry_count = item_count * min(k, item_count)
    if entry_count > limits.MAX_BROADCAST_ENTRIES:
        raise DataError(
            t"{item_count:,} items with {k:,} neighbors each make {entry_count:,} weights, and "
            t"every executor needs them all. The limit is {limits.MAX_BROADCAST_ENTRIES:,}. "
            t"Lower {OptionRef('neighbors')}."
        )


class _GroupColumns(NamedTuple):
    partition_index: int
    user_weights: Array | None
    arrays_by_group: dict[int, tuple[Array, Array, Array]]  # row lengths, columns and values


class _PartialResult(NamedTuple):
    target_group: int
    candidate_group: int
    graph: NeighborGraph


@dataclass(frozen=True)
class _GridSearch:
    search: NeighborSearch
    item_count: int
    group_count: int
    list_block_rows: int  # a multiple of group_count
    head_block_rows: int  # likewise

    @classmethod
    def create(
        cls, search: NeighborSearch, item_count: int, entry_count: int, parallelism: int
    ) -> _GridSearch:
        for_memory = math.ceil(2 * entry_count / _TASK_ENTRIES)
        groups = min(
            item_count, max(_MIN_GROUPS, for_memory, math.ceil(math.sqrt(2 * parallelism)))
        )
        list_rows = min(item_matrix.BLOCK_ENTRIES // search.k, item_count // parallelism)
        head_rows = item_matrix.BLOCK_ENTRIES // max(search.head_size, 1)
        rounded_up = (rows // groups * groups + groups for rows in (list_rows, head_rows))
        return cls(search, item_count, groups, *rounded_up)

    @property
    def list_block_count(self) -> int:
        return math.ceil(self.item_count / self.list_block_rows)

    @property
    def group_pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.group_count), 2))

    def split_columns(
        self, partition_index: int, partition: SearchInput
    ) -> Iterator[tuple[int, _GroupColumns]]:
        matrix, user_weights = partition
        columns, groups = np.divmod(matrix.columns, np.uint32(self.group_count))
        renumbered = matrix._replace(columns=columns)
        parts = (renumbered.filter_entries(groups == group) for group in range(self.group_count))
        arrays = [(part.lengths.astype(np.uint32), part.columns, part.values) for part in parts]
        for task, pair in enumerate(self.group_pairs):
            yield task, _GroupColumns(partition_index, user_weights, {g: arrays[g] for g in pair})

    def compare_groups(
        self, task: int, messages: Iterable[_GroupColumns]
    ) -> Iterator[tuple[int, _PartialResult]]:
        first, second = self.group_pairs[task]
        parts = sorted(messages, key=lambda part: part.partition_index)
        weights = [part.user_weights for part in parts if part.user_weights is not None]
        similarity = self.search.create_similarity(np.concatenate(weights) if weights else None)
        sides = {}
        for group in {first, second}:
            arrays = zip(*(part.arrays_by_group.pop(group) for part in parts), strict=True)
            statistics = similarity.item_statistics[group :: self.group_count].copy()
            sides[group] = SparseMatrix.from_lengths(*map(np.concatenate, arrays)), statistics
        for targets, candidates in {(first, second), (second, first)}:
            row_count = len(sides[targets][1])
            self_columns = np.arange(row_count) if targets == candidates else np.full(row_count, -1)
            head_rows, head_columns = (
                len(range(group, self.search.head_size, self.group_count))
                for group in (targets, candidates)
            )
            graph = search_neighbors_between(
                sides[targets],
                sides[candidates],
                self_columns,
                similarity,
                self.search.k,
                (head_rows, head_columns),
                self.search.exact,
            )
            graph.columns[:] = graph.columns * self.group_count + candidates
            for block, part in self._split_graph(graph):
                yield block, _PartialResult(targets, candidates, part)

    def _split_graph(self, graph: NeighborGraph) -> Iterator[tuple[int, NeighborGraph]]:
        empty = NeighborGraph(*(array[:0].copy() for array in graph))
        step = self.list_block_rows // self.group_count
        for block, start in enumerate(range(0, len(graph.counts), step)):
            counts, columns, scores = (array[start : start + step].copy() for array in graph[:3])
            yield block, NeighborGraph(counts, columns, scores, empty.head)
        step = self.head_block_rows // self.group_count
        for block, start in enumerate(range(0, len(graph.head), step), self.list_block_count):
            yield block, empty._replace(head=graph.head[start : start + step].copy())

    def merge_block(self, block: int, parts: Iterable[_PartialResult]) -> GraphBlock:
        stride, k = self.group_count, self.search.k
        if block >= self.list_block_count:
            head_start = (block - self.list_block_count) * self.head_block_rows
            graph = self._create_graph(
                0, min(self.head_block_rows, self.search.head_size - head_start)
            )
            for targets, candidates, part in parts:
                graph.head[targets::stride, candidates::stride] = part.head
            return GraphBlock(self.item_count, graph)
        best: dict[int, NeighborGraph] = {}
        for targets, _, part in parts:
            best[targets] = (
                merge_neighbor_graphs(best[targets], part, k) if targets in best else part
            )
        first_row = block * self.list_block_rows
        graph = self._create_graph(min(self.list_block_rows, self.item_count - first_row), 0)
        for targets, part in best.items():
            for destination, source in zip(graph[:3], part[:3], strict=True):
                destination[targets::stride] = source
        return GraphBlock(first_row, graph)

    def _create_graph(self, list_rows: int, head_rows: int) -> NeighborGraph:
        shape = list_rows, min(self.search.k, self.item_count)
        return NeighborGraph(
            np.zeros(list_rows, np.int64),
            np.zeros(shape, np.uint32),
            np.zeros(shape, np.float64 if self.search.exact else np.float32),
            np.zeros((head_rows, self.search.head_size), np.float32),
        )
