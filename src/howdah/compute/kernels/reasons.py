"""The largest terms of each listed item's score.

A reason is `kind * item count + item`. The terms of one item in all matrices of one kind add up.
"""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.compute.kernels.simd import prefetch
from howdah.core.sparse import Array, SparseMatrix

_BINARY_SEARCH_COST = 32  # in steps of a linear scan


class ReasonScratch(NamedTuple):
    """One thread's buffers. The first two hold zeros between calls."""

    dense_history: Array
    totals: Array  # of each reason
    reasons: Array  # of each term

    @classmethod
    def create(cls, source_count: int, reason_count: int) -> ReasonScratch:
        # Untouched pages use no memory.
        zeros = np.zeros(source_count, np.float32), np.zeros(reason_count, np.float32)
        return cls(*zeros, np.empty(source_count, np.uint32))


class ScoreFactors(NamedTuple):
    """A listed item's score is its multiplier times the sum of its terms and its base score."""

    multipliers: Array  # empty for 1
    base_scores: Array  # empty for 0
    matrix_kinds: Array  # the kind of reason of each stacked matrix
    base_kind: int


@subroutine
def _insert_reason(reason: int, contribution: float, reasons: Array, contributions: Array) -> None:
    """Insert into the descending `contributions`, if `contribution` exceeds the last of them."""
    rank = len(contributions) - 1
    if contribution > contributions[rank]:
        while rank and contribution > contributions[rank - 1]:
            reasons[rank], contributions[rank] = reasons[rank - 1], contributions[rank - 1]
            rank -= 1
        reasons[rank], contributions[rank] = reason, contribution


@subroutine
def _add_term(
    source: int, weight: float, item_count: int, kinds: Array, term: int, scratch: ReasonScratch
) -> None:
    reason = source
    if source >= item_count:
        reason = np.uint32(kinds[source // item_count] * item_count + source % item_count)
    scratch.totals[reason] += scratch.dense_history[source] * weight
    scratch.reasons[term] = reason


@subroutine
def _sum_terms(
    history: Array, by_target: SparseMatrix, item: int, kinds: Array, scratch: ReasonScratch
) -> int:
    """Add the terms of one item's score to `scratch.totals`, and return their count."""
    start, stop, item_count = by_target.starts[item], by_target.stops[item], len(by_target.starts)
    stop = min(stop, start + len(scratch.reasons))  # a forged model may repeat an entry
    sources, weights = by_target.columns[start:stop], by_target.values[start:stop]
    count = np.int64(0)
    if len(sources) <= _BINARY_SEARCH_COST * len(history):
        for index in range(len(sources)):
            if scratch.dense_history[sources[index]]:
                _add_term(sources[index], weights[index], item_count, kinds, count, scratch)
                count += 1
        return count
    for index in range(len(history)):
        low, high = 0, len(sources) - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if sources[middle] < history[index] else (low, middle)
        if sources[low] == history[index]:
            _add_term(history[index], weights[low], item_count, kinds, count, scratch)
            count += 1
    return count


@kernel
def find_reasons(
    histories: SparseMatrix,
    by_target: SparseMatrix,
    factors: ScoreFactors,
    counts: Array,
    items: Array,
    is_fill: Array,
    scratch: ReasonScratch,
    out_reasons: Array,
    out_contributions: Array,
) -> None:
    """Write the largest positive contributions, in descending order, to zeroed outputs.

    `by_target` is the stacked matrices transposed, with sorted rows.
    """
    for row in range(len(counts)):
        history = histories.columns[histories.starts[row] : histories.stops[row]]
        for rank in range(counts[row]):
            for offset in range(0, 112, 16):  # the 7 cache lines of a default 100 neighbors
                prefetch(by_target.columns, by_target.starts[items[row, rank]] + offset)
        for index in range(len(history)):
            scratch.dense_history[history[index]] = histories.values[histories.starts[row] + index]
        for rank in range(counts[row]):
            item, term_count = items[row, rank], 0
            reasons, contributions = out_reasons[row, rank], out_contributions[row, rank]
            multiplier = factors.multipliers[item] if len(factors.multipliers) else np.float32(1)
            if not is_fill[row, rank]:
                term_count = _sum_terms(history, by_target, item, factors.matrix_kinds, scratch)
            for term in range(term_count):
                reason = scratch.reasons[term]
                _insert_reason(reason, scratch.totals[reason] * multiplier, reasons, contributions)
                scratch.totals[reason] = 0
            if len(factors.base_scores):
                reason = np.uint32(factors.base_kind * len(by_target.starts) + item)
                contribution = factors.base_scores[item] * multiplier
                _insert_reason(reason, contribution, reasons, contributions)
        for index in range(len(history)):
            scratch.dense_history[history[index]] = 0
