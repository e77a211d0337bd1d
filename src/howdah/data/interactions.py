"""A log in memory: the two id maps and the sparse matrix between them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import count_keys
from howdah.core.errors import DataError
from howdah.core.ids import IdMap
from howdah.core.messages import Message, MessageText, OptionRef
from howdah.core.options import ReadOptions, RepeatRule
from howdah.core.sparse import Array, SparseMatrix

NO_TIME_COLUMN = Message(t"the log has no time column. Name one with {OptionRef('time_column')}")
AMBIGUOUS_DATES = Message(
    t"its dates could be day first or month first. "
    t"Set {OptionRef('date_order', 'dmy')} or {OptionRef('date_order', 'mdy')}"
)
_POSITIONS = Message(t"{OptionRef('position_column')} gives only an order")

# By the value column's name. A weight comes from `event_weight`, and is used unchanged.
type ValueKind = Literal["rating", "amount", "weight", "unknown"]


@dataclass(frozen=True)
class LogMetadata:
    """What holds for a whole log, and for every part of it."""

    options: ReadOptions = field(default_factory=ReadOptions)  # which fresh rows are read with
    value_kind: ValueKind = "unknown"
    repeat_rule: RepeatRule = "latest"
    event_names: tuple[str, ...] = ()  # sorted, in lower case
    has_ambiguous_dates: bool = False  # which are then not kept
    has_ambiguous_baskets: bool = False  # several columns may hold them, so none is read

    @property
    def has_positions(self) -> bool:
        """Whether the times are positions, which compare only within a user."""
        return self.options.position_column is not None

    def require_timestamps(self, has_times: bool, feature: MessageText) -> None:
        if self.has_positions or not has_times:
            reason = AMBIGUOUS_DATES if self.has_ambiguous_dates else NO_TIME_COLUMN
            reason = _POSITIONS if self.has_positions else reason
            raise DataError(t"{feature} needs timestamps, but {reason}.")


@dataclass(frozen=True, repr=False)
class Interactions:
    """A log with one entry for each distinct (user, item) pair, as `howdah.read` returns it.

    Users are indexed in the order of their ids. Items are indexed by descending user count, then by
    id text: that is the tie order everywhere, and it keeps hot counters in few cache lines. Each
    user's row is sorted. So nothing here depends on the order of the log's rows.
    """

    users: IdMap
    items: IdMap
    by_user: SparseMatrix  # values are NaN where absent, and empty if the log has none
    times: Array | None = None  # of each entry, in seconds since 1970 or a position; NaN if absent
    metadata: LogMetadata = LogMetadata()
    events: Array | None = None  # of each entry, as indices into `metadata.event_names`
    unmerged: Interactions | None = None  # with the repeats, if their other columns are needed
    baskets: Array | None = None  # of each entry, as indices into `basket_ids`
    basket_ids: IdMap | None = None  # an empty id stands for no basket

    def __len__(self) -> int:
        return len(self.by_user.columns)

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users and {len(self.items):,} items"
        return f"<Interactions: {len(self):,} of {sizes}>"

    @property
    def has_values(self) -> bool:
        return len(self.by_user.values) > 0

    @cached_property
    def user_counts(self) -> Array:
        """The number of users of each item."""
        return count_keys(self.by_user.columns, len(self.items))

    @property
    def rows(self) -> Interactions:
        """The log with an entry for each row that it keeps. A pair's rows are adjacent."""
        return self if self.unmerged is None else self.unmerged

    def spread_to_rows(self, array: Array) -> Array:
        """Repeat each entry's element of `array` for each of its `rows`."""
        if self.unmerged is None:
            return array
        spread: Array = array[np.cumsum(self.unmerged.by_user.mark_first_occurrences()) - 1]
        return spread

    def with_items(self, items: IdMap) -> Interactions:
        unmerged = None if self.unmerged is None else self.unmerged.with_items(items)
        return replace(self, items=items, unmerged=unmerged)

    def drop_times(self) -> Interactions:
        keeps_rows = self.rows.events is not None or self.rows.baskets is not None
        unmerged = self.unmerged.drop_times() if self.unmerged is not None and keeps_rows else None
        return replace(self, times=None, unmerged=unmerged)

    def require_times(self, feature: MessageText) -> Array:
        """Return the timestamps or positions."""
        if self.times is None:
            self.metadata.require_timestamps(False, feature)
        assert self.times is not None
        return self.times

    def to_frame(self) -> pl.DataFrame:
        """Return a table of user and item, with the log's values, and its times or positions."""
        columns = {
            "user": self.users.typed.gather(self.by_user.get_row_indices()),
            "item": self.items.typed.gather(self.by_user.columns),
        }
        if self.has_values:
            columns["value"] = pl.Series(self.by_user.values, nan_to_null=True)
        if self.times is not None and self.metadata.has_positions:
            columns["position"] = pl.Series(self.times, nan_to_null=True)
        elif self.times is not None:
            micros = pl.Series(self.times * 1e6, nan_to_null=True).cast(pl.Int64, strict=False)
            columns["time"] = micros.cast(pl.Datetime("us"))
        return pl.DataFrame(columns)
