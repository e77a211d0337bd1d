"""Each vector's nearest candidates by cosine, with bounded work. All vectors have unit length."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel, reassociating_subroutine, subroutine
from howdah.compute.kernels.products import (
    DENSE_ROW,
    ProductScratch,
    clear_totals,
    get_total_index,
    multiply_row,
)
from howdah.compute.kernels.selection import (
    MIN_SCORE,
    select_top_keys,
    sort_keys,
    unpack_column,
    unpack_score,
)
from howdah.compute.kernels.simd import prefetch
from howdah.compute.kernels.sizes import LANES
from howdah.core.sparse import Array, SparseMatrix

_BATCH_SIZE = 32
_SEGMENT_LENGTH = 128  # vectors that stay in the L2 cache


class NearestVectors(NamedTuple):
    """Padded rows, by descending score and then by ascending column."""

    lengths: Array
    columns: Array
    scores: Array

    @classmethod
    def create(cls, row_count: int, k: int) -> NearestVectors:
        shape = row_count, k
        return cls(
            np.zeros(row_count, np.int64), np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
        )


class SparseScratch(NamedTuple):
    product: ProductScratch
    source_weights: Array  # zeros, one for each term
    stops: Array  # of the postings that a source reads
    # The shortlist:
    columns: Array
    scores: Array

    @classmethod
    def create(cls, candidate_count: int, term_count: int, shortlist_size: int) -> SparseScratch:
        return cls(
            ProductScratch.create(candidate_count, np.float32),
            np.zeros(term_count, np.float32),
            np.zeros(term_count, np.int64),
            np.zeros(shortlist_size, np.uint32),
            np.zeros(shortlist_size + LANES, np.float32),
        )


class DenseScratch(NamedTuple):
    # The candidates of each source in a batch:
    counts: Array
    columns: Array
    scores: Array
    segments: Array  # a source's index in the batch, and a start and a stop in its candidates
    segment_keys: Array
    # For selection:
    maxima: Array
    keys: Array

    @classmethod
    def create(cls, budget: int, probe_count: int) -> DenseScratch:
        shape = _BATCH_SIZE, budget + LANES
        segment_count = _BATCH_SIZE * (budget // _SEGMENT_LENGTH + probe_count)
        return cls(
            np.zeros(_BATCH_SIZE, np.int64),
            np.zeros(shape, np.uint32),
            np.zeros(shape, np.float32),
            np.zeros((segment_count, 3), np.int64),
            np.zeros(segment_count, np.int64),
            np.zeros(shape[1], np.float32),
            np.zeros(shape[1], np.int64),
        )


@subroutine
def _write_nearest(
    scores: Array, columns: Array, maxima: Array, keys: Array, out: NearestVectors, row: int
) -> None:
    length = select_top_keys(scores, columns, out.columns.shape[1], MIN_SCORE, maxima, keys)
    sort_keys(keys[:length])
    out.lengths[row] = length
    for rank in range(length):
        out.columns[row, rank] = unpack_column(keys[rank])
        out.scores[row, rank] = unpack_score(keys[rank])


@subroutine
def _truncate_postings(
    terms: Array, weights: Array, postings: SparseMatrix, budget: int, out_stops: Array
) -> bool:
    """Divide `budget` entries among the terms by weight. Return whether any list was truncated.

    Rare terms are first, so that the entries that they do not need go to the common terms.
    """
    remaining_weight, remaining_length, is_truncated = 0.0, 0, False
    for index in range(len(terms)):
        remaining_weight += weights[index]
        remaining_length += postings.stops[terms[index]] - postings.starts[terms[index]]
    for index in range(len(terms)):
        start = postings.starts[terms[index]]
        length = taken = postings.stops[terms[index]] - start
        if remaining_length > budget:
            share = weights[index] / max(remaining_weight, weights[index])
            taken = min(length, np.int64(budget * share))
        out_stops[index] = start + taken
        is_truncated |= taken < length
        budget -= taken
        remaining_weight -= weights[index]
        remaining_length -= length
    return is_truncated


@subroutine
def _rescore_candidates(vectors: SparseMatrix, scratch: SparseScratch, count: int) -> None:
    for index in range(count):
        start = vectors.starts[scratch.columns[index]]
        prefetch(vectors.columns, start)
        prefetch(vectors.values, start)
    for index in range(count):
        row, total = scratch.columns[index], np.float32(0)
        for entry in range(np.uint64(vectors.starts[row]), np.uint64(vectors.stops[row])):
            total += scratch.source_weights[vectors.columns[entry]] * vectors.values[entry]
        scratch.scores[index] = total


@kernel
def find_nearest_sparse(
    vectors: SparseMatrix,
    postings: SparseMatrix,
    budget: int,
    first_source: int,
    start: int,
    stop: int,
    scratch: SparseScratch,
    out: NearestVectors,
) -> None:
    """Write the neighbors of vector `first_source + row` to each `row` from `start` to `stop`.

    `postings` has each term's candidates, by descending weight. A source reads at most `budget` of
    its entries. If that omits any, a shortlist of the best candidates gets exact scores.
    """
    product = scratch.product
    candidate_count = len(product.all_columns)
    for row in range(start, stop):
        source = first_source + row
        terms = vectors.columns[vectors.starts[source] : vectors.stops[source]]
        weights = vectors.values[vectors.starts[source] : vectors.stops[source]]
        is_truncated = _truncate_postings(terms, weights, postings, budget, scratch.stops)
        term_count = multiply_row(
            terms,
            weights,
            postings,
            scratch.stops,
            postings.values,
            candidate_count,
            product,
            0,
            -1,
        )
        is_dense = term_count == DENSE_ROW
        totals = product.dense_totals if is_dense else product.sparse_totals
        columns = product.all_columns if is_dense else product.columns[:term_count]
        if source < candidate_count:
            totals[get_total_index(source, term_count, product)] = 0
        size = len(scratch.columns) if is_truncated else out.columns.shape[1]
        count = select_top_keys(totals, columns, size, MIN_SCORE, product.maxima, product.keys)
        if is_dense:
            clear_totals(totals, product.empty_total[0])
        for index in range(count):
            scratch.columns[index] = unpack_column(product.keys[index])
            scratch.scores[index] = unpack_score(product.keys[index])
            prefetch(vectors.starts, scratch.columns[index])
        if is_truncated:
            for index in range(len(terms)):
                scratch.source_weights[terms[index]] = weights[index]
            _rescore_candidates(vectors, scratch, count)
            for index in range(len(terms)):
                scratch.source_weights[terms[index]] = 0
        shortlist = scratch.columns[:count]
        _write_nearest(scratch.scores, shortlist, product.maxima, product.keys, out, row)


@reassociating_subroutine
def _compute_dot_products(source: Array, vectors: Array, columns: Array, out_scores: Array) -> None:
    """Score four candidates in each pass, which shares the loads of `source`.

    The last pass repeats a candidate, so that each score is summed in the same order.
    """
    last = len(columns) - 1
    for first in range(0, len(columns), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a, b = vectors[columns[first]], vectors[columns[second]]
        c, d = vectors[columns[third]], vectors[columns[fourth]]
        total_a = total_b = total_c = total_d = np.float32(0)
        for dimension in range(len(source)):
            total_a += source[dimension] * a[dimension]
            total_b += source[dimension] * b[dimension]
            total_c += source[dimension] * c[dimension]
            total_d += source[dimension] * d[dimension]
        out_scores[first], out_scores[second] = total_a, total_b
        out_scores[third], out_scores[fourth] = total_c, total_d


@subroutine
def _list_segments(
    rows: Array, probes: SparseMatrix, clusters: SparseMatrix, scratch: DenseScratch
) -> int:
    """List each source's candidates, split them into segments, and return the segment count."""
    budget, segment_count = scratch.columns.shape[1] - LANES, np.int64(0)
    for slot in range(len(rows)):
        count = np.int64(0)
        for probe in range(probes.starts[rows[slot]], probes.stops[rows[slot]]):
            start = clusters.starts[probes.columns[probe]]
            stop = min(clusters.stops[probes.columns[probe]], start + budget - count)
            for first in range(start, stop, _SEGMENT_LENGTH):
                length, segment = (
                    min(_SEGMENT_LENGTH, stop - first),
                    scratch.segments[segment_count],
                )
                for offset in range(length):
                    scratch.columns[slot, count + offset] = clusters.columns[first + offset]
                segment[0], segment[1], segment[2] = slot, count, count + length
                scratch.segment_keys[segment_count] = first << 31 | segment_count
                count, segment_count = count + length, segment_count + 1
        scratch.counts[slot] = count
    return segment_count


@kernel
def find_nearest_dense(
    sources: Array,
    rows: Array,
    vectors: Array,
    probes: SparseMatrix,
    clusters: SparseMatrix,
    first_source: int,
    offset: float,
    scratch: DenseScratch,
    out: NearestVectors,
) -> None:
    """For each of `rows`, score the `vectors` of its probed clusters, up to the scratch's budget.

    A score is the cosine plus `offset`. Vector `first_source + row` is the source, and is skipped.
    A batch of sources is scored segment by segment, so that each vector is fetched once.
    """
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = rows[start : start + _BATCH_SIZE]
        keys = scratch.segment_keys[: _list_segments(batch, probes, clusters, scratch)]
        sort_keys(keys)
        for key in keys:
            segment = scratch.segments[key & 0x7FFFFFFF]
            slot, first, stop = segment[0], segment[1], segment[2]
            columns, scores = scratch.columns[slot][first:stop], scratch.scores[slot][first:stop]
            _compute_dot_products(sources[batch[slot]], vectors, columns, scores)
        for slot in range(len(batch)):
            columns, scores = scratch.columns[slot][: scratch.counts[slot]], scratch.scores[slot]
            source = first_source + batch[slot]
            for index in range(len(columns)):
                scores[index] = (scores[index] + np.float32(offset)) * (columns[index] != source)
            _write_nearest(scores, columns, scratch.maxima, scratch.keys, out, batch[slot])
