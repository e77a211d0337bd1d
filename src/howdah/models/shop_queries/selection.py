"""Running the ranking kernel on scores that do not come from the model's item weights."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import cast

import numpy as np
import polars as pl

from howdah.compute.kernels.lists import RankingPolicy, RankingScratch
from howdah.compute.kernels.ranking import RankingInputs, rank_items
from howdah.core.options import ListOptions
from howdah.core.sparse import NO_ROWS, Array, SparseMatrix
from howdah.data.protocols import Engine
from howdah.data.results import ResultBatch, ResultTable
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters
from howdah.models.queries import warn_unknown_items
from howdah.models.ranking.ranker import RankedLists
from howdah.models.ranking.rules import CompiledRules, compile_rules

_CACHED_SCRATCH_COUNT = 2  # for items and for users
_thread_state = threading.local()


def get_cached[T](model: FittedModel, key: Hashable, compute: Callable[[], T]) -> T:
    """A cluster's parameters are broadcast, so their cache must hold no datasets."""
    if model.engine.is_distributed:
        return compute()
    cache = model.parameters.cache
    if key not in cache:
        cache[key] = compute()
    return cast(T, cache[key])


def compile_item_rules(parameters: ModelParameters, options: ListOptions) -> CompiledRules:
    rules = compile_rules(parameters, options, for_items=True)
    warn_unknown_items(parameters, rules.unknown_items)
    return rules


def select_top_columns(
    inputs: RankingInputs,
    weights: SparseMatrix,
    column_count: int,
    policy: RankingPolicy,
    offset: int,
    n: int,
) -> RankedLists:
    """Rank each row of `inputs.histories @ weights`, on the calling thread."""
    if not hasattr(_thread_state, "get_scratch"):
        _thread_state.get_scratch = lru_cache(_CACHED_SCRATCH_COUNT)(RankingScratch.create)
    scratch = _thread_state.get_scratch(column_count)
    if len(policy.caps.limits):
        scratch = scratch._replace(group_counts=np.zeros_like(policy.caps.limits))
    stop = min(offset + n, column_count)
    shape = inputs.histories.row_count, max(stop, 1)
    counts = np.zeros(shape[0], np.int64)
    columns, scores = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
    rank_items(inputs, weights, policy, None, scratch, counts, columns, scores)
    columns, scores = columns[:, offset:stop].copy(), scores[:, offset:stop]
    counts = np.clip(counts - offset, 0, columns.shape[1])
    return RankedLists(counts, columns, scores, scores == 0, offset + 1, None)


def rank_score_rows(
    scores: SparseMatrix, item_count: int, rules: CompiledRules, excluded: SparseMatrix = NO_ROWS
) -> RankedLists:
    """Rank the positive entries of each row under the rules' multipliers and caps, with no fill."""
    rows = SparseMatrix.from_single_entries(np.arange(scores.row_count))
    policy = RankingPolicy(rules.policy.multipliers, caps=rules.policy.caps)
    inputs = RankingInputs(rows, excluded_items=excluded)
    return select_top_columns(inputs, scores, item_count, policy, rules.offset, rules.n)


def build_score_row(scores: Array) -> SparseMatrix:
    """Return the positive elements of `scores` as a matrix with one row."""
    columns = np.flatnonzero(scores > 0)
    values = scores[columns].astype(np.float32)
    return SparseMatrix.from_lengths(np.array([len(columns)]), columns.astype(np.uint32), values)


def add_titles(frame: pl.DataFrame, parameters: ModelParameters, items: Array) -> pl.DataFrame:
    catalog = parameters.catalog
    return frame.with_columns(title=catalog.titles.gather(items)) if catalog else frame


def create_result(engine: Engine, frame: pl.DataFrame, list_count: int = 1) -> ResultTable:
    """Return a table that this process has computed already."""
    return ResultTable(engine, engine.distribute([[ResultBatch(frame, list_count)]]), frame.clear)
