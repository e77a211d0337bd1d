"""Conversion between ids, which users see, and indices, which kernels see."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from howdah.core.errors import UnknownIdError
from howdah.core.messages import format_names, quote_text
from howdah.core.sparse import Array, SparseMatrix

type IdType = pl.DataType | type[pl.DataType]

UNKNOWN_INDEX = -1
_SMALL_INTEGER_LIMIT = 1 << 24
_UUID_BYTES = 16
_MAX_SCANS = 32  # up to this many lookups, linear scans beat a join or building a dictionary
_NUMERIC_PADDING = r"^\+?0*|\.0+$"


def cast_ids_to_text(ids: pl.Series) -> pl.Series:
    """A whole float becomes an integer's text, since pandas stores nullable integers as floats."""
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
        whole = ids.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == ids).fill_null(False), ids.cast(pl.String))
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    if ids.dtype.is_decimal():  # 15.0000000000 has the scale of its type
        return ids.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    if ids.dtype == pl.Binary:
        distinct = ids.drop_nulls().unique()
        texts = pl.Series(map(_format_binary_id, distinct.to_list()), dtype=pl.String)
        ids = ids.replace_strict(distinct, texts, default=None, return_dtype=pl.String)
    elif ids.dtype == pl.Object:
        texts = pl.Series([v if v is None else normalize_id(v) for v in ids], dtype=pl.String)
        ids = texts.alias(ids.name)
    return ids.cast(pl.String).str.strip_chars().replace("", None)


def _format_binary_id(value: bytes) -> str:
    """Printable UTF-8 is text, any other 16 bytes are a UUID, and the rest is hexadecimal."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable() and text == text.strip():
        return text
    digits = value.hex()
    if len(value) == _UUID_BYTES:
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
    return f"0x{digits}"


def normalize_ids(ids: object) -> pl.Series:
    """Return the distinct ids in one id or a collection of them, as text, in the order given."""
    if not isinstance(ids, pl.Series):
        ids = pl.Series([normalize_id(value) for value in to_collection(ids)], dtype=pl.String)
    return cast_ids_to_text(ids).drop_nulls().unique(maintain_order=True)


def to_collection(values: object) -> Iterable[Any]:
    return (
        [values] if isinstance(values, str | bytes) or not isinstance(values, Iterable) else values
    )


def normalize_id(value: Any) -> str:
    if type(value) is str:
        return value.strip()
    value = value.as_py() if hasattr(value, "as_py") else value
    if isinstance(value, bytes):
        return _format_binary_id(value)
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").removesuffix(".") if "." in text else text
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value).strip()


def parse_small_integers(ids: pl.Series) -> Array | None:
    """Return the ids as array indices, if each is a small integer in its canonical format."""
    is_text = ids.dtype == pl.String
    if ids.is_empty() or (is_text and not ids[0].isdigit()):
        return None
    parsed = ids.cast(pl.UInt32, strict=False)
    if parsed.has_nulls() or (integers := parsed.to_numpy()).max() >= _SMALL_INTEGER_LIMIT:
        return None
    # A leading zero or sign sorts before "1".
    is_padded = is_text and str(ids.min()) < "1" and ((ids < "1") & (ids != "0")).any()
    return None if is_padded else integers


def are_integers(texts: pl.Series) -> bool:
    return not texts.cast(pl.Int128, strict=False).has_nulls()


def build_natural_sort_keys(column: str, is_numeric: bool) -> list[pl.Expr]:
    """Ids sort as numbers if all are integers, and otherwise as text."""
    return [pl.col(column).cast(pl.Int128)] * is_numeric + [pl.col(column)]


def argsort_naturally(texts: pl.Series) -> Array:
    keys = build_natural_sort_keys("id", are_integers(texts))
    order: Array = pl.DataFrame({"id": texts}).select(pl.arg_sort_by(keys)).to_series().to_numpy()
    return order


def hash_pairs_to_uniform(
    users: pl.Series, items: pl.Series, pairs: SparseMatrix, seed: int
) -> Array:
    """Return a number in [0, 1) for each pair, which depends only on `seed` and the two ids."""

    def hash_ids(ids: pl.Series, role: str) -> Array:
        salt = hashlib.sha256(f"{role} {seed}".encode()).digest()
        digests = (hashlib.blake2s(text.encode(), digest_size=8, key=salt).digest() for text in ids)
        odd_hashes: Array = np.frombuffer(b"".join(digests), "<u8") | np.uint64(1)
        return odd_hashes

    user_hashes = np.repeat(hash_ids(users, "user"), pairs.lengths)
    uniform: Array = (user_hashes * hash_ids(items, "item")[pairs.columns] >> 11) * 2.0**-53
    return uniform


class IdMap:
    """The id of each index, and the type in which ids are returned to the caller."""

    def __init__(self, texts: pl.Series, dtype: IdType = pl.String) -> None:
        self.texts = texts.rechunk()
        self.dtype = dtype
        self._scan_count = 0

    @classmethod
    def create_empty(cls, dtype: IdType = pl.String) -> IdMap:
        return cls(pl.Series(dtype=pl.String), dtype)

    def __len__(self) -> int:
        return len(self.texts)

    def select_ids(self, indices: Array) -> IdMap:
        return IdMap(self.texts.gather(indices), self.dtype)

    @cached_property
    def typed(self) -> pl.Series:
        """The ids in their input type, or as text if one does not fit that type."""
        if self.dtype == pl.String:
            return self.texts
        try:
            typed = self.texts.cast(self.dtype)
        except pl.exceptions.PolarsError:
            return self.texts
        return typed if cast_ids_to_text(typed).equals(self.texts) else self.texts

    @cached_property
    def indices_by_id(self) -> dict[str, int]:
        return dict(zip(self.texts.to_list(), range(len(self)), strict=True))

    def argsort_ids(self) -> Array:
        return argsort_naturally(self.texts)

    def get_indices(self, texts: pl.Series) -> Array:
        """Return the index of each id, or UNKNOWN_INDEX."""
        if len(texts) <= _MAX_SCANS:
            return np.array([self.get_index(text) for text in texts], np.int64)
        known = pl.DataFrame({"id": self.texts}).with_row_index()
        matches = pl.DataFrame({"id": texts}).join(known, "id", "left", maintain_order="left")
        return matches["index"].cast(pl.Int64).fill_null(UNKNOWN_INDEX).to_numpy(writable=True)

    def get_index(self, text: str) -> int:
        self._scan_count += 1
        if self._scan_count > _MAX_SCANS:
            return self.indices_by_id.get(text, UNKNOWN_INDEX)
        index = self.texts.index_of(text)
        return UNKNOWN_INDEX if index is None else index

    def require_indices(self, texts: pl.Series, role: str) -> Array:
        """Return the index of each id. An unknown id is an error."""
        indices = self.get_indices(texts)
        if unknown := texts.filter(indices == UNKNOWN_INDEX).to_list():
            problem = f"The log has no {role} {format_names(unknown)}."
            raise UnknownIdError(problem, self.suggest_spelling(unknown), role=role, ids=unknown)
        return indices

    def build_lookup_tables(self) -> None:
        """Build now the dictionaries that repeated lookups would build later."""
        for ids in (self, self._canonical_ids):
            ids._scan_count = _MAX_SCANS
            ids.get_index("")

    def suggest_spelling(self, unknown: Sequence[str]) -> str:
        """Name a known id that differs from an `unknown` one only in case, zeros or a final .0."""
        for text in unknown[:_MAX_SCANS]:
            index = self._canonical_ids.get_index(re.sub(_NUMERIC_PADDING, "", text.lower()))
            if index != UNKNOWN_INDEX:
                return f" It spells {quote_text(text)} as {quote_text(self.texts[index])}."
        return ""

    @cached_property
    def _canonical_ids(self) -> IdMap:
        return IdMap(self.texts.str.to_lowercase().str.replace_all(_NUMERIC_PADDING, ""))
