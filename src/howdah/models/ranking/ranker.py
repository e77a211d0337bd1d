"""The one scorer: histories in, ranked lists out. It knows item indices, and no user ids."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from howdah.compute.cost_model import estimate_product_cost
from howdah.compute.kernels.lists import RankingScratch
from howdah.compute.kernels.ranking import DISLIKED, SEEN, RankingInputs, rank_items
from howdah.compute.kernels.reasons import ReasonScratch, ScoreFactors, find_reasons
from howdah.compute.kernels.selection import MIN_SCORE
from howdah.compute.kernels.sequences import Sequences, summarize_repeats
from howdah.compute.kernels.signals import KIND, SignalScratch
from howdah.compute.sequence_ops import stack_sequences
from howdah.compute.sparse_ops import filter_columns, transpose_matrix
from howdah.core.parallel import map_ranges
from howdah.core.sparse import NO_ROWS, NO_VALUES, Array, SparseMatrix
from howdah.models.histories import HistoryRows, merge_history_rows
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.reasons import MAX_REASONS, Reasons
from howdah.models.ranking.rules import CompiledRules
from howdah.models.signals import MATRIX_REASON_KINDS, RIDGE, ReasonKind

# Relative to an average liked item's weight on W. Under `blend`, likes have other terms too.
_DISLIKE_WEIGHT, _BLEND_DISLIKE_WEIGHT = 0.5, 2.0
_BATCH_COST_FACTOR = 3  # a batch's frame and its encoding have a fixed cost
_ENTRY_COST = 2000  # in updates; it limits a batch, and so its frame, to 30,000 list entries
_FILTER_COST, _MAX_FILTERED_SHARE = 10, 0.75  # in updates for each weight; of the items
_TRENDING = int(ReasonKind.TRENDING)
_thread_state = threading.local()


class RankingBatch(NamedTuple):
    """A row for each list. A matrix without rows disables its feature."""

    histories: HistoryRows
    additions: tuple[HistoryRows, ...] = ()  # merged into the histories, in this order
    excluded_items: SparseMatrix = NO_ROWS
    candidate_items: SparseMatrix = NO_ROWS  # no other item is scored
    preferred_fill: SparseMatrix = NO_ROWS

    @classmethod
    def from_items(cls, items: Array, rules: CompiledRules) -> RankingBatch:
        """An item's neighbors are the list of a user who has only that item."""
        matrix = SparseMatrix.from_single_entries(items)
        fill = (
            rules.preferred_fill.select_rows(items) if rules.preferred_fill.row_count else NO_ROWS
        )
        rows = HistoryRows(matrix)
        if rules.signal_table is not None:
            sequences = Sequences(matrix, np.zeros(len(items)), np.zeros(len(items), np.uint8))
            rows = rows._replace(sequences=sequences)
        return cls(rows, excluded_items=matrix, preferred_fill=fill)

    @property
    def row_count(self) -> int:
        return self.histories.matrix.row_count

    def select_rows(self, rows: slice) -> RankingBatch:
        return RankingBatch(
            self.histories.select_rows(rows),
            tuple(addition.select_rows(rows) for addition in self.additions),
            *(matrix.select_rows(rows) for matrix in self[2:]),
        )


class RankedLists(NamedTuple):
    """Row r holds `counts[r]` entries, best first."""

    counts: Array
    items: Array
    scores: Array
    is_fill: Array  # whether an entry has no personal signal
    first_rank: int
    reasons: Reasons | None

    @property
    def mask(self) -> Array:
        """Marks the cells that hold an entry."""
        mask: Array = np.arange(self.items.shape[1]) < self.counts[:, None]
        return mask


@dataclass(frozen=True)
class Ranker:
    parameters: ModelParameters
    weights: SparseMatrix  # W and, under `blend`, the matrices stacked below it

    @cached_property
    def _weights_by_target(self) -> SparseMatrix:
        return transpose_matrix(self.weights, len(self.parameters.items))

    def map_lists[T](
        self, batch: RankingBatch, rules: CompiledRules, function: Callable[[slice, RankedLists], T]
    ) -> Iterator[T]:
        """Rank on all threads, and yield `function(rows, lists)` for consecutive row ranges."""
        if batch.row_count == 1:  # a new thread would allocate a new scratch
            return iter([function(slice(0, 1), self.rank_batch(batch, rules))])
        parts = (rows.matrix for rows in (batch.histories, *batch.additions))
        costs = np.sum([estimate_product_cost(part, self.weights).costs for part in parts], axis=0)
        is_large = costs.sum() > _FILTER_COST * len(self.weights.columns)
        ranker = self._drop_excluded_columns(batch, rules) if is_large else self
        if rules.explain:
            _ = ranker._weights_by_target  # computed once, on all threads

        def rank_range(start: int, stop: int) -> T:
            rows = slice(start, stop)
            return function(rows, ranker.rank_batch(batch.select_rows(rows), rules))

        costs += _ENTRY_COST * (rules.offset + rules.n)
        return map_ranges("Ranking", costs, rank_range, _BATCH_COST_FACTOR)

    def _drop_excluded_columns(self, batch: RankingBatch, rules: CompiledRules) -> Ranker:
        """Return a ranker that gives the same lists, without scoring what the rules exclude."""
        is_allowed = rules.policy.multipliers > 0
        if is_allowed.sum() >= _MAX_FILTERED_SHARE * len(is_allowed):
            return self
        # A dislike's close neighbors are relative to its largest weight, which must stay.
        if any((rows.states == DISLIKED).any() for rows in (batch.histories, *batch.additions)):
            return self
        return Ranker(self.parameters, filter_columns(self.weights, is_allowed))

    def rank_batch(self, batch: RankingBatch, rules: CompiledRules) -> RankedLists:
        """Rank on the calling thread."""
        parameters, policy, scratch = self.parameters, rules.policy, self._get_scratch(rules)
        rows = batch.histories
        for addition in batch.additions:
            rows = merge_history_rows(rows, addition, parameters.weighting, parameters.metadata)
        histories = rows.matrix
        if rules.signal_table is not None:
            assert rows.sequences
            histories = stack_sequences(rows.sequences, rules.signal_table, scratch.signals)
        inputs = RankingInputs(
            histories,
            rows.matrix,
            rows.states,
            _compute_dislike_weights(rows, rules.signal_table),
            batch.excluded_items,
            rows.matrix if rules.only_seen else batch.candidate_items,
            batch.preferred_fill,
        )
        counts, items, scores = self._rank_pages(inputs, rules, scratch)
        if parameters.ranks_by_popularity:
            is_fill = np.zeros(items.shape, np.bool_)
        elif len(policy.base_scores):
            is_fill = scores <= policy.base_scores[items] * policy.multipliers[items]
        else:
            is_fill = scores == 0
        lists = RankedLists(counts, items, scores, is_fill, rules.offset + 1, None)
        return self._add_reasons(lists, rows, histories, rules, scratch) if rules.explain else lists

    def _rank_pages(
        self, inputs: RankingInputs, rules: CompiledRules, scratch: _Scratch
    ) -> tuple[Array, Array, Array]:
        """Return the counts, items and scores of the entries from `rules.offset` on."""
        policy, stop = rules.policy, rules.offset + rules.n
        page_size = policy.quota.page_size if policy.quota.count else max(stop, 1)
        shape = inputs.histories.row_count, -(-max(stop, 1) // page_size) * page_size
        counts = np.zeros(shape[0], np.int64)
        items, scores = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
        sums = scratch.mean_terms if rules.is_averaged else None
        rank_items(inputs, self.weights, policy, sums, scratch.ranking, counts, items, scores)
        if policy.quota.count:
            order = np.argsort(-scores.reshape(-1, page_size), kind="stable")
            for pages in (items.reshape(order.shape), scores.reshape(order.shape)):
                pages[:] = np.take_along_axis(pages, order, 1)
        if policy.lists_all_candidates:
            scores[scores == MIN_SCORE] = 0
        if shape[1] == rules.n:
            return counts, items, scores
        entries = slice(None), slice(rules.offset, stop)
        return np.clip(counts - rules.offset, 0, rules.n), items[entries].copy(), scores[entries]

    def _add_reasons(
        self,
        lists: RankedLists,
        rows: HistoryRows,
        histories: SparseMatrix,
        rules: CompiledRules,
        scratch: _Scratch,
    ) -> RankedLists:
        policy, shape, is_blend = rules.policy, lists.items.shape, rules.signal_table is not None
        codes = np.zeros((*shape, MAX_REASONS), np.uint32)
        reasons = Reasons(codes, np.zeros(codes.shape, np.float32))
        base_scores = policy.base_scores if is_blend else NO_VALUES
        factors = ScoreFactors(policy.multipliers, base_scores, MATRIX_REASON_KINDS, _TRENDING)
        entries = lists.counts, lists.items, lists.is_fill
        by_target, outputs = self._weights_by_target, (codes, reasons.contributions)
        find_reasons(histories, by_target, factors, *entries, scratch.reasons, *outputs)
        if is_blend and rows.sequences and not policy.excluded_states & 1 << SEEN:
            counts, times = np.zeros(shape, np.int64), np.full(shape, -np.inf)
            summarize_repeats(rows.sequences, *entries[:2], scratch.signals.slots, counts, times)
            item_count = len(self.parameters.items)
            is_repeat = (codes // item_count == ReasonKind.BROWSED) & (counts > 0)[:, :, None]
            codes[is_repeat] = ReasonKind.REPEAT * item_count + codes[is_repeat] % item_count
            reasons = reasons._replace(repeat_counts=counts, last_times=times)
        return lists._replace(reasons=reasons)

    def _get_scratch(self, rules: CompiledRules) -> _Scratch:
        """Each thread keeps its scratch, which costs more to allocate than a list does to rank."""
        basis_count = KIND if rules.signal_table is None else len(rules.signal_table)
        size = len(self.parameters.items), self.weights.row_count, basis_count
        scratch: _Scratch | None = getattr(_thread_state, "scratch", None)
        if scratch is None or scratch.size != size:
            scratch = _thread_state.scratch = _Scratch(size)
        if len(scratch.ranking.group_counts) < len(limits := rules.policy.caps.limits):
            scratch.ranking = scratch.ranking._replace(group_counts=np.zeros_like(limits))
        return scratch


def _compute_dislike_weights(rows: HistoryRows, signal_table: Array | None) -> Array:
    if not len(rows.states):
        return NO_VALUES
    if signal_table is None or rows.sequences is None:
        return np.full(rows.matrix.row_count, _DISLIKE_WEIGHT, np.float32)
    weight = _BLEND_DISLIKE_WEIGHT * sum(signal_table[:KIND, RIDGE].tolist())
    lengths = np.maximum(rows.sequences.matrix.lengths, 1)  # each basis is scaled to a length of 1
    weights: Array = np.divide(weight, np.sqrt(lengths), dtype=np.float32)
    return weights


class _Scratch:
    def __init__(self, size: tuple[int, int, int]) -> None:
        item_count, source_count, basis_count = self.size = size
        self.ranking = RankingScratch.create(item_count)
        self.signals = SignalScratch.create(item_count, basis_count)
        self.reasons = ReasonScratch.create(source_count, len(ReasonKind) * item_count)
        self.mean_terms = np.zeros((item_count, 3))  # untouched pages cost no memory
