"""Neighborhood ridge: EASE (Steck, 2019), solved for each item over its neighbors alone.

With X the user-item matrix, d a user's item count and p an item's user count:

    G = Xᵀ diag(d^-user_damping) X
    N = the neighbors i of j with the largest G[i,j] / √p[i]
    (G[N,N] + diag(penalty + shrinkage G[i,i])) w = G[N,j]
    W[i,j] = w[i] (p[i] / p[j])^item_damping

The code works on C[i,j] = G[i,j] / √(p[i] p[j]), which is what the search returns. G[N,N] is exact
among the HEAD_SIZE most popular items. Elsewhere it is read from the neighbor lists, and is 0 for a
pair that is in neither item's list. An item outside the head with at most MAX_RARE_USERS users does
not repay those lookups, so its neighbors are assumed to co-occur only through it.
"""

from collections.abc import Iterator
from operator import add
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels import measures, regression
from howdah.compute.kernels.neighbors import NeighborGraph
from howdah.compute.kernels.selection import MIN_SCORE
from howdah.compute.neighbor_search import Similarity
from howdah.compute.sparse_ops import count_keys, sum_by_key
from howdah.core.options import ModelOptions
from howdah.core.parallel import run_ranges
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Broadcast, Dataset
from howdah.models.algorithms.base import (
    FitCache,
    FitContext,
    FitResult,
    TuningMove,
    generate_binary_moves,
    generate_half_life_moves,
)
from howdah.models.algorithms.item_matrix import compute_blocks, transpose_blocks
from howdah.models.algorithms.partitioned_search import (
    NeighborSearch,
    SearchInput,
    search_partitions,
    stack_graph_blocks,
)
from howdah.models.algorithms.reshaping import reshape_weights
from howdah.models.algorithms.training_data import build_training_matrix, prepare_training_data
from howdah.models.parameters import RowBlock

HEAD_SIZE = 4096
# A history's cost is quadratic, and one this long is a bot's. Its most popular items are kept.
MAX_HISTORY_LENGTH = 10_000
MAX_RARE_USERS = 5
TOLERANCE = 1e-2
_SPARSE_USERS_PER_ITEM = 30


class Ridge:
    ranks_by_popularity = False

    def fit(self, log: PartitionedLog, options: ModelOptions, context: FitContext) -> FitResult:
        data = prepare_training_data(log, options, "percentile")
        matrices = data.histories.map(build_training_matrix)
        return FitResult(data, fit_ridge_weights(log, matrices, options, context.cache))

    def generate_tuning_moves(self, log: Interactions, is_time_split: bool) -> Iterator[TuningMove]:
        yield from generate_binary_moves(log)
        yield from generate_half_life_moves(log, is_time_split)
        yield from generate_ridge_moves(log)


def generate_ridge_moves(log: Interactions) -> Iterator[TuningMove]:
    yield [
        [{"penalty": 3.0, "shrinkage": 0.3}, {"penalty": 1.0, "shrinkage": 0.3}],
        [{"penalty": 30.0}],
    ]
    yield [[{"item_damping": -0.15}], [{"item_damping": 0.15}]]
    yield [[{"user_damping": 0.25}]]
    yield [[{"neighbors": 200}]]
    # Smoothing helps only on sparse logs, and it flattens the weights.
    is_sparse = len(log) < _SPARSE_USERS_PER_ITEM * len(log.items)
    yield [[{"smoothing": 0.5, "sharpness": 1.2}]] * is_sparse + [[{"sharpness": 1.2}]]


class _ItemTotals(NamedTuple):
    user_counts: Array  # p
    diagonal: Array  # G[i,i]


def fit_ridge_weights(
    log: PartitionedLog, matrices: Dataset[SparseMatrix], options: ModelOptions, cache: FitCache
) -> Dataset[RowBlock]:
    """Return W for user-item `matrices` with sorted rows."""
    engine, item_count, user_damping = log.engine, len(log.items), options.user_damping
    inputs = matrices.map(lambda part: _truncate_histories(part, user_damping))
    sums = inputs.aggregate(lambda part: _sum_item_totals(part, item_count), add)
    totals = engine.broadcast(_ItemTotals(sums[0].astype(np.int64), sums[1]))
    # The entry count tells whether `binary` has changed the training matrix.
    search_key = options.neighbors, user_damping, sums[0].sum()

    def solve_blocks() -> Dataset[RowBlock]:
        graph = cache.get_or_compute(
            "search", search_key, lambda: _search_graph(log, inputs, totals, options.neighbors)
        )
        return compute_blocks(
            engine,
            item_count,
            options.neighbors,
            lambda targets: _solve_targets(graph.value, totals.value, options, targets),
        )

    solve_key = *search_key, options.penalty, options.shrinkage, options.item_damping
    weights = cache.get_or_compute(
        "solve", solve_key, lambda: transpose_blocks(solve_blocks(), item_count), capacity=2
    )
    return reshape_weights(engine, weights, item_count, options)


def _truncate_histories(matrix: SparseMatrix, user_damping: float) -> SearchInput:
    user_weights = np.maximum(matrix.lengths, 1) ** -float(user_damping)
    return SearchInput(matrix.truncate_rows(MAX_HISTORY_LENGTH).to_contiguous(), user_weights)


def _sum_item_totals(part: SearchInput, item_count: int) -> Array:
    weights = np.repeat(np.asarray(part.user_weights, np.float32), part.matrix.lengths)
    columns = part.matrix.columns
    return np.array([count_keys(columns, item_count), sum_by_key(columns, item_count, weights)])


def _search_graph(
    log: PartitionedLog, inputs: Dataset[SearchInput], totals: Broadcast[_ItemTotals], k: int
) -> Broadcast[NeighborGraph]:
    def create_similarity(user_weights: Array | None) -> Similarity:
        user_counts, diagonal = totals.value
        # Fixed point, with the smallest unit that keeps the largest sum within an int32.
        unit = 2.0 ** np.ceil(np.log2(max(diagonal.max(), 1) * 1.5) - 31)
        fixed_weights = np.maximum(np.rint(user_weights / unit), 1).astype(np.int32)
        measure = measures.Measure(measures.PRODUCT, unit, MIN_SCORE, np.empty(0))
        return Similarity(measure, np.maximum(user_counts, 1) ** -0.5, fixed_weights)

    search = NeighborSearch(create_similarity, k, min(HEAD_SIZE, len(log.items)))
    return search_partitions(log, inputs, search).broadcast(stack_graph_blocks)


def _solve_targets(
    graph: NeighborGraph, totals: _ItemTotals, options: ModelOptions, targets: slice
) -> SparseMatrix:
    """Return some rows of W transposed."""
    user_counts = np.maximum(totals.user_counts, 1)
    diagonals = (options.penalty + (1 + options.shrinkage) * totals.diagonal) / user_counts
    scales = user_counts ** (options.item_damping - 0.5)
    is_rare = (user_counts <= MAX_RARE_USERS) & (np.arange(len(user_counts)) >= len(graph.head))
    self_scores = totals.diagonal / user_counts * is_rare
    item_arrays = np.array([diagonals, scales, self_scores], np.float32)
    counts, columns = graph.counts[targets], graph.columns[targets]
    weights = np.zeros(columns.shape, np.float32)

    def solve_range(start: int, stop: int, scratch: regression.RegressionScratch) -> None:
        diagonals, scales, self_scores = item_arrays
        first, last = targets.start + start, targets.start + stop
        regression.solve_neighborhoods(
            graph,
            diagonals,
            scales,
            self_scores,
            TOLERANCE,
            first,
            last,
            scratch,
            weights[start:stop],
        )

    run_ranges(
        "Solving",
        np.where(is_rare[targets], 10, 5 * counts) * counts + 100,
        solve_range,
        lambda: regression.RegressionScratch.create(len(user_counts), columns.shape[1]),
    )
    return SparseMatrix.from_padded(counts, columns, weights)
