"""Loading a log into an engine, as partitions of users over one item index."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core import memory
from howdah.core.errors import DataError, UsageError
from howdah.core.ids import IdMap, IdType
from howdah.core.messages import Message, OptionRef, format_count, format_names
from howdah.core.options import ReadOptions, RepeatRule
from howdah.core.progress import logger, track_stage
from howdah.core.sparse import Array
from howdah.core.types import LogSource
from howdah.data.indexer import argsort_by_popularity, index_rows, reindex_items
from howdah.data.interactions import Interactions, LogMetadata, ValueKind
from howdah.data.log_rows import EncodedBatch, LogRows, RowCollector, concatenate_rows
from howdah.data.protocols import BatchSource, Dataset, Engine, uses_partitions
from howdah.io.inference.column_names import Role, is_amount, is_rating
from howdah.io.inference.schema import LogSchema, SchemaColumn
from howdah.io.log_reader import LogReader
from howdah.io.validation import ReadRequest

_PEAK_BYTES_PER_ROW = 24  # during indexing, for the ids alone
_DEFAULT_REPEAT_RULES: dict[ValueKind, RepeatRule] = {"weight": "max", "amount": "sum"}
_RULE_DESCRIPTIONS = {
    "latest": "keeping the latest value",
    "sum": "summing",
    "max": "keeping the largest",
}


@dataclass(frozen=True)
class PartitionedLog:
    """All rows of a user are in one partition, and all partitions have the same `items`."""

    engine: Engine
    partitions: Dataset[Interactions]
    items: IdMap
    user_counts: Array  # of each item
    user_count: int
    user_dtype: IdType
    has_values: bool
    has_times: bool  # or positions
    has_events: bool
    metadata: LogMetadata

    @classmethod
    def from_interactions(cls, engine: Engine, log: Interactions) -> PartitionedLog:
        contents = log.has_values, log.times is not None, log.rows.events is not None
        partitions, users = engine.distribute([log]), log.users
        return cls(
            engine,
            partitions,
            log.items,
            log.user_counts,
            len(users),
            users.dtype,
            *contents,
            log.metadata,
        )

    def sum_arrays(self, function: Callable[[Interactions], Array]) -> Array:
        return self.partitions.aggregate(function, add)

    def get_only_partition(self) -> Interactions:
        (log,) = self.partitions.iterate()
        return log


def open_log(
    source: LogSource,
    options: ReadOptions,
    *,
    binary: bool = False,
    timed: bool = True,
    keep_events: bool = False,
) -> LogReader:
    """With `binary`, values are not parsed, and neither are times unless `timed`."""
    optional_roles: list[Role] = [] if binary else ["value"]
    if timed or not binary:
        optional_roles.append("time" if options.position_column is None else "position")
    event_roles: list[Role] = ["event"] if options.event_weight or keep_events else []
    return LogReader(source, options, ("user", "item", *event_roles), optional_roles)


class _RequestWithBaskets(ReadRequest):
    """An ambiguous basket column is not read. Only the queries that need it report that."""

    def select_columns(self, schema: LogSchema) -> dict[Role, SchemaColumn]:
        columns = super().select_columns(schema)
        if "basket" in schema.columns and "basket" not in schema.conflicts:
            columns["basket"] = schema.columns["basket"]
        return columns


class _RequestForPairs(_RequestWithBaskets):
    """Counting pairs needs times only to order values, such as purchases and their returns."""

    def select_columns(self, schema: LogSchema) -> dict[Role, SchemaColumn]:
        columns = super().select_columns(schema)
        if "value" in columns or self.options.event_weight:
            return columns
        return {role: c for role, c in columns.items() if role not in ("time", "position")}


def load_log(
    engine: Engine,
    source: LogSource | Interactions,
    options: ReadOptions,
    *,
    binary: bool = False,
    timed: bool = True,
    keep_events: bool = False,
    keep_baskets: bool = False,
    pairs_only: bool = False,
) -> PartitionedLog:
    """With `pairs_only`, the result is valid only for counting the pairs in its baskets."""
    if not isinstance(source, Interactions):
        reader = open_log(source, options, binary=binary, timed=timed, keep_events=keep_events)
        if keep_baskets:
            request_type = _RequestForPairs if pairs_only else _RequestWithBaskets
            reader.request = request_type(**vars(reader.request))
        return index_log(
            engine, reader, timed=timed, keep_events=keep_events, sorts_items=not pairs_only
        )
    if options != ReadOptions(encoding=options.encoding, skip_bad_rows=options.skip_bad_rows):
        raise UsageError("This log has been read already. Pass reading options to read().")
    return PartitionedLog.from_interactions(engine, source)


def index_log(
    engine: Engine,
    reader: LogReader,
    *,
    timed: bool = True,
    keep_events: bool = False,
    sorts_items: bool = True,
) -> PartitionedLog:
    """Read and index a log. Unless `timed`, its times only order its repeats."""
    rows, has_values = read_rows(engine, reader, keep_events=keep_events)
    with track_stage("Indexing"):
        partitions = rows.map(partial(index_rows, timed=timed, sorts_items=sorts_items)).persist()
        del rows
        if uses_partitions(engine):
            log = _unify_items(engine, partitions, reader)
        else:
            log = PartitionedLog.from_interactions(engine, next(partitions.iterate()))
    log_summary(reader, log.user_count, len(log.items), has_values)
    repeat_count = reader.statistics.row_count - int(log.user_counts.sum())
    log_repeats(repeat_count, log.metadata.repeat_rule, log.has_values)
    return log


class _RowFacts(NamedTuple):
    """What a partition cannot determine from its own rows."""

    column_names: frozenset[str]
    date_orders: frozenset[str]
    event_names: frozenset[str]

    @classmethod
    def from_parts(cls, parts: list[LogRows]) -> _RowFacts:
        return cls(
            frozenset().union(*(part.get_column_names() for part in parts)),
            frozenset().union(*(part.find_date_orders() for part in parts)),
            frozenset().union(*(part.metadata.event_names for part in parts)),
        )

    def merge(self, other: _RowFacts) -> _RowFacts:
        return _RowFacts(*map(frozenset.union, self, other, strict=True))


def read_rows(
    engine: Engine,
    reader: LogReader,
    partition_count: int | None = None,
    *,
    keep_events: bool = False,
    is_whole_log: bool = True,
) -> tuple[Dataset[LogRows], bool]:
    """Return each partition's rows, with id maps of its own, and whether the log has values.

    A whole log must have each event that has a weight.
    """
    options = reader.options
    check_memory = None if engine.is_distributed else partial(_check_memory, reader)

    def scan_rows(source: BatchSource, count: int) -> Iterable[tuple[int, LogRows]]:
        collector, batches = RowCollector(options.event_weight, keep_events), list[EncodedBatch]()
        for batch in source.map_batches(collector.encode_batch):
            if check_memory and not batches:
                check_memory(batch)
            batches.append(batch)
        return collector.build_rows(batches).split_by_user(count) if batches else ()

    parts = engine.scan_log(reader, scan_rows, partition_count)
    facts = parts.aggregate(_RowFacts.from_parts, _RowFacts.merge)
    metadata = _build_metadata(reader, facts)
    if is_whole_log:
        check_event_names(metadata, options.event_weight or {}, "event_weight")
    dtypes, has_values = reader.statistics.dtypes, "values" in facts.column_names
    # A partition without repeats would otherwise lack the counts that the others have.
    counts_rows = options.repeats == "sum" and not has_values and parts.partition_count > 1

    def join_parts(partition: list[LogRows]) -> LogRows:
        rows = concatenate_rows(partition, facts.column_names)
        return replace(
            rows.apply_metadata(metadata, facts.date_orders),
            users=IdMap(rows.users.texts, dtypes["user"]),
            items=IdMap(rows.items.texts, dtypes["item"]),
            values=np.ones(len(rows), np.float32) if counts_rows else rows.values,
        )

    return parts.map(join_parts), has_values


def _build_metadata(reader: LogReader, facts: _RowFacts) -> LogMetadata:
    options, label = reader.options, reader.labels.get("value", "")
    kind: ValueKind = "amount" if is_amount(label) else "rating" if is_rating(label) else "unknown"
    kind = "weight" if options.event_weight else kind
    has_two_readings = "month_first_times" in facts.column_names
    if has_two_readings and len(facts.date_orders) == 1:
        options = replace(options, date_order="mdy" if "mdy" in facts.date_orders else "dmy")
    return LogMetadata(
        options,
        kind,
        options.repeats or _DEFAULT_REPEAT_RULES.get(kind, "latest"),
        tuple(sorted(facts.event_names)),
        has_two_readings and len(facts.date_orders) != 1,
        "basket" in reader.schema.conflicts,
    )


def log_summary(reader: LogReader, user_count: int, item_count: int, has_values: bool) -> None:
    unused_roles = () if has_values and "event" not in reader.labels else ("value",)
    totals = format_count(user_count, "user"), format_count(item_count, "item")
    logger.info(reader.format_summary(*totals, without=unused_roles))


def log_repeats(count: int, rule: RepeatRule, has_values: bool) -> None:
    if count:
        method = (
            t", {_RULE_DESCRIPTIONS[rule]} ({OptionRef('repeats', rule)})" if has_values else ""
        )
        logger.info(Message(t"Merged {format_count(count, 'repeat')} of a user and item{method}."))


def _check_memory(reader: LogReader, first_batch: EncodedBatch) -> None:
    columns = first_batch.columns
    row_bytes = _PEAK_BYTES_PER_ROW + 8 * ("value" in columns) + 16 * ("time" in columns)
    byte_count = reader.estimate_row_count() * row_bytes
    memory.require_memory(byte_count, f"Reading {reader.name}", t"{OptionRef('binary', True)}")


def check_event_names(metadata: LogMetadata, names: Iterable[str], option_name: str) -> None:
    if unknown := [name for name in names if name.strip().lower() not in metadata.event_names]:
        raise DataError(
            t"{OptionRef(option_name)}: the log has no event {format_names(unknown)}. "
            t"Its events are {format_names(metadata.event_names, 20)}."
        )


class _LogTotals(NamedTuple):
    items: pl.DataFrame  # id and user count
    user_count: int
    has_values: bool
    has_times: bool
    has_events: bool
    metadata: LogMetadata

    @classmethod
    def from_partition(cls, log: Interactions) -> _LogTotals:
        items = pl.DataFrame({"id": log.items.texts, "users": log.user_counts})
        contents = log.has_values, log.times is not None, log.rows.events is not None
        return cls(items, len(log.users), *contents, log.metadata)

    def merge(self, other: _LogTotals) -> _LogTotals:
        items = pl.concat([self.items, other.items]).group_by("id").sum()
        user_count, has_values = (
            self.user_count + other.user_count,
            self.has_values | other.has_values,
        )
        return self._replace(items=items, user_count=user_count, has_values=has_values)


def _unify_items(
    engine: Engine, partitions: Dataset[Interactions], reader: LogReader
) -> PartitionedLog:
    totals = partitions.aggregate(_LogTotals.from_partition, _LogTotals.merge)
    dtypes, user_counts = reader.statistics.dtypes, totals.items["users"].to_numpy()
    items = IdMap(totals.items["id"], dtypes["item"])
    order = argsort_by_popularity(items, user_counts)
    items = items.select_ids(order)
    shared = engine.broadcast(items)
    # The items are broadcast once, and are not stored with each partition.
    stored = partitions.map(
        lambda log: reindex_items(log, shared.value).with_items(IdMap.create_empty())
    ).persist()
    return PartitionedLog(
        engine,
        stored.map(lambda log: log.with_items(shared.value)),
        items,
        user_counts[order],
        totals.user_count,
        dtypes["user"],
        totals.has_values,
        totals.has_times,
        totals.has_events,
        totals.metadata,
    )
