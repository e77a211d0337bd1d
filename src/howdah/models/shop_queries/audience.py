"""The users who are most likely to want an item: the ranking kernel, with users as its columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.kernels.lists import RankingPolicy
from howdah.compute.kernels.ranking import DISLIKED, SEEN, RankingInputs
from howdah.compute.kernels.signals import SignalScratch
from howdah.compute.sequence_ops import stack_sequences
from howdah.compute.sparse_ops import sum_by_key, transpose_matrix
from howdah.compute.top_products import argsort_scores
from howdah.core.ids import (
    UNKNOWN_INDEX,
    IdMap,
    are_integers,
    build_natural_sort_keys,
    normalize_ids,
)
from howdah.core.messages import format_names
from howdah.core.options import AudienceOptions, ListOptions
from howdah.core.parallel import map_row_slices
from howdah.core.progress import logger
from howdah.core.sparse import NO_COLUMNS, NO_VALUES, Array, SparseMatrix
from howdah.data.partitioning import collect_partitions
from howdah.data.protocols import Dataset
from howdah.data.results import ResultTable
from howdah.io.id_lists import resolve_spellings
from howdah.models.histories import Histories, HistoryRows
from howdah.models.model import FittedModel
from howdah.models.queries import warn_unknown_items
from howdah.models.ranking.ranker import RankedLists, Ranker
from howdah.models.ranking.rules import CompiledRules, compile_rules
from howdah.models.shop_queries import selection

# A score is multiplied by the user's item count to this power, chosen on validation rows.
_ACTIVITY_EXPONENT = 0.5


class AudienceIndex(NamedTuple):
    """One partition's users, by item."""

    users: IdMap
    weights_by_target: SparseMatrix  # the transpose of the model's stacked matrices
    by_source: SparseMatrix  # the transpose of the normalized, stacked histories
    excluded_users: SparseMatrix  # of each item
    policy: RankingPolicy  # its multipliers are the users' activities

    def rank_users(
        self, item: int, rules: CompiledRules, offset: int, n: int, fill: bool
    ) -> RankedLists:
        """Return one list, whose `items` are user indices."""
        row = slice(item, item + 1)
        excluded, policy = self.excluded_users.select_rows(row), self.policy
        if rules.user_exclusions:
            excluded = self._add_exclusions(excluded, item, *rules.user_exclusions)
        if not fill:
            policy = policy._replace(fill_items=NO_COLUMNS)
        inputs = RankingInputs(self.weights_by_target.select_rows(row), excluded_items=excluded)
        n = 0 if is_excluded_item(item, rules) else n
        return selection.select_top_columns(
            inputs, self.by_source, len(self.users), policy, offset, n
        )

    def _add_exclusions(
        self, excluded: SparseMatrix, item: int, users: IdMap, items_by_user: SparseMatrix
    ) -> SparseMatrix:
        rows = items_by_user.stops.searchsorted(
            np.flatnonzero(items_by_user.columns == item), "right"
        )
        indices = resolve_spellings(users.texts.gather(rows), self.users)
        columns = np.append(excluded.to_contiguous().columns, indices[indices != UNKNOWN_INDEX])
        return SparseMatrix.from_lengths(np.array([len(columns)]), columns.astype(np.uint32))


def query_audience(
    model: FittedModel, options: AudienceOptions, list_options: ListOptions
) -> ResultTable:
    parameters, offset = model.parameters, list_options.offset
    items = parameters.items.require_indices(normalize_ids(options.items), "item")
    stop, fill = offset + options.n, options.fill
    rules = compile_rules(parameters, replace(list_options, keep_seen=options.keep_seen))
    warn_unknown_items(parameters, rules.unknown_items)
    if ids := [parameters.items.texts[i] for i in items.tolist() if is_excluded_item(i, rules)]:
        logger.warning(f"No users are listed for {format_names(ids)}, which the rules exclude.")
    shared_rules = model.engine.broadcast(rules)

    def rank_partition(index: AudienceIndex) -> pl.DataFrame:
        dtypes = {"row": pl.Int32, "user": pl.String, "score": pl.Float32, "activity": pl.Float32}
        frames = [pl.DataFrame(schema=dtypes)]
        for row, item in enumerate(items.tolist()):
            lists = index.rank_users(item, shared_rules.value, 0, stop, fill)
            users, scores = lists.items[lists.mask], lists.scores[lists.mask]
            activities = index.policy.multipliers[users] * (scores == 0)  # they order the fill
            columns = np.full(len(users), row), index.users.texts.gather(users), scores, activities
            frames.append(pl.DataFrame(dict(zip(dtypes, columns, strict=True)), schema=dtypes))
        return pl.concat(frames)

    indexes = get_audience_indexes(model, rules)
    frame = pl.concat(collect_partitions(indexes, rank_partition))
    if indexes.partition_count > 1:
        user_keys = build_natural_sort_keys("user", are_integers(frame["user"]))
        frame = frame.sort("row", -pl.col("score"), -pl.col("activity"), *user_keys)
    frame = frame.with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over("row"))
    frame = frame.filter(pl.col("rank").is_between(offset + 1, stop))
    listed_items = items[frame["row"].to_numpy()]
    frame = frame.select(
        parameters.items.typed.gather(listed_items).alias("item"),
        IdMap(frame["user"], model.user_dtype).typed.alias("user"),
        "score",
        "rank",
    )
    frame = selection.add_titles(frame, parameters, listed_items)
    return selection.create_result(model.engine, frame, len(items))


def is_excluded_item(item: int, rules: CompiledRules) -> bool:
    return bool(len(rules.policy.multipliers)) and not rules.policy.multipliers[item]


def get_audience_indexes(model: FittedModel, rules: CompiledRules) -> Dataset[AudienceIndex]:
    ranker, table, states = model.ranker, rules.signal_table, rules.policy.excluded_states
    return selection.get_cached(
        model,
        (AudienceIndex, states, None if table is None else table.tobytes()),
        lambda: model.histories.map(lambda part: _build_index(part, ranker.value, table, states)),
    )


def _build_index(
    histories: Histories, ranker: Ranker, signal_table: Array | None, excluded_states: int
) -> AudienceIndex:
    users, rows = histories
    matrix, item_count = rows.matrix, len(ranker.parameters.items)
    states = rows.states if len(rows.states) else np.full(len(matrix.columns), SEEN, np.uint8)
    is_excluded = (np.uint8(excluded_states) >> states & 1).view(np.bool_)
    activities = (matrix.count_entries(states != DISLIKED) ** _ACTIVITY_EXPONENT).astype(np.float32)
    stacked = _stack_histories(rows, signal_table, item_count)
    return AudienceIndex(
        users,
        transpose_matrix(ranker.weights, item_count),
        transpose_matrix(stacked, ranker.weights.row_count),
        transpose_matrix(matrix.with_values(NO_VALUES).filter_entries(is_excluded), item_count),
        RankingPolicy(
            activities, fill_items=argsort_scores(activities)[: np.count_nonzero(activities)]
        ),
    )


def _stack_histories(
    rows: HistoryRows, signal_table: Array | None, item_count: int
) -> SparseMatrix:
    """Without signals, a history is scaled to a length of 1, as each of `blend`'s bases is."""
    matrix, sequences = rows.matrix, rows.sequences
    if signal_table is None or sequences is None:
        squares = sum_by_key(matrix.get_row_indices(), matrix.row_count, matrix.values, 2)
        norms = np.sqrt(np.where(squares > 0, squares, 1)).astype(np.float32)
        return matrix.with_values(matrix.values / np.repeat(norms, matrix.lengths))

    def stack_slice(span: slice) -> SparseMatrix:
        scratch = SignalScratch.create(item_count, len(signal_table))
        return stack_sequences(sequences.select_rows(span), signal_table, scratch)

    return SparseMatrix.stack_rows(map_row_slices(stack_slice, sequences.matrix))
