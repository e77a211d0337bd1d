"""Scoring items for each history, under the rules."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.bits import bitcast_to_float32, bitcast_to_int
from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.compute.kernels.lists import RankingPolicy, RankingScratch, build_list
from howdah.compute.kernels.products import (
    DENSE_ROW,
    ProductScratch,
    clear_totals,
    get_total_index,
    multiply_row,
)
from howdah.compute.kernels.selection import MIN_SCORE
from howdah.core.sparse import NO_ROWS, NO_VALUES, Array, SparseMatrix

# The states of an item in a history. BROWSED means that it has no row of a target event.
SEEN, BROWSED, DISLIKED = range(3)
ALL_SEEN = np.empty(0, np.uint8)
_CLOSE_WEIGHT_SHARE = np.float32(0.3)  # of the largest weight in a disliked item's row


class RankingInputs(NamedTuple):
    """Each matrix has a row for each list. One without rows disables its feature."""

    histories: SparseMatrix
    known_items: SparseMatrix = NO_ROWS
    states: Array = ALL_SEEN  # of each entry of `known_items`
    dislike_weights: Array = NO_VALUES  # of each list
    excluded_items: SparseMatrix = NO_ROWS
    candidate_items: SparseMatrix = NO_ROWS  # no other item is scored
    preferred_fill: SparseMatrix = NO_ROWS


@subroutine
def _get_entries(matrix: SparseMatrix, row: int) -> slice:
    return slice(matrix.starts[row], matrix.stops[row]) if len(matrix.starts) else slice(0, 0)


@subroutine
def _compute_weighted_means(
    rows: Array,
    ratings: Array,
    weights: SparseMatrix,
    mean_sums: Array,
    term_count: int,
    scratch: ProductScratch,
    out: Array,
) -> None:
    """Replace the totals with the weighted means of two or more ratings, as Mahout does."""
    for index in range(len(ratings)):
        for entry in range(weights.starts[rows[index]], weights.stops[rows[index]]):
            sums, weight = mean_sums[weights.columns[entry]], np.float64(weights.values[entry])
            sums[0] += weight * ratings[index]
            sums[1] += weight
            sums[2] += 1
    for index in range(len(ratings)):
        for entry in range(weights.starts[rows[index]], weights.stops[rows[index]]):
            sums = mean_sums[weights.columns[entry]]
            if sums[2]:
                mean = sums[0] / sums[1] if sums[2] >= 2 else scratch.empty_total[0]
                out[get_total_index(weights.columns[entry], term_count, scratch)] = mean
                sums[0] = sums[1] = sums[2] = 0


@subroutine
def _subtract_dislike(
    item: int,
    weight: float,
    weights: SparseMatrix,
    term_count: int,
    scratch: RankingScratch,
    totals: Array,
) -> None:
    """Lower the item's neighbors. Its negative weights are skipped, so that it raises nothing."""
    entries = _get_entries(weights, item)
    columns, values = weights.columns[entries], weights.values[entries]
    largest_bits = np.int32(1)
    for index in range(len(columns)):
        largest_bits = max(largest_bits, bitcast_to_int(values[index]))  # this form is vectorized
    close_weight = _CLOSE_WEIGHT_SHARE * bitcast_to_float32(largest_bits)
    for index in range(len(columns)):
        total_index = get_total_index(columns[index], term_count, scratch.product)
        totals[total_index] -= weight * max(values[index], np.float32(0))
        if values[index] > close_weight:
            scratch.demotion_stamps[columns[index]] = scratch.list_stamp[0]


@subroutine
def _apply_base_score(total: float, base_score: float, multiplier: float) -> float:
    """A total that adds nothing to the base score leaves the item to the fill."""
    score = (total + base_score) * multiplier
    return score if score > base_score * multiplier else np.float32(0)


@subroutine
def _convert_totals(columns: Array, is_dense: bool, policy: RankingPolicy, totals: Array) -> None:
    multipliers, bases = policy.multipliers, policy.base_scores
    if len(bases) and is_dense:
        for index in range(len(columns)):
            totals[index] = _apply_base_score(totals[index], bases[index], multipliers[index])
    elif len(bases):
        for index in range(len(columns)):
            item = columns[index]
            totals[index] = _apply_base_score(totals[index], bases[item], multipliers[item])
    elif len(multipliers) and is_dense:
        for index in range(len(columns)):
            totals[index] *= multipliers[index]
    elif len(multipliers):
        for index in range(len(columns)):
            totals[index] *= multipliers[columns[index]]


@subroutine
def _score_remaining_candidates(
    columns: Array, policy: RankingPolicy, is_blocked: Array, scores: Array
) -> None:
    for index in range(len(columns)):
        item = columns[index]
        multiplier = policy.multipliers[item] if len(policy.multipliers) else np.float32(1)
        if multiplier and not is_blocked[item]:
            base_score = policy.base_scores[item] if len(policy.base_scores) else np.float32(0)
            scores[index] = max(scores[index], base_score * multiplier, MIN_SCORE)


@kernel
def rank_items(
    inputs: RankingInputs,
    weights: SparseMatrix,
    policy: RankingPolicy,
    mean_sums: Array | None,
    scratch: RankingScratch,
    out_counts: Array,
    out_items: Array,
    out_scores: Array,
) -> None:
    """Write each history's top items by descending score.

    With `mean_sums`, a zeroed array of shape (item count, 3), totals are weighted means. A
    candidate that is listed without any score has MIN_SCORE.
    """
    product, is_blocked, histories = scratch.product, scratch.is_blocked, inputs.histories
    item_count, empty_total = len(product.all_columns), product.empty_total[0]
    has_candidates = len(inputs.candidate_items.starts) > 0
    zero = np.int64(0)  # a literal would compile another specialization of multiply_row
    for row in range(len(out_counts)):
        history = histories.columns[histories.starts[row] :]
        values = histories.values[histories.starts[row] : histories.stops[row]]
        term_count = multiply_row(
            history, values, weights, None, weights.values, item_count, product, zero, zero - 1
        )
        columns, scores = product.all_columns, product.dense_totals
        if term_count != DENSE_ROW:
            columns, scores = product.columns[:term_count], product.sparse_totals
        if mean_sums is not None:
            _compute_weighted_means(
                history, values, weights, mean_sums, term_count, product, scores
            )
        scratch.list_stamp[0] += 1
        known = inputs.known_items.columns[_get_entries(inputs.known_items, row)]
        excluded = inputs.excluded_items.columns[_get_entries(inputs.excluded_items, row)]
        for index in range(len(known)):
            item, state = known[index], SEEN
            if len(inputs.states):
                state = inputs.states[inputs.known_items.starts[row] + index]
            if state == DISLIKED:
                weight = inputs.dislike_weights[row]
                _subtract_dislike(item, weight, weights, term_count, scratch, scores)
            if policy.excluded_states >> state & 1:
                scores[get_total_index(item, term_count, product)] = empty_total
                is_blocked[item] = 1
        for index in range(len(excluded)):
            scores[get_total_index(excluded[index], term_count, product)] = empty_total
            is_blocked[excluded[index]] = 1
        if has_candidates:
            scores[len(columns)] = empty_total  # read for candidates that have no term
            columns = inputs.candidate_items.columns[_get_entries(inputs.candidate_items, row)]
            for index in range(len(columns)):
                product.scores[index] = scores[get_total_index(columns[index], term_count, product)]
            scores = product.scores
        _convert_totals(columns, term_count == DENSE_ROW and not has_candidates, policy, scores)
        if has_candidates and policy.lists_all_candidates:
            _score_remaining_candidates(columns, policy, is_blocked, scores)
        preferred_fill = inputs.preferred_fill.columns[_get_entries(inputs.preferred_fill, row)]
        out_counts[row] = build_list(
            columns, scores, preferred_fill, policy, scratch, out_items[row], out_scores[row]
        )
        if term_count == DENSE_ROW:
            clear_totals(product.dense_totals, empty_total)
        for index in range(len(known)):
            is_blocked[known[index]] = 0
        for index in range(len(excluded)):
            is_blocked[excluded[index]] = 0
