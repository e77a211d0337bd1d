"""The one query path, which the command, the library and the server all call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core.errors import UnknownIdError
from howdah.core.ids import UNKNOWN_INDEX, IdMap, normalize_id, normalize_ids, to_collection
from howdah.core.messages import Message, OptionRef, format_count, format_names, quote_text
from howdah.core.options import ListOptions, RecommendOptions, SimilarOptions
from howdah.core.progress import logger
from howdah.core.types import Id, Ids, IdSource
from howdah.data.partitioning import collect_partitions, partition_user_ids
from howdah.data.protocols import Dataset
from howdah.data.results import ResultBatch, ResultTable
from howdah.io.id_lists import is_id_file
from howdah.models.diagnosis import diagnose_pure_fill
from howdah.models.histories import Histories, HistoryRows
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.frames import build_batch, build_empty_frame, rank_to_batches
from howdah.models.ranking.ranker import RankedLists, RankingBatch
from howdah.models.ranking.rules import CompiledRules, compile_rules
lazy from howdah.models.events import load_events

_UNKNOWN_IDS_SHOWN = 5
_NO_HISTORY = HistoryRows.from_items([])


class UserSources(NamedTuple):
    """One partition's stored histories, and its fresh ones if there are any."""

    stored: Histories
    fresh: Histories | None

    def list_users(self) -> IdMap:
        if self.fresh is None:
            return self.stored.users
        return IdMap(pl.concat([self.stored.users.texts, self.fresh.users.texts]).unique())

    def select_users(self, ids: pl.Series, added_items: Sequence[int]) -> RankingBatch:
        """An unknown user has an empty history."""
        stored, *additions = (
            part.rows.select_known_rows(part.users.get_indices(ids)) for part in self if part
        )
        return RankingBatch(stored, (*additions, *_build_additions(added_items, len(ids))))


def load_user_sources(model: FittedModel, options: RecommendOptions) -> Dataset[UserSources]:
    if options.events is not None and (events := load_events(model, options.events)):
        return model.histories.map_zipped(events, UserSources)
    return model.histories.map(lambda stored: UserSources(stored, None))


def query_recommendations(
    model: FittedModel, options: RecommendOptions, list_options: ListOptions
) -> ResultTable:
    parameters, dtype = model.parameters, model.user_dtype
    rules = compile_rules(parameters, list_options, explain=options.explain)
    added_items, unknown_items = resolve_items(parameters.items, options.history)
    warn_unknown_items(parameters, {**rules.unknown_items, "history": unknown_items})
    if result := _query_single_list(model, options, rules, added_items):
        return result
    sources = load_user_sources(model, options)

    def select_users(part: UserSources, ids: pl.Series) -> tuple[pl.Series, RankingBatch]:
        return IdMap(ids, dtype).typed.alias("user"), part.select_users(ids, added_items)

    def select_all_users(part: UserSources) -> tuple[pl.Series, RankingBatch]:
        users = part.list_users()
        order = users.argsort_ids()
        if part.fresh:
            return select_users(part, users.texts.gather(order))
        keys = users.typed.gather(order).alias("user")
        return keys, RankingBatch(part.stored.rows.select_rows(order))

    if options.users is not None:
        users = sources.map(UserSources.list_users)
        batches = sources.map_zipped(
            load_user_ids(model, users, options.users, list_options.fill), select_users
        )
    elif options.history is not None:
        batch = RankingBatch(HistoryRows.from_items(added_items))
        batches = model.engine.distribute([(pl.Series("user", [None], dtype), batch)])
    else:
        batches = sources.map(select_all_users)
    result = _rank_partitions(model, batches, rules, pl.Series("user", dtype=dtype))
    is_whole_log = options.users is None and options.history is None
    default_options = ListOptions(n=list_options.n, horizon=list_options.horizon)
    has_rules = (
        parameters.standing_rules
        or list_options.only is not None
        or list_options.exclude is not None
    )
    if is_whole_log and not has_rules and list_options == default_options:
        return replace(result, diagnose_pure_fill=partial(diagnose_pure_fill, model))
    return result


def _query_single_list(
    model: FittedModel, options: RecommendOptions, rules: CompiledRules, added_items: Sequence[int]
) -> ResultTable | None:
    """Skip the partitioning of ids, which takes far longer than one known user's list."""
    histories = model.local_histories
    users: object = options.users
    if isinstance(users, list | tuple) and len(users) == 1:
        users = users[0]
    if not histories or options.events is not None or not isinstance(users, str | int | np.integer):
        return None
    user_id = normalize_id(users)
    if (index := histories.users.get_index(user_id)) == UNKNOWN_INDEX:
        return None
    keys = histories.users.typed.slice(index, 1).alias("user")
    batch = _select_user(histories, index, user_id, added_items, rules)
    result = build_batch(model.parameters, keys, model.ranker.value.rank_batch(batch, rules))
    return ResultTable(model.engine, model.engine.distribute([[result]]), result.frame.clear)


def query_similar_items(
    model: FittedModel, options: SimilarOptions, list_options: ListOptions
) -> ResultTable:
    parameters, items = model.parameters, model.parameters.items
    if options.items is None:
        indices = items.argsort_ids()
    else:
        indices = items.require_indices(normalize_ids(options.items), "item")
    rules = compile_rules(parameters, list_options, explain=options.explain, for_items=True)
    warn_unknown_items(parameters, rules.unknown_items)
    batches = [
        (items.typed.gather(part).alias("item"), RankingBatch.from_items(part, rules))
        for part in np.array_split(indices, model.histories.partition_count)
    ]
    return _rank_partitions(model, model.engine.distribute(batches), rules, batches[0][0].clear())


class SingleList(NamedTuple):
    lists: RankedLists  # with one row
    is_unknown_user: bool = False
    unknown_items: Sequence[str] = ()  # of the history


def rank_for_user(
    model: FittedModel, rules: CompiledRules, user: Id | None, history: Ids | None
) -> SingleList:
    """Answer `query_recommendations` for one user of a local model, without building a table."""
    batch, is_unknown, unknown_items = build_user_batch(model, rules, user, history)
    return SingleList(model.ranker.value.rank_batch(batch, rules), is_unknown, unknown_items)


def build_user_batch(
    model: FittedModel, rules: CompiledRules, user: Id | None, history: Ids | None
) -> tuple[RankingBatch, bool, list[str]]:
    """Return a batch of one row, whether `user` is unknown, and the unknown ids of `history`."""
    histories = model.local_histories
    assert histories
    user_id = "" if user is None else normalize_id(user)
    index = histories.users.get_index(user_id)
    is_unknown = bool(user_id) and index == UNKNOWN_INDEX
    if is_unknown:
        _check_spelling([user_id], 1, histories.users.suggest_spelling([user_id]), is_strict=True)
    added_items, unknown_items = resolve_items(model.parameters.items, history)
    return _select_user(histories, index, user_id, added_items, rules), is_unknown, unknown_items


def _select_user(
    histories: Histories, index: int, user_id: str, added_items: Sequence[int], rules: CompiledRules
) -> RankingBatch:
    rows = _NO_HISTORY
    if index != UNKNOWN_INDEX:
        rows = histories.rows.select_rows(slice(index, index + 1))
    batch = RankingBatch(rows, _build_additions(added_items, 1))
    if rules.user_exclusions:
        batch = batch._replace(excluded_items=rules.select_exclusions(pl.Series([user_id])))
    return batch


def rank_for_item(model: FittedModel, rules: CompiledRules, item: Id) -> SingleList:
    """Answer `query_similar_items` for one item of a local model, without building a table."""
    index = model.parameters.items.require_indices(pl.Series([normalize_id(item)]), "item")
    return SingleList(model.ranker.value.rank_batch(RankingBatch.from_items(index, rules), rules))


def resolve_items(items: IdMap, ids: Ids | None) -> tuple[list[int], list[str]]:
    """Return the indices of the known ids, and the distinct unknown ids."""
    if ids is None:
        return [], []
    texts = [normalize_id(value) for value in to_collection(ids)]
    indices = [items.get_index(text) for text in texts]
    unknown = [t for t, index in zip(texts, indices, strict=True) if t and index == UNKNOWN_INDEX]
    return [index for index in indices if index != UNKNOWN_INDEX], list(dict.fromkeys(unknown))


def _build_additions(items: Sequence[int], row_count: int) -> tuple[HistoryRows, ...]:
    return (HistoryRows.from_items(items, row_count),) if items else ()


def _rank_partitions(
    model: FittedModel,
    batches: Dataset[tuple[pl.Series, RankingBatch]],
    rules: CompiledRules,
    empty_keys: pl.Series,
) -> ResultTable:
    ranker, shared_rules = model.ranker, model.engine.broadcast(rules)

    def rank_partition(pair: tuple[pl.Series, RankingBatch]) -> Iterator[ResultBatch]:
        return rank_to_batches(ranker.value, *pair, shared_rules.value)

    return ResultTable(
        model.engine,
        batches.map(rank_partition),
        lambda: build_empty_frame(model.parameters, empty_keys, rules.explain),
    )


def load_user_ids(
    model: FittedModel, users: Dataset[IdMap], source: IdSource, fill: bool
) -> Dataset[pl.Series]:
    """Partition the ids as the histories are, and report those that are unknown."""
    ids = partition_user_ids(model.engine, source, users).persist()

    def find_unknown(known: IdMap, given: pl.Series) -> tuple[list[str], int, int]:
        unknown = given.filter(known.get_indices(given) == UNKNOWN_INDEX)
        return unknown.head(_UNKNOWN_IDS_SHOWN).to_list(), len(unknown), len(given)

    samples, unknown_counts, counts = zip(
        *collect_partitions(users.map_zipped(ids, find_unknown), lambda result: result), strict=True
    )
    if sample := [text for texts in samples for text in texts][:_UNKNOWN_IDS_SHOWN]:
        hint = users.aggregate(lambda part: part.suggest_spelling(sample), max)
        is_strict = not is_id_file(source) or unknown_counts == counts
        problem = _check_spelling(sample, sum(unknown_counts), hint, is_strict=is_strict)
        logger.warning(problem + " Unknown users get popular items." * fill)
    return ids


def _check_spelling(sample: list[str], count: int, hint: str, *, is_strict: bool) -> str:
    """Describe unknown users. If `is_strict`, another spelling of a known id is an error."""
    remainder = f" and {count - len(sample):,} more" * (count > len(sample))
    problem = f"The log has no user {format_names(sample)}{remainder}.{hint}"
    if hint and is_strict:
        raise UnknownIdError(problem, role="user", ids=sample)
    return problem


def warn_unknown_items(parameters: ModelParameters, ids_by_option: Mapping[str, list[str]]) -> None:
    for name, ids in ids_by_option.items():
        if ids:
            logger.warning(
                Message(
                    t"{OptionRef(name)} names {format_count(len(ids), 'item')} that the log does "
                    t"not have: {format_names(ids)}.{suggest_item_id(parameters, ids)}"
                )
            )


def suggest_item_id(parameters: ModelParameters, unknown_ids: list[str]) -> str:
    """Name the item of which an unknown id is another spelling, or the first is the title."""
    items, catalog = parameters.items, parameters.catalog
    index = catalog.titles.index_of(unknown_ids[0]) if catalog else None
    hint = "" if index is None else f" That title's id is {quote_text(items.texts[index])}."
    return items.suggest_spelling(unknown_ids) or hint
