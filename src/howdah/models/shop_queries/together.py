"""Items that share baskets, with the exact count, confidence and lift of each pair."""

from collections.abc import Callable, Iterable, Iterator
from operator import add
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.cost_model import estimate_product_cost
from howdah.compute.kernels.cooccurrence import PairScoring, count_pairs, look_up_counts
from howdah.compute.sparse_ops import count_keys, transpose_matrix
from howdah.core.errors import DataError
from howdah.core.ids import normalize_ids
from howdah.core.messages import Message, OptionRef
from howdah.core.options import ListOptions, TogetherOptions
from howdah.core.parallel import map_ranges
from howdah.core.progress import logger
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.protocols import Dataset
from howdah.data.results import ResultBatch, ResultTable
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.ranker import RankedLists
from howdah.models.ranking.rules import CompiledRules
from howdah.models.shop_queries import selection
from howdah.models.shop_queries.sales import get_baskets

_RANGE_COST_FACTOR = 0.2  # a range then holds at most 4 million pairs, of 12 bytes each
_LIST_ENTRY_COST = 40  # in updates


class BasketIndex(NamedTuple):
    baskets: SparseMatrix
    by_item: SparseMatrix

    @classmethod
    def from_baskets(cls, baskets: SparseMatrix, item_count: int) -> BasketIndex:
        return cls(baskets, transpose_matrix(baskets, item_count))


class BasketTotals(NamedTuple):
    basket_count: int
    item_counts: Array  # the number of baskets with each item, and at least 1


class PairRules(NamedTuple):
    """Ranked pairs. Every array has an element for each list entry."""

    items: Array
    companions: Array
    counts: Array
    confidences: Array
    lifts: Array
    ranks: Array

    @classmethod
    def from_lists(
        cls, lists: RankedLists, items: Array, counts: Array, totals: BasketTotals
    ) -> PairRules:
        """`items` and `counts` broadcast to the shape of `lists.items`."""
        mask = lists.mask
        items, companions = np.broadcast_to(items, mask.shape)[mask], lists.items[mask]
        counts = counts[mask].astype(np.int64)
        item_counts = totals.item_counts[items]
        lifts = counts / totals.item_counts[companions] * (totals.basket_count / item_counts)
        ranks = (np.nonzero(mask)[1] + lists.first_rank).astype(np.int32)
        return cls(items, companions, counts, counts / item_counts, lifts, ranks)


def query_together(
    model: FittedModel, options: TogetherOptions, list_options: ListOptions
) -> ResultTable:
    parameters = model.parameters
    rules = selection.compile_item_rules(parameters, list_options)
    if options.items is not None:
        cart = parameters.items.require_indices(normalize_ids(options.items), "item")
        frame = _build_frame(parameters, complete_cart(model, cart, options, rules))
        if frame.is_empty() and options.min_count > 1 and not rules.offset:
            option = OptionRef("min_count", options.min_count)
            logger.info(Message(t"No pair satisfies both {option} and the rules."))
        return selection.create_result(model.engine, frame)
    indexes, totals = _get_basket_data(model)
    parts = np.array_split(parameters.items.argsort_ids(), indexes.partition_count)
    shared = model.engine.broadcast((parameters, rules, totals, parts))

    def rank_partition(part_index: int, index: BasketIndex) -> Iterator[ResultBatch]:
        parameters, rules, totals, parts = shared.value

        def rank_range(items: Array, pairs: SparseMatrix, counts: Array) -> ResultBatch:
            item_count = len(totals.item_counts)
            lists = selection.rank_score_rows(pairs, item_count, rules)
            listed_counts = np.empty(lists.items.shape, np.uint32)
            scratch = np.zeros(item_count, np.uint32)
            look_up_counts(pairs, counts, lists.items, scratch, listed_counts)
            pair_rules = PairRules.from_lists(lists, items[:, None], listed_counts, totals)
            list_count = int(np.count_nonzero(lists.counts))
            return ResultBatch(_build_frame(parameters, pair_rules), list_count)

        row_cost = _LIST_ENTRY_COST * (rules.offset + rules.n)
        return _map_pair_ranges(index, parts[part_index], options, totals, rank_range, row_cost)

    def create_template() -> pl.DataFrame:
        dtypes = np.uint32, np.uint32, np.int64, np.float64, np.float64, np.int32
        return _build_frame(parameters, PairRules(*(np.empty(0, dtype) for dtype in dtypes)))

    batches = _gather_baskets(indexes, parts, len(parameters.items)).map_indexed(rank_partition)
    return ResultTable(model.engine, batches, create_template)


def complete_cart(
    model: FittedModel, cart: Array, options: TogetherOptions, rules: CompiledRules
) -> PairRules:
    """Order items by the sum of their pairs' scores with the distinct items of `cart`.

    Each entry reports its strongest pair.
    """
    indexes, totals = _get_basket_data(model)
    item_count, cart = len(totals.item_counts), np.sort(cart).astype(np.uint32)
    sums, best_scores = np.zeros((2, item_count))
    best_items, best_counts = np.zeros((2, item_count), np.uint32)

    def count_cart(index: BasketIndex) -> Iterator[tuple[Array, SparseMatrix, Array]]:
        if len(cart) == 1:  # threads would take longer than one row does
            return iter([(cart, *_count_pairs(index, cart, options, totals, item_count))])
        return _map_pair_ranges(index, cart, options, totals, lambda *result: result)

    for index in _gather_baskets(indexes, [cart], item_count).iterate():
        for items, pairs, counts in count_cart(index):
            for item, start, stop in zip(items, pairs.starts, pairs.stops, strict=True):
                columns, scores = pairs.columns[start:stop], pairs.values[start:stop]
                sums[columns] += scores
                is_best = scores > best_scores[columns]
                columns = columns[is_best]
                best_scores[columns], best_items[columns] = scores[is_best], item
                best_counts[columns] = counts[start:stop][is_best]
    sums[cart] = 0
    lists = selection.rank_score_rows(selection.build_score_row(sums), item_count, rules)
    return PairRules.from_lists(lists, best_items[lists.items], best_counts[lists.items], totals)


def _get_basket_data(model: FittedModel) -> tuple[Dataset[BasketIndex], BasketTotals]:
    return selection.get_cached(model, BasketIndex, lambda: _index_baskets(model))


def _index_baskets(model: FittedModel) -> tuple[Dataset[BasketIndex], BasketTotals]:
    option, item_count = OptionRef("basket_column"), len(model.parameters.items)
    if model.parameters.metadata.has_ambiguous_baskets:
        raise DataError(
            t"Several columns of the log could identify its baskets. Read it with {option}."
        )
    indexes = get_baskets(model).map(lambda part: BasketIndex.from_baskets(part, item_count))
    indexes = indexes.persist()
    counts = indexes.aggregate(lambda i: np.append(i.by_item.lengths, i.baskets.row_count), add)
    if counts[:-1].sum() == counts[-1]:
        logger.warning(Message(t"No basket has two items. Check {option}."))
    return indexes, BasketTotals(int(counts[-1]), np.maximum(counts[:-1], 1).astype(np.float64))


def _gather_baskets(
    indexes: Dataset[BasketIndex], item_groups: list[Array], item_count: int
) -> Dataset[BasketIndex]:
    """Return a partition for each of `item_groups`, with every basket that has one of its items.

    Partial counts would take memory quadratic in a basket's length, and baskets do not.
    """
    if indexes.partition_count == len(item_groups) == 1:
        return indexes

    def split_baskets(index: BasketIndex) -> Iterator[tuple[int, SparseMatrix]]:
        for partition, items in enumerate(item_groups):
            rows = index.by_item.select_rows(items).to_contiguous().columns
            is_needed = count_keys(rows, index.baskets.row_count) > 0
            yield partition, index.baskets.select_rows(np.flatnonzero(is_needed)).to_contiguous()

    def join_baskets(parts: Iterable[SparseMatrix]) -> BasketIndex:
        return BasketIndex.from_baskets(SparseMatrix.stack_rows(list(parts)), item_count)

    return indexes.shuffle(split_baskets, len(item_groups)).map(join_baskets)


def _map_pair_ranges[T](
    index: BasketIndex,
    items: Array,
    options: TogetherOptions,
    totals: BasketTotals,
    function: Callable[[Array, SparseMatrix, Array], T],
    row_cost: int = 0,
) -> Iterator[T]:
    """Yield `function(items, scores, counts)` for consecutive ranges of `items`, on all threads."""
    term_counts, costs, _ = estimate_product_cost(index.by_item.select_rows(items), index.baskets)
    capacities = np.minimum(term_counts // options.min_count, len(totals.item_counts))

    def count_range(start: int, stop: int) -> T:
        part, capacity = items[start:stop].astype(np.uint32), int(capacities[start:stop].sum())
        return function(part, *_count_pairs(index, part, options, totals, capacity))

    return map_ranges("Counting pairs", costs + row_cost, count_range, _RANGE_COST_FACTOR)


def _count_pairs(
    index: BasketIndex, items: Array, options: TogetherOptions, totals: BasketTotals, capacity: int
) -> tuple[SparseMatrix, Array]:
    """Return a row of scores for each of `items`, and the count of each entry."""
    item_counts = totals.item_counts
    divisors, factors = item_counts, totals.basket_count / item_counts[items]
    if options.sort != "lift":
        divisors = np.ones(len(item_counts))
        factors = np.ones(len(items)) if options.sort == "count" else 1 / item_counts[items]
    starts, stops = np.empty((2, len(items)), np.int64)
    columns, counts = np.empty((2, capacity + 1), np.uint32)
    pairs = SparseMatrix(starts, stops, columns, np.empty(capacity + 1, np.float32))
    scoring = PairScoring(int(options.min_count), divisors, factors)
    scratch = np.zeros(len(item_counts), np.uint32)
    count_pairs(
        items, index.by_item.select_rows(items), index.baskets, scoring, scratch, pairs, counts
    )
    return pairs, counts


def _build_frame(parameters: ModelParameters, rules: PairRules) -> pl.DataFrame:
    columns = {
        "item": parameters.items.typed[rules.items],
        "together": parameters.items.typed[rules.companions],
        "count": rules.counts,
        "confidence": rules.confidences,
        "lift": rules.lifts,
        "rank": rules.ranks,
    }
    return selection.add_titles(pl.DataFrame(columns), parameters, rules.companions)
