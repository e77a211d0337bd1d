"""Ordering given items for each user. No candidate is dropped, except by a rule."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.cost_model import estimate_product_cost
from howdah.compute.kernels.lists import NewItemQuota
from howdah.compute.kernels.ranking import DISLIKED
from howdah.compute.sparse_ops import group_by_key
from howdah.core.errors import DataError
from howdah.core.ids import UNKNOWN_INDEX, IdMap, normalize_id, normalize_ids
from howdah.core.messages import OptionRef, format_count, format_names
from howdah.core.options import ListOptions, RankOptions, RecommendOptions
from howdah.core.parallel import map_ranges
from howdah.core.progress import logger
from howdah.core.sparse import NO_COLUMNS, NO_VALUES, Array, SparseMatrix
from howdah.core.types import IdSource
from howdah.data.protocols import Dataset
from howdah.data.results import ResultBatch, ResultTable
from howdah.io.id_lists import is_id_file, read_exclusions, resolve_spellings
from howdah.models import queries
from howdah.models.histories import HistoryRows, merge_history_rows
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.frames import build_batch, build_empty_frame
from howdah.models.ranking.ranker import RankedLists, Ranker, RankingBatch
from howdah.models.ranking.rules import CompiledRules, compile_rules
from howdah.models.rule_set import NO_RULES, RuleSet, read_rule_set

_CANDIDATE_COST = 500  # in updates; it limits a batch to 40,000 candidates
_MAX_PADDED_CELLS = 1 << 18


class CandidateRules(NamedTuple):
    """The kernel lists every known candidate. A page is cut once the unknown ones are added."""

    compiled: CompiledRules
    rule_sets: tuple[RuleSet, ...]

    @classmethod
    def from_options(
        cls, parameters: ModelParameters, options: ListOptions, *, explain: bool
    ) -> CandidateRules:
        requested = read_rule_set(options, parameters.items.texts)
        # A pipe or an iterator can be read only once.
        pairs = {"user": requested.excluded_users, "item": requested.excluded_items}
        exclusions = pl.DataFrame(pairs, dict.fromkeys(pairs, pl.String))
        options = replace(
            options,
            only=requested.only,
            exclude=exclusions if exclusions["user"].count() else requested.excluded_items or None,
            category=requested.categories or None,
            offset=0,
            keep_seen=True,
            fill=False,
        )
        rules = compile_rules(parameters, options, explain=explain)
        policy = rules.policy._replace(
            excluded_states=0,
            lists_all_candidates=True,
            fill_items=NO_COLUMNS,
            quota=NewItemQuota(),
        )
        return cls(rules._replace(policy=policy), (*parameters.standing_rules, requested))

    @property
    def allows_unknown_items(self) -> bool:
        """An item that the model lacks has no attributes."""
        return not any(rules.categories or rules.conditions for rules in self.rule_sets)

    def filter_unknown_items(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Keep the rows of user and item that the rules allow."""
        if not self.allows_unknown_items:
            return pairs.clear()
        for rules in self.rule_sets:
            if rules.only is not None:
                pairs = pairs.filter(pl.col("item").is_in(list(rules.only)))
            if rules.excluded_items:
                columns = {"user": rules.excluded_users, "item": rules.excluded_items}
                excluded = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
                for_all = excluded.filter(pl.col("user").is_null())
                pairs = pairs.join(for_all, "item", "anti", maintain_order="left")
                pairs = pairs.join(excluded, ["user", "item"], "anti", maintain_order="left")
        return pairs


class Candidates(NamedTuple):
    """A row for each list, in the given order."""

    known: SparseMatrix
    unknown: SparseMatrix  # of indices into the unknown ids

    def select_rows(self, rows: Array | slice) -> Candidates:
        return Candidates(self.known.select_rows(rows), self.unknown.select_rows(rows))


def rank_candidates(
    ranker: Ranker, batch: RankingBatch, candidates: SparseMatrix, rules: CompiledRules
) -> RankedLists:
    """Rank each row's distinct `candidates`, on the calling thread. Disliked ones come last."""
    parameters, rows = ranker.parameters, batch.histories
    for addition in batch.additions:
        rows = merge_history_rows(rows, addition, parameters.weighting, parameters.metadata)
    batch = batch._replace(histories=rows, additions=(), candidate_items=candidates)
    lists = ranker.rank_batch(batch, rules._replace(n=int(candidates.lengths.max(initial=1))))
    return _demote_dislikes(lists, rows) if len(rows.states) else lists


def _demote_dislikes(lists: RankedLists, rows: HistoryRows) -> RankedLists:
    matrix = rows.matrix
    is_single = matrix.row_count == 1  # a slice then takes a fraction of the time
    entries = slice(matrix.starts[0], matrix.stops[0]) if is_single else matrix.get_entry_indices()
    is_dislike = rows.states[entries] == DISLIKED
    if not is_dislike.any():
        return lists
    keys = matrix.get_row_indices().astype(np.int64) << 32 | matrix.columns[entries]
    keys = np.sort(keys[is_dislike])
    row_indices = np.arange(len(lists.counts))[:, None]
    listed_keys = row_indices << 32 | lists.items
    # `np.isin` takes several times as long for one list.
    is_disliked = keys.searchsorted(listed_keys) < keys.searchsorted(listed_keys, "right")
    if not is_disliked.any():
        return lists
    cells = row_indices, np.argsort(is_disliked | ~lists.mask, axis=1, kind="stable")
    if reasons := lists.reasons:
        reasons.contributions[is_disliked] = 0
        arrays = {name: a[cells] for name, a in reasons._asdict().items() if a is not None}
        reasons = reasons._replace(**arrays)
    return lists._replace(
        items=lists.items[cells],
        scores=(lists.scores * ~is_disliked)[cells],
        is_fill=(lists.is_fill & ~is_disliked)[cells],
        reasons=reasons,
    )


def rank_for_user(
    model: FittedModel,
    rules: CandidateRules,
    user: str | None,
    history: Sequence[str],
    candidates: Sequence[str],
) -> tuple[queries.SingleList, list[str], list[str]]:
    """Answer `query_ranking` for one user of a local model, without building a table.

    Also return the unknown candidates, and those of them that follow the list.
    """
    batch, is_unknown, unknown_history = queries.build_user_batch(
        model, rules.compiled, user, history
    )
    known, unknown = _look_up_candidates(model.parameters.items, candidates)
    tail = unknown
    if unknown and any(rule_set != NO_RULES for rule_set in rules.rule_sets):
        pairs = pl.DataFrame({"user": normalize_id(user or ""), "item": unknown})
        tail = rules.filter_unknown_items(pairs)["item"].to_list()
    row = SparseMatrix.from_lengths(np.array([len(known)]), known)
    lists = rank_candidates(model.ranker.value, batch, row, rules.compiled)
    return queries.SingleList(lists, is_unknown, unknown_history), unknown, tail


def _look_up_candidates(items: IdMap, ids: Sequence[str]) -> tuple[Array, list[str]]:
    """Return the distinct indices of the known `ids`, and the distinct unknown ids."""
    indices = set(map(items.indices_by_id.get, ids))
    unknown: list[str] = []
    if None in indices:  # an id is unknown, or is not normalized
        known, unknown = queries.resolve_items(items, ids)
        indices = set(known)
    return np.fromiter(indices, np.uint32, len(indices)), unknown


def query_ranking(
    model: FittedModel, options: RankOptions, subjects: RecommendOptions, list_options: ListOptions
) -> ResultTable:
    """Without `subjects.users`, the users are those of the pairs, or else all of the log's."""
    parameters, dtype = model.parameters, model.user_dtype
    assert options.candidates is not None
    pair_users, candidates, unknown_ids = _load_candidates(parameters, options.candidates)
    rules = CandidateRules.from_options(parameters, list_options, explain=subjects.explain)
    if texts := unknown_ids.to_list():
        outcome = "come last" if rules.allows_unknown_items else "match no condition or category"
        logger.info(
            f"The model lacks {format_count(len(texts), 'candidate')}: {format_names(texts)}."
            f"{queries.suggest_item_id(parameters, texts)} Such candidates {outcome}."
        )
    added_items, unknown_history = queries.resolve_items(parameters.items, subjects.history)
    queries.warn_unknown_items(
        parameters, {**rules.compiled.unknown_items, "history": unknown_history}
    )
    sources = queries.load_user_sources(model, subjects)
    user_ids = _select_users(model, sources, subjects, pair_users)
    if pair_users and (typed := IdMap(pair_users.texts, dtype).typed).dtype != dtype:
        dtype = typed.dtype  # so that all partitions have one type
    all_items = IdMap(pl.concat([parameters.items.texts, unknown_ids]), parameters.items.dtype)
    ranks = list_options.offset + 1, list_options.offset + (options.n or len(all_items))
    ranker = model.ranker
    shared = model.engine.broadcast((rules, pair_users, candidates, all_items))

    def rank_partition(part: queries.UserSources, ids: pl.Series) -> Iterator[ResultBatch]:
        rules, pair_users, candidates, all_items = shared.value
        texts = ids.fill_null("")
        rows = np.zeros(len(ids), np.int64)
        if pair_users:
            rows = pair_users.get_indices(texts)
            ids, texts, rows = ids.filter(rows >= 0), texts.filter(rows >= 0), rows[rows >= 0]
        batch = part.select_users(texts, added_items)
        batch = batch._replace(excluded_items=rules.compiled.select_exclusions(texts))
        job = _RankingJob(ranker.value, rules, all_items, ranks, IdMap(ids, dtype))
        return job.map_batches(batch, candidates.select_rows(rows))

    def create_template() -> pl.DataFrame:
        frame = build_empty_frame(parameters, pl.Series("user", dtype=dtype), subjects.explain)
        return frame.with_columns(item=all_items.typed.clear())

    return ResultTable(model.engine, sources.map_zipped(user_ids, rank_partition), create_template)


class _RankingJob(NamedTuple):
    ranker: Ranker
    rules: CandidateRules
    all_items: IdMap  # the model's, followed by the unknown ones
    ranks: tuple[int, int]  # the first and last of the page
    users: IdMap  # of each list

    def map_batches(self, batch: RankingBatch, candidates: Candidates) -> Iterator[ResultBatch]:
        lengths = candidates.known.lengths

        def rank_range(start: int, stop: int) -> ResultBatch:
            rows, middle = slice(start, stop), (start + stop) // 2
            # Every list is padded to the longest of its range.
            if start < middle and (stop - start) * lengths[rows].max() > _MAX_PADDED_CELLS:
                halves = rank_range(start, middle).frame, rank_range(middle, stop).frame
                return ResultBatch(pl.concat(halves), stop - start)
            frame = self._build_frame(start, batch.select_rows(rows), candidates.select_rows(rows))
            return ResultBatch(frame, stop - start)

        costs = estimate_product_cost(batch.histories.matrix, self.ranker.weights).costs
        costs += _CANDIDATE_COST * (lengths + candidates.unknown.lengths)
        return map_ranges("Ranking", costs, rank_range)

    def _build_frame(self, start: int, batch: RankingBatch, candidates: Candidates) -> pl.DataFrame:
        parameters, all_items = self.ranker.parameters, self.all_items
        lists = rank_candidates(self.ranker, batch, candidates.known, self.rules.compiled)
        rows = pl.Series("user", np.arange(start, start + batch.row_count))
        frame = build_batch(parameters, rows, lists).frame
        frame = frame.with_columns(item=all_items.typed.gather(lists.items[lists.mask]))
        if candidates.unknown.lengths.any():
            tail = self._list_unknown_items(start, candidates.unknown, lists.counts, frame.schema)
            frame = pl.concat([frame, tail]).sort("user", maintain_order=True)
        frame = frame.filter(pl.col("rank").is_between(*self.ranks))
        return frame.with_columns(user=self.users.typed.gather(frame["user"]))

    def _list_unknown_items(
        self, start: int, unknown: SparseMatrix, counts: Array, schema: pl.Schema
    ) -> pl.DataFrame:
        rows = unknown.get_row_indices().astype(np.int64)
        indices = unknown.columns[unknown.get_entry_indices()] + len(self.ranker.parameters.items)
        pairs = {
            "user": self.users.texts.gather(start + rows),
            "item": self.all_items.texts.gather(indices),
        }
        frame = pl.DataFrame(pairs | {"row": start + rows, "index": indices, "count": counts[rows]})
        frame = self.rules.filter_unknown_items(frame).select(
            user="row",
            item=pl.lit(self.all_items.typed).gather("index"),
            score=pl.lit(0),
            rank=pl.col("count") + pl.col("index").cum_count().over("row"),
            title="item",
            because=pl.lit([]),
        )
        return frame.select(schema.names()).cast(schema)


def _load_candidates(
    parameters: ModelParameters, source: IdSource
) -> tuple[IdMap | None, Candidates, pl.Series]:
    """Return the users, if `source` has pairs; a row for each, or else one; and the unknown ids."""
    items = parameters.items
    frame = read_exclusions(source, items.texts)
    ids = frame["item"]
    indices = resolve_spellings(ids, items) if is_id_file(source) else items.get_indices(ids)
    is_unknown = indices == UNKNOWN_INDEX
    unknown_ids = IdMap(normalize_ids(ids.filter(is_unknown)))
    indices[is_unknown] = len(items) + unknown_ids.get_indices(ids.filter(is_unknown))
    users = None
    rows: Array = np.zeros(len(ids), np.int64)
    if "user" in frame.columns and frame["user"].count():
        if null_count := frame["user"].null_count():
            raise DataError(
                t"{OptionRef('candidates')} has pairs of a user and an item, but "
                t"{format_count(null_count, 'row')} without a user."
            )
        users = IdMap(normalize_ids(frame["user"]))
        rows = users.get_indices(frame["user"])
    pairs = pl.DataFrame({"row": rows, "index": indices}).unique(maintain_order=True)
    rows, indices = (column.to_numpy().astype(np.uint32) for column in pairs)
    is_known, row_count = indices < len(items), len(users) if users else 1
    known = group_by_key(rows[is_known], row_count, indices[is_known], NO_VALUES)
    unknown = group_by_key(rows[~is_known], row_count, indices[~is_known] - len(items), NO_VALUES)
    return users, Candidates(known, unknown), unknown_ids.texts


def _select_users(
    model: FittedModel,
    sources: Dataset[queries.UserSources],
    subjects: RecommendOptions,
    pair_users: IdMap | None,
) -> Dataset[pl.Series]:
    """Return each partition's user ids. A null stands for the new user of `subjects.history`."""
    users = sources.map(queries.UserSources.list_users)
    if subjects.users is not None:
        return queries.load_user_ids(model, users, subjects.users, fill=False)
    if pair_users:
        return queries.load_user_ids(model, users, pair_users.texts, fill=False)
    if subjects.history is not None:
        return sources.map_indexed(
            lambda index, _: pl.Series([None] * (not index), dtype=pl.String)
        )
    return users.map(lambda ids: ids.texts.gather(ids.argsort_ids()))
