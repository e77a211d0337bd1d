"""A log's rows as arrays, before they are sorted and their repeats merged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import count_keys, take_values
from howdah.core import limits
from howdah.core.errors import DataError
from howdah.core.ids import IdMap
from howdah.core.messages import OptionRef
from howdah.core.parallel import concatenate_parts
from howdah.core.sparse import Array
from howdah.data.id_encoder import EncodedIds, IdEncoder
from howdah.data.interactions import Interactions, LogMetadata
from howdah.data.partitioning import hash_to_partitions

NO_BASKET_ID = ""
# The optional columns: their names in a batch, and their types.
_COLUMNS = {
    "values": ("value", np.float32),
    "times": ("time", np.float64),
    "month_first_times": ("time_mdy", np.float64),
    "events": ("event", np.uint64),
}


@dataclass(frozen=True)
class LogRows:
    """Rows in their input order, with indices for ids.

    Until `apply_metadata`, `events` holds hashes of the names, and `month_first_times` holds the
    other reading of dates like 01/02/2024, which `times` reads day first.
    """

    users: IdMap
    items: IdMap
    user_indices: Array
    item_indices: Array
    values: Array | None = None
    times: Array | None = None
    month_first_times: Array | None = None
    events: Array | None = None
    metadata: LogMetadata = field(default_factory=LogMetadata)
    baskets: Array | None = None  # indices into `basket_ids`
    basket_ids: IdMap | None = None

    @classmethod
    def from_interactions(cls, log: Interactions) -> LogRows:
        log = log.rows
        matrix = log.by_user
        return cls(
            log.users,
            log.items,
            matrix.get_row_indices(),
            matrix.columns.copy(),
            matrix.values if log.has_values else None,
            log.times,
            events=log.events,
            metadata=log.metadata,
            baskets=log.baskets,
            basket_ids=log.basket_ids,
        )

    def __len__(self) -> int:
        return len(self.user_indices)

    def get_column_names(self) -> frozenset[str]:
        return frozenset(name for name in (*_COLUMNS, "baskets") if getattr(self, name) is not None)

    def select_rows(self, rows: Array) -> LogRows:
        names = ("user_indices", "item_indices", *self.get_column_names())
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def find_date_orders(self) -> frozenset[str]:
        """Return each order of day and month that is the only valid reading of some date."""
        if self.times is None or self.month_first_times is None:
            return frozenset()
        is_day_first, is_month_first = ~np.isnan(self.times), ~np.isnan(self.month_first_times)
        proofs = {"dmy": is_day_first & ~is_month_first, "mdy": is_month_first & ~is_day_first}
        return frozenset(order for order, proof in proofs.items() if proof.any())

    def apply_metadata(self, metadata: LogMetadata, date_orders: frozenset[str]) -> LogRows:
        """Resolve the dates and events, by what is known of the whole log."""
        times, events = self.times, self.events
        if self.month_first_times is not None and "mdy" in date_orders:
            times = self.month_first_times
        if events is not None:
            hashes = _hash_events(pl.Series(metadata.event_names, dtype=pl.String))
            order = np.argsort(hashes).astype(np.uint32)
            events = order[hashes[order].searchsorted(events)]
        times = None if metadata.has_ambiguous_dates else times
        return replace(self, times=times, month_first_times=None, events=events, metadata=metadata)

    def split_by_user(self, partition_count: int) -> Iterator[tuple[int, LogRows]]:
        if partition_count == 1:
            yield 0, self
            return
        by_user = hash_to_partitions(self.users.texts, partition_count).to_numpy(writable=True)
        partitions = take_values(by_user, self.user_indices)
        order = np.argsort(partitions.astype(np.min_scalar_type(partition_count)), kind="stable")
        bounds = np.cumsum(count_keys(partitions, partition_count))[:-1]
        for index, rows in enumerate(np.split(order, bounds)):
            if len(rows):
                yield index, self.select_rows(rows)._drop_unused_ids()

    def _drop_unused_ids(self) -> LogRows:
        def compact_ids(ids: IdMap, indices: Array) -> tuple[IdMap, Array]:
            is_used = count_keys(indices, len(ids)) > 0
            new_indices = (np.cumsum(is_used) - 1).astype(np.uint32)
            return ids.select_ids(np.flatnonzero(is_used)), take_values(new_indices, indices)

        users, user_indices = compact_ids(self.users, self.user_indices)
        items, item_indices = compact_ids(self.items, self.item_indices)
        rows = replace(
            self, users=users, items=items, user_indices=user_indices, item_indices=item_indices
        )
        if self.basket_ids is None or self.baskets is None:
            return rows
        basket_ids, baskets = compact_ids(self.basket_ids, self.baskets)
        return replace(rows, baskets=baskets, basket_ids=basket_ids)


def concatenate_rows(parts: Sequence[LogRows], column_names: frozenset[str]) -> LogRows:
    """Join parts that have id maps of their own. A column that a part lacks is NaN there."""
    if len(parts) == 1 and parts[0].get_column_names() == column_names:
        return parts[0]

    def merge_ids(pairs: list[tuple[IdMap, Array]]) -> tuple[IdMap, Array]:
        if not pairs:
            return IdMap.create_empty(), np.empty(0, np.uint32)
        encoder = IdEncoder()
        codes, texts = encoder.finish([encoder.encode(ids.texts) for ids, _ in pairs])
        tables = np.split(codes, np.cumsum([len(ids) for ids, _ in pairs])[:-1])
        indices = [take_values(table, pair[1]) for table, pair in zip(tables, pairs, strict=True)]
        return IdMap(texts), np.concatenate(indices)

    def merge_column(name: str) -> Array:
        arrays = [getattr(part, name) for part in parts]
        if name == "month_first_times":
            arrays = [p.times if a is None else a for p, a in zip(parts, arrays, strict=True)]
        arrays = [np.nan if array is None else array for array in arrays]
        return concatenate_parts(arrays, [len(part) for part in parts], _COLUMNS[name][1])

    users, user_indices = merge_ids([(part.users, part.user_indices) for part in parts])
    items, item_indices = merge_ids([(part.items, part.item_indices) for part in parts])
    columns: dict[str, Any] = {name: merge_column(name) for name in column_names - {"baskets"}}
    if "baskets" in column_names:
        columns["basket_ids"], columns["baskets"] = merge_ids(list(map(_get_baskets, parts)))
    return LogRows(users, items, user_indices, item_indices, **columns)


def _get_baskets(rows: LogRows) -> tuple[IdMap, Array]:
    if rows.basket_ids is None or rows.baskets is None:
        return IdMap(pl.Series([NO_BASKET_ID])), np.zeros(len(rows), np.uint32)
    return rows.basket_ids, rows.baskets


def _hash_events(names: pl.Series) -> Array:
    return names.hash(seed=0).to_numpy()


class EncodedBatch(NamedTuple):
    row_count: int
    ids: dict[str, EncodedIds]
    columns: dict[str, Array | float]


class RowCollector:
    """Turns validated batches into LogRows. `encode_batch` may be called from any thread."""

    def __init__(self, event_weights: Mapping[str, float] | None, keep_events: bool) -> None:
        self._keep_events = keep_events
        weights = (event_weights or {}).items()
        self._event_weights = {name.strip().lower(): float(weight) for name, weight in weights}
        self._event_names: set[str] = set()
        self._encoders = {"user": IdEncoder(), "item": IdEncoder()}
        self._basket_encoder = IdEncoder()

    def encode_batch(self, frame: pl.DataFrame) -> EncodedBatch:
        frame = frame.rename({"position": "time"}, strict=False)
        if "event" in frame.columns:
            events = frame["event"].str.to_lowercase().fill_null("")
            self._event_names.update(events.unique())
        if self._event_weights:
            weights = events.replace_strict(self._event_weights, default=1, return_dtype=pl.Float32)
            frame = frame.with_columns(value=weights)
        columns: dict[str, Array | float] = {
            column.name: column.to_numpy() for column in frame if column.dtype.is_float()
        }
        if self._keep_events:
            columns["event"] = _hash_events(events)
        if "value" in columns and not frame["value"].count():
            del columns["value"]
        ids = {role: encoder.encode(frame[role]) for role, encoder in self._encoders.items()}
        if "basket" in frame.columns and frame["basket"].count():
            ids["basket"] = self._encode_baskets(frame["basket"])
        return EncodedBatch(frame.height, ids, columns)

    def _encode_baskets(self, ids: pl.Series) -> EncodedIds:
        if ids.has_nulls():
            ids = ids.cast(pl.String).fill_null(NO_BASKET_ID)
        return self._basket_encoder.encode(ids)

    def _finish_baskets(self, batches: list[EncodedBatch]) -> tuple[Array, IdMap]:
        encoded = [
            batch.ids.pop("basket")
            if "basket" in batch.ids
            else self._encode_baskets(pl.repeat(NO_BASKET_ID, batch.row_count, eager=True))
            for batch in batches
        ]
        indices, ids = self._basket_encoder.finish(encoded)
        return indices, IdMap(ids)

    def build_rows(self, batches: list[EncodedBatch]) -> LogRows:
        """The batches release their arrays, so that no column is held twice for long."""
        lengths = [batch.row_count for batch in batches]
        if sum(lengths) > limits.MAX_ROWS:
            raise DataError(
                t"The log has more than {limits.MAX_ROWS:,} rows. "
                t"Set {OptionRef('engine', 'spark')}."
            )
        (user_indices, users), (item_indices, items) = (
            encoder.finish([batch.ids.pop(role) for batch in batches])
            for role, encoder in self._encoders.items()
        )
        if any("time_mdy" in batch.columns for batch in batches):
            for batch in batches:
                batch.columns.setdefault("time_mdy", batch.columns.get("time", np.nan))
        columns: dict[str, Any] = {
            name: concatenate_parts([b.columns.pop(key, np.nan) for b in batches], lengths, dtype)
            for name, (key, dtype) in _COLUMNS.items()
            if any(key in batch.columns for batch in batches)
        }
        if any("basket" in batch.ids for batch in batches):
            columns["baskets"], columns["basket_ids"] = self._finish_baskets(batches)
        metadata = LogMetadata(event_names=tuple(self._event_names))
        return LogRows(
            IdMap(users), IdMap(items), user_indices, item_indices, metadata=metadata, **columns
        )
