"""Mahout's lists: weighted means of each user's largest ratings, under its filter files."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import group_by_key
from howdah.core.errors import EmptyError
from howdah.core.ids import UNKNOWN_INDEX, build_natural_sort_keys
from howdah.core.options import ListOptions, ModelOptions, ReadOptions
from howdah.core.options.mahout import MahoutOptions, RecommenderJobOptions
from howdah.core.sparse import NO_ROWS, NO_VALUES, SparseMatrix
from howdah.core.types import LogSource
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog, read_rows
from howdah.data.log_rows import LogRows
from howdah.data.partitioning import partition_user_ids, sort_frames
from howdah.data.protocols import Dataset
from howdah.io.log_reader import LogReader
from howdah.jobs.mahout.preferences import select_largest_ratings, select_preferences
from howdah.models.histories import HistoryRows
from howdah.models.model import broadcast_ranker
from howdah.models.parameters import ModelParameters, RowBlock
from howdah.models.queries import warn_unknown_items
from howdah.models.ranking.frames import rank_to_batches
from howdah.models.ranking.ranker import RankingBatch
from howdah.models.ranking.rules import CompiledRules, compile_rules


class Filters(NamedTuple):
    """One partition's part of the files that select users and pairs."""

    users: pl.Series | None
    excluded_pairs: LogRows | None
    candidate_pairs: LogRows | None


class ListPlan(NamedTuple):
    """What is read and validated before the similarities are computed."""

    parameters: ModelParameters
    rules: CompiledRules
    filters: Dataset[Filters]


def plan_lists(log: PartitionedLog, options: RecommenderJobOptions) -> ListPlan:
    parameters = ModelParameters(ModelOptions(model="knn"), log.items, log.user_counts)
    list_options = ListOptions(n=options.num_recommendations, only=options.items_file, fill=False)
    rules = compile_rules(parameters, list_options)
    warn_unknown_items(parameters, {"items_file": rules.unknown_items.get("only", [])})
    absent = log.engine.distribute([None] * log.partitions.partition_count)
    users: Dataset[pl.Series | None] = absent
    if options.users_file is not None:
        known_users = log.partitions.map(lambda part: part.users)
        users = partition_user_ids(log.engine, options.users_file, known_users)
    excluded, candidates = (
        _read_pairs(log, source) or absent
        for source in (options.filter_file, options.user_item_file)
    )
    pairs = excluded.map_zipped(candidates, lambda first, second: (first, second))
    filters = users.map_zipped(pairs, lambda ids, both: Filters(ids, *both))
    return ListPlan(parameters, rules, filters)


def _read_pairs(log: PartitionedLog, source: LogSource | None) -> Dataset[LogRows | None] | None:
    if source is None:
        return None
    try:
        reader = LogReader(source, ReadOptions(layout="rows"))
        return read_rows(log.engine, reader, log.partitions.partition_count)[0]
    except EmptyError:
        return None


def compute_lists(
    log: PartitionedLog,
    plan: ListPlan,
    similarities: Dataset[RowBlock],
    common: MahoutOptions,
    options: RecommenderJobOptions,
) -> Dataset[Iterator[pl.DataFrame]]:
    """Return the lists in the order of user ids."""
    ranker = broadcast_ranker(log.engine, plan.parameters, similarities)
    rules = log.engine.broadcast(plan.rules._replace(is_averaged=not common.boolean_data))
    max_ratings, has_candidates = options.max_prefs_per_user, options.user_item_file is not None

    def rank_partition(part: Interactions, filters: Filters) -> Iterator[pl.DataFrame]:
        keys, batch = _build_batch(part, filters, common, max_ratings, has_candidates)
        return (result.frame for result in rank_to_batches(ranker.value, keys, batch, rules.value))

    lists = log.partitions.map_zipped(plan.filters, rank_partition)
    if lists.partition_count == 1:
        return lists
    return sort_frames(
        lists.map(pl.concat), "user", lambda is_numeric: build_natural_sort_keys("user", is_numeric)
    ).map(lambda frame: iter([frame]))


def _build_batch(
    log: Interactions,
    filters: Filters,
    options: MahoutOptions,
    max_ratings: int,
    has_candidates: bool,
) -> tuple[pl.Series, RankingBatch]:
    """Unlike Mahout, this excludes every item of a user, not only those that the scores use."""
    excluded, candidates = log.by_user, None
    if filters.excluded_pairs:
        excluded = _index_pairs(filters.excluded_pairs, log, excluded)
    is_selected = np.ones(len(log.users), np.bool_)
    if filters.users is not None:
        is_selected = log.users.texts.is_in(filters.users.implode()).to_numpy()
    if has_candidates:
        candidates = SparseMatrix.create_empty(len(log.users))
        if filters.candidate_pairs:
            candidates = _index_pairs(filters.candidate_pairs, log, candidates)
        is_selected = candidates.lengths > 0
    preferences = select_preferences(log, options)
    rows = np.flatnonzero(is_selected[preferences.users])
    users, ratings = preferences.users[rows], preferences.ratings.select_rows(rows).to_contiguous()
    batch = RankingBatch(
        HistoryRows(select_largest_ratings(ratings, max_ratings)),
        excluded_items=excluded.select_rows(users),
        candidate_items=candidates.select_rows(users) if candidates else NO_ROWS,
    )
    return log.users.texts.gather(users).alias("user"), batch


def _index_pairs(pairs: LogRows, log: Interactions, base: SparseMatrix) -> SparseMatrix:
    """Return the entries of `base`, and the distinct pairs whose ids the log has."""
    users = log.users.get_indices(pairs.users.texts)[pairs.user_indices]
    items = log.items.get_indices(pairs.items.texts)[pairs.item_indices]
    keys = np.unique((users << 32 | items)[(users != UNKNOWN_INDEX) & (items != UNKNOWN_INDEX)])
    rows = np.concatenate([(keys >> 32).astype(np.uint32), base.get_row_indices()])
    columns = np.concatenate([keys.astype(np.uint32), base.columns])
    return group_by_key(rows, len(log.users), columns, NO_VALUES)
