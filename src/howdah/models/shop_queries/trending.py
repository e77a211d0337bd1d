"""The items with the most distinct users in the last window of a log."""

from functools import partial
from operator import add

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import count_keys
from howdah.core.errors import DataError
from howdah.core.options import ListOptions, TrendingOptions, parse_duration_seconds
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.results import ResultTable
from howdah.models.model import FittedModel, Sales
from howdah.models.ranking.ranker import RankedLists
from howdah.models.ranking.rules import CompiledRules
from howdah.models.shop_queries import selection

# Added to the variance of a difference of counts, so that growth from 1 user to 3 scores only 0.53.
_GROWTH_SMOOTHING = 10
_CACHED_WINDOW_COUNT = 16


def query_trending(
    model: FittedModel, options: TrendingOptions, list_options: ListOptions
) -> ResultTable:
    parameters = model.parameters
    rules = selection.compile_item_rules(parameters, list_options)
    lists = rank_trending_items(model, options, rules)
    items = lists.items[lists.mask]
    columns = {
        "item": parameters.items.typed.gather(items),
        "score": lists.scores[lists.mask],
        "rank": np.arange(len(items), dtype=np.int32) + lists.first_rank,
    }
    frame = selection.add_titles(pl.DataFrame(columns), parameters, items)
    return selection.create_result(model.engine, frame)


def rank_trending_items(
    model: FittedModel, options: TrendingOptions, rules: CompiledRules
) -> RankedLists:
    key = parse_duration_seconds(options.window, "window"), options.rising
    cache: dict[tuple[float, bool], SparseMatrix] = selection.get_cached(
        model, TrendingOptions, dict
    )
    if (scores := cache.get(key)) is None:
        if len(cache) >= _CACHED_WINDOW_COUNT:
            cache.clear()
        scores = cache[key] = selection.build_score_row(_compute_scores(model, *key))
    return selection.rank_score_rows(scores, len(model.parameters.items), rules)


def _compute_scores(model: FittedModel, seconds: float, is_rising: bool) -> Array:
    if model.sales is None:
        raise DataError("trending needs timestamps, which this model file lacks. Fit it again.")
    sales, item_count = model.sales, len(model.parameters.items)
    has_times = sales.aggregate(lambda part: len(part.times) == len(part.matrix.columns), min)
    model.parameters.metadata.require_timestamps(has_times, "trending")
    counts: Array = sales.aggregate(partial(_count_users, item_count, 0, seconds), add)
    if not is_rising:
        return counts
    previous = sales.aggregate(partial(_count_users, item_count, seconds, 2 * seconds), add)
    growth: Array = (counts - previous) / np.sqrt(counts + previous + _GROWTH_SMOOTHING)
    return growth


def _count_users(item_count: int, min_age: float, max_age: float, sales: Sales) -> Array:
    """Count each item's distinct users among the rows with `min_age <= age < max_age`."""
    matrix, times, last_time = sales
    entries = np.flatnonzero((times > last_time - max_age) & (times <= last_time - min_age))
    offsets = entries.searchsorted(matrix.starts), entries.searchsorted(matrix.stops)
    window = SparseMatrix(*offsets, matrix.columns[entries])
    return count_keys(window.columns[window.mark_first_occurrences()], item_count)
