"""The exact search for each item's nearest neighbors, on which the ridge and knn models build.

Three paths give the same result: whole rows, whole rows with anchors, and the lower triangle.
"""

import threading
from dataclasses import dataclass
from functools import partial

import numpy as np

from howdah.compute.cost_model import ProductCost, estimate_product_cost
from howdah.compute.kernels.measures import DISTANCES, Measure
from howdah.compute.kernels.neighbors import (
    NO_ANCHOR,
    Anchors,
    NeighborGraph,
    SearchInputs,
    search_rows,
)
from howdah.compute.kernels.products import SPARSE_COST_RATIO, ProductScratch
from howdah.compute.kernels.sizes import LANES
from howdah.compute.kernels.triangle import TopKeyBuffers, merge_updates, search_triangle
from howdah.compute.sparse_ops import take_values, transpose_matrix
from howdah.core import memory
from howdah.core.messages import OptionRef
from howdah.core.parallel import run_ranges
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix

# Below this many terms, the anchor and triangle paths save less than their setup costs.
_LARGE_SEARCH_TERMS = 500_000_000
_TRIANGLE_TERMS_PER_NEIGHBOR = 300
_NEIGHBOR_COST = 20  # of selecting one neighbor, in updates
_STAGE_LABEL = "Finding neighbors"


@dataclass(frozen=True)
class Similarity:
    """A `measure` over two items' statistics and a total over their shared users.

    With int32 `user_weights`, the total is their sum, which is exact in any order. Without, it is
    the float64 sum of the products of the matrix's values.
    """

    measure: Measure
    item_statistics: Array
    user_weights: Array | None


def search_neighbors(
    by_user: SparseMatrix,
    similarity: Similarity,
    k: int,
    *,
    head_size: int = 0,
    exact: bool = False,
) -> NeighborGraph:
    """Find each item's `k` nearest neighbors in a contiguous matrix with sorted rows.

    The graph's `head` covers the first `head_size` items. With `exact`, scores are float64.
    """
    item_count = len(similarity.item_statistics)
    if _should_search_triangle(by_user, item_count, k):
        return _search_lower_triangle(by_user, similarity, k, head_size, exact)
    items, head_shape = (by_user, similarity.item_statistics), (head_size, head_size)
    return search_neighbors_between(
        items, items, np.arange(item_count), similarity, k, head_shape, exact
    )


def search_neighbors_between(
    targets: tuple[SparseMatrix, Array],
    candidates: tuple[SparseMatrix, Array],
    self_columns: Array,
    similarity: Similarity,
    k: int,
    head_shape: tuple[int, int],
    exact: bool,
) -> NeighborGraph:
    """Find each target's `k` nearest candidates.

    `targets` and `candidates` are each a matrix over the same users, and its items' statistics.
    `self_columns` has each target's own column among the candidates, or -1.
    """
    (targets_by_user, target_statistics), (by_user, statistics) = targets, candidates
    by_target = transpose_matrix(targets_by_user, len(target_statistics))
    by_target = _apply_user_weights(by_target, similarity)
    inputs = _build_inputs(by_target, target_statistics, by_user, statistics, similarity)
    factors = by_user.values if similarity.user_weights is None else None
    graph = _allocate_graph(inputs, k, head_shape)
    exact_scores = np.zeros(graph.scores.shape) if exact else None
    if exact_scores is not None:  # to save memory, they overwrite each row's float32 scores
        graph = graph._replace(scores=exact_scores.view(np.float32))
    product_cost = estimate_product_cost(by_target, by_user)
    costs = product_cost.costs + _NEIGHBOR_COST * k
    anchors = _find_anchors(by_target, product_cost, by_user.lengths, len(statistics))

    def search_range(start: int, stop: int, scratch: ProductScratch) -> None:
        search_rows(
            inputs, factors, self_columns, anchors, start, stop, scratch, graph, exact_scores
        )

    create_scratch = partial(ProductScratch.create, len(statistics), by_target.values.dtype.type)
    run_ranges(_STAGE_LABEL, costs[anchors.target_order], search_range, create_scratch)
    return graph if exact_scores is None else graph._replace(scores=exact_scores)


def merge_neighbor_graphs(first: NeighborGraph, second: NeighborGraph, k: int) -> NeighborGraph:
    """Keep the top `k` of two graphs that have the same targets and disjoint candidates."""
    columns = np.hstack([first.columns, second.columns])
    scores = np.hstack([first.scores, second.scores])
    # These ascend as the kernels' keys descend. Padding has score 0, so it sorts last.
    keys = columns - (scores.astype(np.float32).view(np.int32).astype(np.int64) << 32)
    top_indices = np.argsort(keys, axis=1)[:, :k]
    return NeighborGraph(
        np.minimum(first.counts + second.counts, k),
        np.take_along_axis(columns, top_indices, 1),
        np.take_along_axis(scores, top_indices, 1),
        first.head,
    )


def _count_search_terms(user_lengths: Array) -> float:
    return float(np.square(user_lengths, dtype=np.float64).sum())


def _should_search_triangle(by_user: SparseMatrix, item_count: int, k: int) -> bool:
    min_term_count = max(_LARGE_SEARCH_TERMS, _TRIANGLE_TERMS_PER_NEIGHBOR * k * item_count)
    return _count_search_terms(by_user.lengths) >= min_term_count


def _apply_user_weights(by_target: SparseMatrix, similarity: Similarity) -> SparseMatrix:
    if similarity.user_weights is None:
        return by_target.with_values(by_target.values.astype(np.float64, copy=False))
    return by_target.with_values(take_values(similarity.user_weights, by_target.columns))


def _build_inputs(
    by_target: SparseMatrix,
    target_statistics: Array,
    by_user: SparseMatrix,
    statistics: Array,
    similarity: Similarity,
) -> SearchInputs:
    boundaries = np.flatnonzero(np.diff(statistics, prepend=np.nan))
    block_starts = np.arange(0, len(statistics), LANES)
    first_runs = np.searchsorted(boundaries, block_starts, "right") - 1
    last_runs = np.searchsorted(boundaries, block_starts + LANES - 1, "right") - 1
    run_starts = np.where(first_runs == last_runs, boundaries[first_runs], len(statistics))
    return SearchInputs(
        by_target,
        target_statistics,
        by_user.with_values(NO_VALUES),
        statistics,
        run_starts.astype(np.uint32),
        similarity.measure,
    )


def _allocate_graph(inputs: SearchInputs, k: int, head_shape: tuple[int, int]) -> NeighborGraph:
    shape = len(inputs.target_statistics), max(1, min(k, len(inputs.candidate_statistics)))
    # Only ridge requests a head, and it also needs memory to solve and transpose the graph.
    bytes_per_neighbor = 24 if head_shape[0] else 8
    memory.require_memory(
        shape[0] * shape[1] * bytes_per_neighbor, "Fitting", t"fewer {OptionRef('neighbors')}"
    )
    return NeighborGraph(
        counts=np.zeros(shape[0], np.int64),
        columns=np.zeros(shape, np.uint32),
        scores=np.zeros(shape, np.float32),
        head=np.zeros(head_shape, np.float32),
    )


def _find_anchors(
    by_target: SparseMatrix, product_cost: ProductCost, user_lengths: Array, column_count: int
) -> Anchors:
    no_anchors = Anchors(np.arange(by_target.row_count), np.full(by_target.row_count, NO_ANCHOR))
    term_counts, largest_entries = product_cost.term_counts, product_cost.largest_entries
    if _count_search_terms(user_lengths) < _LARGE_SEARCH_TERMS or not term_counts.any():
        return no_anchors
    users = by_target.columns.take(largest_entries, mode="clip").astype(np.int64)
    anchor_lengths = np.where(term_counts > 0, user_lengths[users], 0)  # an empty row has no user
    is_anchored = _mark_anchored_targets(anchor_lengths, term_counts, column_count)
    if not is_anchored.any():
        return no_anchors
    target_order = np.argsort(np.where(is_anchored, users, -1), kind="stable")
    return Anchors(target_order, np.where(is_anchored, largest_entries, NO_ANCHOR))


def _mark_anchored_targets(anchor_lengths: Array, term_counts: Array, column_count: int) -> Array:
    """Mark the targets whose anchor has over a third of their terms.

    Mark none if those anchors have under a third of all terms. An anchored row is always a term
    list, so it must be sparse enough to fit in the scratch.
    """
    is_sparse = term_counts * SPARSE_COST_RATIO <= column_count
    is_anchored: Array = (3 * anchor_lengths > term_counts) & is_sparse
    if 3.0 * anchor_lengths[is_anchored].sum(dtype=np.float64) < term_counts.sum():
        is_anchored[:] = False
    return is_anchored


def _search_lower_triangle(
    by_user: SparseMatrix, similarity: Similarity, k: int, head_size: int, exact: bool
) -> NeighborGraph:
    statistics, item_count = similarity.item_statistics, len(similarity.item_statistics)
    by_target = transpose_matrix(
        by_user.with_values(np.arange(len(by_user.columns), dtype=np.uint32)), item_count
    )
    user_entries, factors = by_target.values, None
    if similarity.user_weights is None:
        factors = by_user.values
        by_target = by_target.with_values(take_values(factors, user_entries))
    if item_count <= 1 << 16:  # memory bandwidth is the bottleneck
        by_user = by_user._replace(columns=by_user.columns.astype(np.uint16))
    by_target = _apply_user_weights(by_target, similarity)
    inputs = _build_inputs(by_target, statistics, by_user, statistics, similarity)
    graph = _allocate_graph(inputs, k, (head_size, head_size))
    k = graph.columns.shape[1]
    buffers = TopKeyBuffers(
        keys=np.empty((item_count, 2 * k), np.int64),
        counts=np.zeros(item_count, np.int64),
        thresholds=np.full(item_count + LANES, similarity.measure.min_score),
        scratch_keys=np.empty(2 * k, np.int64),
    )
    exact_scores = np.zeros(buffers.keys.shape) if exact else None
    buffers_lock = threading.Lock()
    # Thresholds rise fastest if high scores come first. Under a distance, rare items score highest.
    is_reversed = similarity.measure.formula in DISTANCES

    def search_range(start: int, stop: int, scratch: tuple[ProductScratch, Array, Array]) -> None:
        product, updates, update_scores = scratch
        start, stop = (item_count - stop, item_count - start) if is_reversed else (start, stop)
        outputs = updates, update_scores if exact else None, graph.head
        while start < stop:
            update_count, start = search_triangle(
                inputs, factors, user_entries, buffers.thresholds, k, start, stop, product, *outputs
            )
            with buffers_lock:
                merge_updates(
                    updates[:update_count], update_scores, buffers, exact_scores, graph, False
                )

    def create_scratch() -> tuple[ProductScratch, Array, Array]:
        product = ProductScratch.create(item_count, by_target.values.dtype.type)
        capacity = 4 * item_count
        return product, np.empty((capacity, 2), np.int64), np.empty(capacity)

    costs = estimate_product_cost(by_target, by_user).costs + _NEIGHBOR_COST * k
    run_ranges(_STAGE_LABEL, costs[::-1] if is_reversed else costs, search_range, create_scratch)
    merge_updates(np.empty((0, 2), np.int64), np.empty(0), buffers, exact_scores, graph, True)
    if exact_scores is None:
        return graph
    is_neighbor = np.arange(k) < graph.counts[:, None]
    return graph._replace(scores=exact_scores[:, :k] * is_neighbor)
