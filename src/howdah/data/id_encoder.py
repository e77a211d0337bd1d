"""Dictionary encoding of an id column, batch by batch. Only distinct ids are kept as text."""

import threading
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.kernels.interning import HashedStrings, intern_strings
from howdah.compute.kernels.strings import StringArray
from howdah.compute.sparse_ops import count_keys, take_values
from howdah.core.ids import parse_small_integers
from howdah.core.parallel import concatenate_parts
from howdah.core.sparse import Array

_RUN_SAMPLE_SIZE = 1000


class EncodedIds(NamedTuple):
    """One batch, with provisional codes that only `IdEncoder.finish` can interpret."""

    codes: Array
    is_integer: bool  # whether `codes` are the ids themselves, not indices into the hash table


class IdEncoder:
    """Assigns consecutive codes to the ids of one column. `encode` is thread-safe.

    A batch of small integers in canonical format bypasses the hash table.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots, self._id_count = np.zeros(1, np.int64), 0
        self._table = _allocate_table(0, 0)

    def encode(self, ids: pl.Series) -> EncodedIds:
        integers = parse_small_integers(ids)
        if integers is None:
            return EncodedIds(self._intern_ids(ids), is_integer=False)
        return EncodedIds(integers, is_integer=True)

    def finish(self, batches: list[EncodedIds]) -> tuple[Array, pl.Series]:
        """Return every row's code and the id of each code. Clears `batches`, to free memory."""
        is_integer = [batch.is_integer for batch in batches]
        parts = [batch.codes for batch in batches]
        lengths = [len(part) for part in parts]
        batches.clear()
        codes = concatenate_parts(parts, lengths, np.uint32)
        if any(is_integer):
            integer_rows = slice(None) if all(is_integer) else np.repeat(is_integer, lengths)
            integers = codes[integer_rows]
            is_present = count_keys(integers, int(integers.max()) + 1) > 0
            ids = pl.Series(np.flatnonzero(is_present)).cast(pl.String)
            codes_by_integer = np.zeros(len(is_present), np.uint32)
            if all(is_integer):
                codes_by_integer[is_present] = np.arange(len(ids))
                return take_values(codes_by_integer, codes, out=codes), ids
            codes_by_integer[is_present] = self._intern_ids(ids)
            codes[integer_rows] = take_values(codes_by_integer, integers)
        return codes, self._get_interned_ids()

    def _get_interned_ids(self) -> pl.Series:
        strings = self._table.strings
        offsets = strings.offsets[: self._id_count + 1]
        spans = pl.DataFrame({"start": offsets[:-1], "length": np.diff(offsets)})
        data = pl.lit(pl.Series([strings.data[: offsets[-1]].tobytes()]))
        return spans.select(data.bin.slice("start", "length").cast(pl.String)).to_series()

    def _intern_ids(self, ids: pl.Series) -> Array:
        # A log is often sorted by user, and then each run of one id needs a single look-up.
        if ids.head(_RUN_SAMPLE_SIZE).n_unique() * 8 < min(len(ids), _RUN_SAMPLE_SIZE):
            runs = ids.rle().struct.unnest()
            if 4 * runs.height < len(ids):
                return np.repeat(self._intern_each_id(runs["value"]), runs["len"].to_numpy())
        return self._intern_each_id(ids)

    def _intern_each_id(self, ids: pl.Series) -> Array:
        texts = ids.cast(pl.String)
        hashes = texts.hash().to_numpy().astype(np.uint32)
        batch = HashedStrings(StringArray.from_series(texts), hashes)
        codes = np.empty(len(texts), np.uint32)
        with self._lock:
            byte_count = self._table.strings.offsets[self._id_count] + len(batch.strings.data)
            self._reserve_capacity(self._id_count + len(texts), byte_count)
            self._id_count = intern_strings(batch, self._slots, self._table, self._id_count, codes)
        return codes

    def _reserve_capacity(self, id_count: int, byte_count: int) -> None:
        old_table = self._table
        if 2 * id_count > len(self._slots) or byte_count > len(old_table.strings.data):
            self._slots = np.zeros(1 << (3 * id_count).bit_length(), np.int64)
            capacity = len(self._slots) // 2
            self._table = _allocate_table(capacity, 2 * byte_count * capacity // id_count)
            old_codes = np.empty(self._id_count, np.uint32)
            intern_strings(old_table, self._slots, self._table, 0, old_codes)


def _allocate_table(id_count: int, byte_count: int) -> HashedStrings:
    strings = StringArray(np.zeros(id_count + 1, np.int64), np.zeros(byte_count, np.uint8))
    return HashedStrings(strings, np.zeros(id_count, np.uint32))
