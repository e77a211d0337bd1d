"""One small ridge regression for each item, over its neighbors. C is the matrix of pair scores."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.bits import count_trailing_zeros
from howdah.compute.kernels.compilation import kernel, reassociating_subroutine, subroutine
from howdah.compute.kernels.neighbors import NeighborGraph
from howdah.compute.kernels.simd import compare_lanes, prefetch
from howdah.compute.kernels.sizes import CACHE_LINE_ELEMENTS, LANES
from howdah.core.sparse import Array

_FILTER_SIZE = 1 << 14  # fits in the L1 cache
_PREFETCH_DISTANCE = 4  # in rows
_MAX_ITERATIONS = 40


class RegressionScratch(NamedTuple):
    """One thread's buffers."""

    order: Array
    neighbors: Array
    local_indices: Array  # for each item, 1 + its index in `neighbors`, or 0
    neighbor_filter: Array  # a Bloom filter of `neighbors`, hashed modulo _FILTER_SIZE
    matches: Array
    matrix: Array
    vectors: Array  # rows: solution, right-hand side, diagonal, and two temporaries

    @classmethod
    def create(cls, item_count: int, k: int) -> RegressionScratch:
        padded_size = -(-k // 8) * 8
        return cls(
            order=np.empty(k, np.int64),
            neighbors=np.empty(k, np.uint32),
            local_indices=np.zeros(item_count, np.uint16),
            neighbor_filter=np.zeros(_FILTER_SIZE, np.uint8),
            matches=np.empty(k + LANES, np.int32),
            matrix=np.empty(padded_size * padded_size, np.float32),
            vectors=np.empty((5, padded_size), np.float32),
        )


@subroutine
def _gather_submatrix(
    graph: NeighborGraph, neighbors: Array, size: int, scratch: RegressionScratch
) -> None:
    """Write C[neighbors, neighbors] to `scratch.matrix`, with 0 for diagonal and unknown cells."""
    local_indices, matches, matrix = scratch.local_indices, scratch.matches, scratch.matrix
    head_size = len(graph.head)
    for cell in range(size * size):
        matrix[cell] = 0
    neighbor_filter, head_count = scratch.neighbor_filter, np.uint64(0)
    for row in range(len(neighbors)):
        local_indices[neighbors[row]], neighbor_filter[neighbors[row] % _FILTER_SIZE] = row + 1, 1
        prefetch(graph.counts, neighbors[row])
    if head_size < len(graph.counts):
        for row in range(len(neighbors)):
            prefetch_item = neighbors[min(row + _PREFETCH_DISTANCE, len(neighbors) - 1)]
            prefetch_start = prefetch_item * graph.columns.shape[1]
            items, scores = graph.columns[neighbors[row]], graph.scores[neighbors[row]]
            count = graph.counts[neighbors[row]]
            for start in range(0, count, CACHE_LINE_ELEMENTS):
                prefetch(graph.columns, prefetch_start + start)
                prefetch(graph.scores, prefetch_start + start)
                stop = min(start + CACHE_LINE_ELEMENTS, count)
                for entry in range(np.uint64(start), np.uint64(stop)):
                    matches[entry] = neighbor_filter[items[entry] & np.uint32(_FILTER_SIZE - 1)]
            for start in range(0, count, LANES):
                mask = compare_lanes(matches, 1, start, count)
                while mask:
                    entry = np.uint64(start + count_trailing_zeros(mask))
                    column = np.int64(local_indices[items[entry]]) - 1
                    if column >= 0:
                        matrix[np.uint64(row * size + column)] = scores[entry]
                        matrix[np.uint64(column * size + row)] = scores[entry]
                    mask &= mask - 1
    for row in range(len(neighbors)):  # `matches` now lists the rows of the items in the head
        local_indices[neighbors[row]] = neighbor_filter[neighbors[row] % _FILTER_SIZE] = 0
        matches[head_count] = row
        head_count += np.uint64(neighbors[row] < head_size)
    for first in range(head_count):
        row = matches[first]
        for second in range(first):
            other_row = matches[second]
            score = graph.head[
                max(neighbors[row], neighbors[other_row]), min(neighbors[row], neighbors[other_row])
            ]
            matrix[np.uint64(row * size + other_row)] = score
            matrix[np.uint64(other_row * size + row)] = score


@reassociating_subroutine
def _solve_conjugate_gradient(matrix: Array, size: int, vectors: Array, tolerance: float) -> None:
    """Solve by conjugate gradients, with the diagonal as the preconditioner."""
    solution, residual, diagonal = vectors[0, :size], vectors[1, :size], vectors[2, :size]
    direction, product = vectors[3, :size], vectors[4, :size]
    error = np.float32(0)
    for index in range(size):
        solution[index], direction[index] = 0, residual[index] / diagonal[index]
        error += residual[index] * direction[index]
    max_error = error * tolerance * tolerance
    for _ in range(_MAX_ITERATIONS):
        curvature = np.float32(0)
        for index in range(size):
            row = matrix[index * size : (index + 1) * size]
            total = diagonal[index] * direction[index]
            for column in range(size):
                total += row[column] * direction[column]
            product[index] = total
            curvature += total * direction[index]
        if not curvature > 0:  # with entries missing, the matrix may not be positive definite
            break
        step_size, last_error, error = error / curvature, error, np.float32(0)
        for index in range(size):
            solution[index] += step_size * direction[index]
            residual[index] -= step_size * product[index]
            error += residual[index] * residual[index] / diagonal[index]
        if error <= max_error:
            break
        for index in range(size):
            direction[index] = (
                residual[index] / diagonal[index] + error / last_error * direction[index]
            )


@reassociating_subroutine
def _solve_rank_one(size: int, vectors: Array, self_score: float) -> None:
    """Solve by the Sherman-Morrison formula, given C[a,b] = C[a,j] C[j,b] / C[j,j] for a != b."""
    solution, scores, diagonal = vectors[0, :size], vectors[1, :size], vectors[2, :size]
    denominator = np.float64(self_score)
    for index in range(size):
        solution[index] = scores[index] / max(
            diagonal[index] - scores[index] ** 2 / self_score, np.float32(1e-9)
        )
        denominator += solution[index] * scores[index]
    for index in range(size):
        solution[index] *= np.float32(self_score / denominator)


@subroutine
def _count_greater(columns: Array, column: int) -> int:
    count = np.int32(0)
    for index in range(len(columns)):
        count = np.int32(count + (columns[index] > column))
    return count


@kernel
def solve_neighborhoods(
    graph: NeighborGraph,
    diagonals: Array,
    scales: Array,
    self_scores: Array,
    tolerance: float,
    start: int,
    stop: int,
    scratch: RegressionScratch,
    out_weights: Array,
) -> None:
    """For each target j with neighbors N, solve (C[N,N] + diag(diagonals[N])) w = C[N,j].

    The diagonal of C[N,N] counts as 0. Where `self_scores[j]` is positive it is C[j,j], and C[N,N]
    is approximated with rank one, which needs no look-ups. Write w[i] * scales[i] / scales[j] to
    row j - start of `out_weights`.
    """
    vectors, order = scratch.vectors, scratch.order
    for target in range(start, stop):
        count, is_rank_one = graph.counts[target], self_scores[target] > 0
        columns = graph.columns[target, :count]
        for index in range(count):
            # Sort the neighbors, so that rounding does not depend on the search's output order.
            order[index if is_rank_one else _count_greater(columns, columns[index])] = index
        neighbors, padded_size = scratch.neighbors[:count], (count + 7) & -8
        for index in range(padded_size):
            vectors[1, index], vectors[2, index] = 0, 1
        for index in range(count):
            neighbors[index] = columns[order[index]]
            vectors[1, index] = graph.scores[target, order[index]]
            vectors[2, index] = diagonals[neighbors[index]]
            prefetch(scales, neighbors[index])
        if is_rank_one:
            _solve_rank_one(padded_size, vectors, self_scores[target])
        else:
            _gather_submatrix(graph, neighbors, padded_size, scratch)
            _solve_conjugate_gradient(scratch.matrix, padded_size, vectors, tolerance)
        for index in range(count):
            scale = scales[neighbors[index]] / scales[target]
            out_weights[target - start, order[index]] = vectors[0, index] * scale
