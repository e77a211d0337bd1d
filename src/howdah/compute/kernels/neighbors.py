"""Each target item's highest-scoring candidates.

A pair's total is the sum, over shared users, of the target's value times the candidate's factor
(1 if there are no factors). `search_rows` computes each target's whole row; triangle.py reaches the
same result from half of each row.
"""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.compute.kernels.measures import Measure, apply_measure
from howdah.compute.kernels.products import (
    DENSE_ROW,
    ProductScratch,
    clear_totals,
    compute_term,
    get_total_index,
    multiply_row,
    pin_columns,
    restore_pinned_stamps,
)
from howdah.compute.kernels.selection import select_top_keys, unpack_column, unpack_score
from howdah.compute.kernels.sizes import LANES
from howdah.core.sparse import Array, SparseMatrix

NO_ANCHOR = -1


class SearchInputs(NamedTuple):
    by_target: SparseMatrix  # each target's users, and its values for them
    target_statistics: Array
    by_user: SparseMatrix  # each user's candidates
    candidate_statistics: Array
    # For each block of LANES candidates that lies in one run of equal statistics, the start of the
    # run. For other blocks, the candidate count.
    run_starts: Array
    measure: Measure


class NeighborGraph(NamedTuple):
    """Row j holds the `counts[j]` nearest neighbors of item j, unsorted.

    `head` is a dense block of scores among the first items: `head[j, i]` is valid for all i < j.
    It is empty unless the search was given a head size.
    """

    counts: Array
    columns: Array
    scores: Array
    head: Array

    def to_matrix(self) -> SparseMatrix:
        return SparseMatrix.from_padded(self.counts, self.columns, self.scores)


class Anchors(NamedTuple):
    """A target's anchor is the user with the longest row, who supplies most of a rare item's terms.

    Targets with the same anchor are processed consecutively. The anchor's items are pinned once at
    the start of the term list, so only the other users' rows are listed and stamped per target.
    """

    target_order: Array
    entries: Array  # for each target, its anchor's entry in `by_target`, or NO_ANCHOR


@subroutine
def score_row(
    inputs: SearchInputs,
    target: int,
    columns: Array,
    pinned_count: int,
    term_count: int,
    scratch: ProductScratch,
    head: Array,
) -> None:
    """Write a target's scores to `scratch.scores`. `term_count` is the result of `multiply_row`."""
    totals, statistics = scratch.dense_totals, inputs.candidate_statistics
    if term_count != DENSE_ROW:
        totals, statistics = scratch.sparse_totals, scratch.statistics
        for index in range(np.uint64(pinned_count), np.uint64(term_count)):
            column = columns[index]
            # Rare items share a few statistics, and reading the first of a run hits the cache.
            run_start = inputs.run_starts[column // np.uint32(LANES)]
            statistics[index] = inputs.candidate_statistics[min(column, run_start)]
    statistic, empty_total = inputs.target_statistics[target], scratch.empty_total[0]
    apply_measure(
        inputs.measure, totals[: len(columns)], statistic, statistics, empty_total, scratch.scores
    )
    if target < len(head):
        for index in range(len(columns)):
            if columns[index] < head.shape[1] and scratch.scores[index]:
                head[target, columns[index]] = scratch.scores[index]


@subroutine
def compute_exact_scores(
    inputs: SearchInputs,
    target: int,
    term_count: int,
    scratch: ProductScratch,
    columns: Array,
    out: Array,
) -> None:
    """Rescore some `columns` of a row in float64, using the free ends of the scratch arrays."""
    row_totals = scratch.dense_totals if term_count == DENSE_ROW else scratch.sparse_totals
    totals, statistics = scratch.sparse_totals[-len(columns) :], scratch.statistics[-len(columns) :]
    for index in range(len(columns)):
        totals[index], statistics[index] = (
            row_totals[get_total_index(columns[index], term_count, scratch)],
            inputs.candidate_statistics[columns[index]],
        )
    statistic = inputs.target_statistics[target]
    apply_measure(
        inputs.measure, totals[: len(columns)], statistic, statistics, scratch.empty_total[0], out
    )


@subroutine
def write_neighbors(keys: Array, target: int, out: NeighborGraph) -> None:
    out.counts[target] = len(keys)
    columns, scores = out.columns[target], out.scores[target]
    for index in range(len(keys)):
        columns[index], scores[index] = unpack_column(keys[index]), unpack_score(keys[index])


@kernel
def search_rows(
    inputs: SearchInputs,
    factors: Array | None,
    self_columns: Array,
    anchors: Anchors,
    start: int,
    stop: int,
    scratch: ProductScratch,
    out: NeighborGraph,
    out_exact_scores: Array | None,
) -> None:
    """Find the neighbors of `anchors.target_order[start:stop]`.

    `self_columns` has each target's own column, or -1. `out_exact_scores` receives float64 scores.
    """
    by_target, by_user, measure = inputs.by_target, inputs.by_user, inputs.measure
    column_count, empty_total = len(inputs.candidate_statistics), scratch.empty_total[0]
    k = out.columns.shape[1]
    pinned_user, pinned_count = np.int64(-1), np.int64(0)
    for order_index in range(start, stop):
        target = anchors.target_order[order_index]
        row_start, row_stop = by_target.starts[target], by_target.stops[target]
        anchor_entry, user, user_start, user_stop = anchors.entries[target], np.int64(-1), 0, 0
        if anchor_entry != NO_ANCHOR:
            user = np.int64(by_target.columns[anchor_entry])
            user_start, user_stop = by_user.starts[user], by_user.stops[user]
        if user != pinned_user:
            pin_columns(by_user.columns[user_start:user_stop], scratch, pinned_count)
            pinned_user, pinned_count = user, user_stop - user_start
            for index in range(pinned_count):
                scratch.statistics[index] = inputs.candidate_statistics[scratch.columns[index]]
        if pinned_count:
            weight = by_target.values[anchor_entry]
            for index in range(pinned_count):
                entry = np.uint64(user_start + index)
                scratch.sparse_totals[index] = compute_term(weight, factors, entry)
        users, weights = by_target.columns[row_start:], by_target.values[row_start:row_stop]
        anchor_index = anchor_entry - row_start
        term_count = multiply_row(
            users,
            weights,
            by_user,
            None,
            factors,
            column_count,
            scratch,
            pinned_count,
            anchor_index,
        )
        columns, totals = scratch.all_columns, scratch.dense_totals
        if term_count != DENSE_ROW:
            columns, totals = scratch.columns[:term_count], scratch.sparse_totals
        if self_columns[target] >= 0:
            totals[get_total_index(self_columns[target], term_count, scratch)] = empty_total
        score_row(inputs, target, columns, pinned_count, term_count, scratch, out.head)
        neighbor_count = select_top_keys(
            scratch.scores, columns, k, measure.min_score, scratch.maxima, scratch.keys
        )
        write_neighbors(scratch.keys[:neighbor_count], target, out)
        if out_exact_scores is not None:
            neighbors = out.columns[target, :neighbor_count]
            compute_exact_scores(
                inputs, target, term_count, scratch, neighbors, out_exact_scores[target]
            )
        if term_count == DENSE_ROW:
            clear_totals(scratch.dense_totals, empty_total)
        if pinned_count:
            restore_pinned_stamps(scratch, pinned_count, term_count)
    pin_columns(by_user.columns[:0], scratch, pinned_count)
