"""Each path of the neighbor search against dense NumPy."""

from unittest.mock import patch

import numpy as np
import pytest

from howdah.compute import neighbor_search
from howdah.compute.kernels import measures
from howdah.compute.kernels.neighbors import NO_ANCHOR
from howdah.compute.kernels.products import PINNED_BASE, ProductScratch
from howdah.compute.kernels.selection import MIN_SCORE
from howdah.compute.neighbor_search import (
    Similarity,
    merge_neighbor_graphs,
    search_neighbors,
    search_neighbors_between,
)
from howdah.core import memory
from howdah.core.errors import HowdahError
from howdah.core.parallel import use_threads

from helpers.dense import select_top, to_dense
from helpers.matrices import create_random_matrix, to_sparse
from helpers.search_paths import SEARCH_PATHS, force_search_path

SHAPES = {"dense": (60, 40, 0.4), "sparse": (150, 700, 0.01), "tiny": (3, 2, 1)}


def create_case(dense, is_weighted):
    """Return a similarity and its dense scores: Euclidean if `is_weighted`, else Tanimoto."""
    pattern = 1.0 * (dense != 0)
    shared_counts = pattern.T @ pattern
    if is_weighted:
        formula, statistics, user_weights = measures.EUCLIDEAN, (dense**2).sum(0), None
        scores = 1 / (1 + np.sqrt(statistics[:, None] + statistics - 2 * dense.T @ dense))
    else:
        formula, statistics = measures.TANIMOTO, pattern.sum(0)
        user_weights = np.ones(len(dense), np.int32)
        scores = shared_counts / np.maximum(statistics[:, None] + statistics - shared_counts, 1)
    scores *= (shared_counts > 0) & ~np.eye(len(scores), dtype=bool)
    measure = measures.Measure(formula, 1.0, MIN_SCORE, np.empty(0))
    return Similarity(measure, statistics, user_weights), scores


def assert_top_scores(graph, scores, k):
    expected = np.zeros_like(scores)
    for row, row_scores in enumerate(scores):
        columns = select_top(row_scores, k)
        expected[row, columns] = row_scores[columns]
    actual = to_dense(graph.to_matrix(), len(scores))
    np.testing.assert_array_equal(actual, expected.astype(graph.scores.dtype))
    np.testing.assert_array_equal(graph.counts, (expected != 0).sum(1))


@pytest.mark.parametrize("path", SEARCH_PATHS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("exact", [False, True])
def test_search_finds_the_top_scores_and_the_head(path, shape, is_weighted, exact):
    dense = create_random_matrix(1, *SHAPES[shape])
    (similarity, scores), head_size = create_case(dense, is_weighted), dense.shape[1] // 2
    with force_search_path(path):
        graph = search_neighbors(to_sparse(dense), similarity, 7, head_size=head_size, exact=exact)
    assert graph.scores.dtype == (np.float64 if exact else np.float32)
    assert_top_scores(graph, scores, 7)
    expected_head = scores[:head_size, :head_size].astype(np.float32)
    np.testing.assert_array_equal(np.tril(graph.head), np.tril(expected_head))


def test_only_targets_dominated_by_one_user_are_anchored():
    dense = create_random_matrix(2, 150, 900, 0.004)
    dense[0, :120] = dense[1, 300:400] = 1
    similarity, scores = create_case(dense, is_weighted=False)
    with (
        patch.object(neighbor_search, "_LARGE_SEARCH_TERMS", 0),
        patch.object(neighbor_search, "search_rows", wraps=neighbor_search.search_rows) as spy,
    ):
        graph = search_neighbors(to_sparse(dense), similarity, 7)
    is_anchored = spy.call_args.args[3].entries != NO_ANCHOR
    assert is_anchored[:120].all()
    assert not is_anchored.all()
    assert_top_scores(graph, scores, 7)


@pytest.mark.parametrize("path", SEARCH_PATHS)
def test_stamp_counter_overflow_preserves_results(path, monkeypatch):
    dense = create_random_matrix(3, *SHAPES["sparse"])
    similarity, scores = create_case(dense, is_weighted=False)
    create_scratch, stamp_bases = ProductScratch.create, []

    def create_scratch_near_overflow(column_count, dtype):
        scratch = create_scratch(column_count, dtype)
        scratch.stamp_bases[:] = PINNED_BASE - 300
        stamp_bases.append(scratch.stamp_bases)
        return scratch

    monkeypatch.setattr(ProductScratch, "create", create_scratch_near_overflow)
    with force_search_path(path), use_threads(1):
        graph = search_neighbors(to_sparse(dense), similarity, 7)
    assert stamp_bases[0][1] < PINNED_BASE - 300  # the counter was reset
    assert_top_scores(graph, scores, 7)


@pytest.mark.parametrize("path", ["rows", "anchors"])
def test_merged_searches_of_candidate_blocks_equal_one_search(path):
    dense = create_random_matrix(4, *SHAPES["dense"])
    similarity, scores = create_case(dense, is_weighted=True)
    statistics, items, graphs = similarity.item_statistics, np.arange(dense.shape[1]), []
    for block in (items[:15], items[15:]):
        targets = to_sparse(dense), statistics
        candidates = to_sparse(dense[:, block]), statistics[block]
        self_columns = np.where(np.isin(items, block), items - block[0], -1)
        with force_search_path(path):
            graph = search_neighbors_between(
                targets, candidates, self_columns, similarity, 7, (0, 0), False
            )
        graphs.append(graph._replace(columns=block[graph.columns]))
    assert_top_scores(merge_neighbor_graphs(*graphs, 7), scores, 7)


def test_insufficient_memory_error_refers_to_the_neighbors_option(monkeypatch):
    monkeypatch.setattr(memory, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 0)
    dense = create_random_matrix(5, *SHAPES["dense"])
    with pytest.raises(HowdahError, match="fewer neighbors") as error:
        search_neighbors(to_sparse(dense), create_case(dense, is_weighted=False)[0], 7)
    assert "neighbors" in error.value.options


def test_force_search_path_fails_if_no_search_ran():
    with pytest.raises(AssertionError, match="Expected the rows path"), force_search_path("rows"):
        pass
