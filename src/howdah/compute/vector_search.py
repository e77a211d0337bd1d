"""Approximate nearest neighbors of unit vectors by cosine, in time linear in their count.

Each source examines a budget of candidates. It depends only on the number of vectors, so that the
result is the same for any slice and thread count, and it is large enough to make a small search
exact. Scores are always exact; a large search may miss some neighbors.
"""

import math
from functools import partial

import numpy as np

from howdah.compute.kernels.nearest_vectors import (
    DenseScratch,
    NearestVectors,
    SparseScratch,
    find_nearest_dense,
    find_nearest_sparse,
)
from howdah.compute.sparse_ops import group_by_key
from howdah.core.parallel import run_ranges
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix

_LABEL = "Comparing items"
_TOTAL_BUDGET = 250_000_000  # of all sources, unless the minimum for each exceeds it
_MIN_POSTINGS_BUDGET, _POSTINGS_PER_NEIGHBOR = 600, 6
_MIN_VECTOR_BUDGET, _VECTORS_PER_NEIGHBOR = 2048, 4
_EXTRA_SHORTLIST_SIZE = 50
_SAMPLES_PER_CLUSTER, _CLUSTERING_ITERATIONS = 32, 5


def search_sparse_vectors(
    vectors: SparseMatrix, sources: range, candidate_count: int, k: int
) -> SparseMatrix:
    """`vectors` is contiguous, with positive values and sorted rows. Rare terms are first."""
    term_count = int(vectors.columns.max(initial=0)) + 1
    postings = _build_postings(vectors, candidate_count, term_count)
    minimum = max(_MIN_POSTINGS_BUDGET, _POSTINGS_PER_NEIGHBOR * k)
    budget = max(minimum, _TOTAL_BUDGET // vectors.row_count)
    shortlist_size = max(k + _EXTRA_SHORTLIST_SIZE, budget // 16)
    longest_row, out = int(vectors.lengths.max()), NearestVectors.create(len(sources), k)

    def search_range(start: int, stop: int, scratch: SparseScratch) -> None:
        find_nearest_sparse(vectors, postings, budget, sources.start, start, stop, scratch, out)

    cost = min(budget, candidate_count * longest_row) * 4
    create_scratch = partial(SparseScratch.create, candidate_count, term_count, shortlist_size)
    run_ranges(_LABEL, np.full(len(sources), cost + 1), search_range, create_scratch)
    return SparseMatrix.from_padded(*out)


def _build_postings(vectors: SparseMatrix, candidate_count: int, term_count: int) -> SparseMatrix:
    """Return each term's candidates, by descending weight and then by ascending index."""
    rows = vectors.select_rows(slice(candidate_count)).get_row_indices()
    # The bits of a positive float32 are in the order of its value.
    keys = (~vectors.values[: len(rows)].view(np.uint32)).astype(np.uint64) << 32
    keys |= np.arange(len(rows), dtype=np.uint32)
    keys.sort()
    order = keys.astype(np.uint32)
    del keys
    return group_by_key(vectors.columns[order], term_count, rows[order], vectors.values[order])


def search_dense_vectors(
    vectors: Array, sources: range, candidate_count: int, k: int
) -> SparseMatrix:
    """Search the nearest k-means clusters of each source. A vector of zeros has no neighbors."""
    is_present = vectors.any(axis=1)
    candidates = np.flatnonzero(is_present[:candidate_count])
    minimum = max(_MIN_VECTOR_BUDGET, _VECTORS_PER_NEIGHBOR * k)
    budget = max(minimum, _TOTAL_BUDGET // len(vectors))
    span, rows = slice(sources.start, sources.stop), np.arange(len(sources))
    if len(candidates) <= budget:
        budget, probe_count = len(candidates), 1
        probes, clusters = _create_single_cluster(len(rows), candidates)
    else:
        centroids = _train_centroids(vectors, candidates)
        probe_count = min(len(centroids), 2 + 2 * budget * len(centroids) // len(candidates))
        nearest = _find_centroids(
            vectors[: max(candidate_count, span.stop)], centroids, probe_count
        )
        homes = np.ascontiguousarray(nearest.columns[:, 0])
        members = candidates.astype(np.uint32)
        clusters = group_by_key(homes[candidates], len(centroids), members, NO_VALUES)
        probes = SparseMatrix.from_padded(*nearest).select_rows(span)
        rows = np.argsort(homes[span], kind="stable")  # consecutive sources share cached candidates
    rows, out = rows[is_present[span][rows]], NearestVectors.create(len(sources), k)

    def search_range(start: int, stop: int, scratch: DenseScratch) -> None:
        find_nearest_dense(
            vectors[span],
            rows[start:stop],
            vectors,
            probes,
            clusters,
            span.start,
            0.0,
            scratch,
            out,
        )

    costs = np.full(len(rows), budget * vectors.shape[1] // 16 + 1)
    run_ranges(_LABEL, costs, search_range, lambda: DenseScratch.create(budget, probe_count))
    return SparseMatrix.from_padded(*out)


def _create_single_cluster(source_count: int, members: Array) -> tuple[SparseMatrix, SparseMatrix]:
    """Return the probes and the clusters of an exhaustive search."""
    probes = SparseMatrix.from_single_entries(np.zeros(source_count, np.uint32))
    return probes, SparseMatrix.from_lengths(np.array([len(members)]), members.astype(np.uint32))


def _find_centroids(vectors: Array, centroids: Array, count: int) -> NearestVectors:
    probes, clusters = _create_single_cluster(len(vectors), np.arange(len(centroids)))
    out = NearestVectors.create(len(vectors), count)

    def search_range(start: int, stop: int, scratch: DenseScratch) -> None:
        # No centroid is a source, and an offset of 2 keeps those with a negative cosine.
        rows, first_source = np.arange(start, stop), len(centroids)
        find_nearest_dense(
            vectors, rows, centroids, probes, clusters, first_source, 2.0, scratch, out
        )

    costs = np.full(len(vectors), centroids.size // 8 + 1)
    run_ranges(None, costs, search_range, lambda: DenseScratch.create(len(centroids), 1))
    return out


def _train_centroids(vectors: Array, candidates: Array) -> Array:
    """Spherical k-means, on an evenly spaced sample."""
    cluster_count = math.isqrt(len(candidates))
    sample = vectors[candidates[:: max(1, cluster_count // _SAMPLES_PER_CLUSTER)]]
    centroids: Array = sample[np.arange(cluster_count) * len(sample) // cluster_count]
    for _ in range(_CLUSTERING_ITERATIONS):
        np.add.at(centroids, _find_centroids(sample, centroids, 1).columns[:, 0], sample)
        normalize_rows(centroids)
    return centroids


def normalize_rows(vectors: Array) -> None:
    """Scale each row of a 2-D array to unit length, in place. A row of zeros stays."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    np.divide(vectors, np.where(norms > 0, norms, 1)[:, None], out=vectors, casting="same_kind")
