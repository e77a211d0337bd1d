"""Ranked lists as tables, with ids and titles for indices."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from howdah.data.results import ResultBatch
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.ranker import RankedLists, Ranker, RankingBatch
from howdah.models.ranking.reasons import MAX_REASONS, Reasons, build_reason_column
from howdah.models.ranking.rules import CompiledRules

_ITEM_COLUMNS = {"user": "item", "item": "similar"}  # by the name of the key column


def rank_to_batches(
    ranker: Ranker, keys: pl.Series, batch: RankingBatch, rules: CompiledRules
) -> Iterator[ResultBatch]:
    """`keys` has the user or item of each list, and is named for that."""
    if rules.user_exclusions:
        batch = batch._replace(excluded_items=rules.select_exclusions(keys))
    return ranker.map_lists(
        batch, rules, lambda rows, lists: build_batch(ranker.parameters, keys[rows], lists)
    )


def build_batch(parameters: ModelParameters, keys: pl.Series, lists: RankedLists) -> ResultBatch:
    """Indexing a Series takes 4 µs where `gather` takes 100, which matters for a single list."""
    mask = lists.mask
    rows, ranks = mask.nonzero()
    items = pl.Series(values=lists.items[mask])
    is_single = len(keys) == 1
    columns = [
        keys.new_from_index(0, len(rows)) if is_single else keys[rows],
        parameters.items.typed[items].alias(_ITEM_COLUMNS[keys.name]),
        pl.Series("score", lists.scores[mask]),
        pl.Series("rank", np.add(ranks, lists.first_rank, dtype=np.int32)),
    ]
    if parameters.catalog:
        columns.append(parameters.catalog.titles[items].alias("title"))
    if lists.reasons:
        columns.append(build_reason_column(parameters, lists.reasons, mask).alias("because"))
        if keys.name == "item":
            columns.append(pl.Series("fill", lists.is_fill[mask]))
    fill_counts = (lists.is_fill & mask).sum(axis=1)
    counts = np.count_nonzero(fill_counts), np.count_nonzero(fill_counts == lists.counts)
    return ResultBatch(pl.DataFrame(columns), len(keys), *map(int, counts))


def build_empty_frame(parameters: ModelParameters, keys: pl.Series, explain: bool) -> pl.DataFrame:
    items, scores = np.empty((0, 1), np.uint32), np.empty((0, 1), np.float32)
    codes = np.empty((0, 1, MAX_REASONS), np.uint32)
    reasons = Reasons(codes, codes) if explain else None
    lists = RankedLists(np.empty(0, np.int64), items, scores, scores == 0, 1, reasons)
    return build_batch(parameters, keys, lists).frame
