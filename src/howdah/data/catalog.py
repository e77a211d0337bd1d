"""Titles, categories and typed attributes, aligned with a model's item indices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core.errors import DataError, UsageError
from howdah.core.messages import OptionRef, format_names, quote_text
from howdah.core.sparse import Array, SparseMatrix
from howdah.io.inference.column_names import normalize_name

_BUILT_IN_NAMES = ("item", "title", "category")
_MAX_LISTED_NAMES = 30


class ValueIndex(NamedTuple):
    """The distinct values of an attribute, and the items that have each."""

    values: pl.Series  # sorted
    by_item: SparseMatrix  # a row for each item, of ascending indices into `values`
    by_value: SparseMatrix  # a contiguous row for each value, of item indices

    def mark_items(self, value_mask: Array) -> Array:
        """Mark the items that have any of the values in `value_mask`."""
        selected = self.by_value.select_rows(np.flatnonzero(value_mask)).to_contiguous()
        mask = np.zeros(self.by_item.row_count, np.bool_)
        mask[selected.columns] = True
        return mask


@dataclass(frozen=True, eq=False)
class Catalog:
    """An attribute's type is Boolean, Int64, Float64, String, Date, Datetime (µs, in UTC),
    List(String), Array(Float32) for an embedding, or Null for an empty column.
    """

    titles: pl.Series  # the id, for an item without a title
    category_names: list[str]
    categories: SparseMatrix  # a row for each item, of indices into `category_names`
    item_ids: pl.Series
    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)  # a row for each item
    text_columns: tuple[str, ...] = ()  # the attribute names that `catalog_text` resolved to

    @classmethod
    def create_empty(cls, item_ids: pl.Series) -> Catalog:
        """Return a catalog that has only ids."""
        categories = SparseMatrix.create_empty(len(item_ids))
        return cls(item_ids, [], categories, item_ids, pl.DataFrame(height=len(item_ids)))

    def get_category_names(self, item: int) -> list[str]:
        matrix = self.categories
        indices = matrix.columns[matrix.starts[item] : matrix.stops[item]]
        return [self.category_names[index] for index in indices]

    def mark_category_items(self, names: Sequence[str]) -> Array:
        """Mark the items that are in any of these categories, ignoring letter case."""
        indices = {name.lower(): index for index, name in enumerate(self.category_names)}
        if unknown := [name for name in names if name.strip().lower() not in indices]:
            raise DataError(
                f"The catalogue has no category {format_names(unknown)}. "
                f"Its categories are {format_names(self.category_names, 30)}.",
                value=unknown[0],
            )
        is_selected = np.isin(self.categories.columns, [indices[n.strip().lower()] for n in names])
        mask = np.zeros(self.categories.row_count, np.bool_)
        mask[self.categories.get_row_indices()[is_selected]] = True
        return mask

    def get_attribute(self, name: str, option_name: str) -> pl.Series:
        """Return an attribute or, unless one has that name, `item`, `title` or `category`."""
        names = list(dict.fromkeys([*self.attributes.columns, *_BUILT_IN_NAMES]))
        match = find_column_name(names, name)
        if match is None:
            raise _create_unknown_column_error(names, name, option_name)
        if match in self.attributes.columns:
            return self.attributes[match]
        if match == "category":
            return self.category_lists
        return (self.item_ids if match == "item" else self.titles).alias(match)

    def index_attribute(self, name: str, option_name: str) -> ValueIndex:
        """Return the cached index of an attribute's values."""
        column = self.get_attribute(name, option_name)
        if isinstance(column.dtype, pl.Array):
            raise UsageError(
                t"{OptionRef(option_name)} cannot use {quote_text(column.name)}, which holds "
                t"embedding vectors.",
                value=name,
            )
        if column.name not in self._value_indices:
            self._value_indices[column.name] = index_values(column)
        return self._value_indices[column.name]

    def group_items(self, column: str, option_name: str = "max_per") -> SparseMatrix:
        """Return each item's value indices: none for a null, and several for a list."""
        return self.index_attribute(column, option_name).by_item

    @cached_property
    def category_lists(self) -> pl.Series:
        """Each item's category names, or null if it has none."""
        matrix = self.categories.to_contiguous()
        names = pl.Series(self.category_names, dtype=pl.String).gather(matrix.columns)
        return build_lists(names, matrix.get_row_indices(), matrix.row_count).alias("category")

    @cached_property
    def _value_indices(self) -> dict[str, ValueIndex]:
        return {}


def find_column_name(names: Sequence[str], name: str) -> str | None:
    """Match `name` exactly, then ignoring letter case, then ignoring spaces and punctuation too."""
    for normalize in (str, str.casefold, normalize_name):
        key = normalize(name)
        if key and (match := next((n for n in names if normalize(n) == key), None)):
            return match
    return None


def build_lists(values: pl.Series, rows: Array, row_count: int) -> pl.Series:
    """Return the list of `values` in each row, or null for a row that is not in `rows`."""
    groups = pl.DataFrame({"row": rows, "value": values}).group_by("row").agg("value")
    return scatter_rows(groups, "row", row_count)["value"]


def scatter_rows(frame: pl.DataFrame, index_column: str, row_count: int) -> pl.DataFrame:
    """Move each row to the distinct index in its `index_column`. Other rows are null."""
    sources = np.full(row_count, -1)
    sources[frame[index_column].to_numpy()] = np.arange(frame.height)
    indices = pl.Series(sources).cast(pl.get_index_type(), strict=False)
    return frame.drop(index_column)[indices]


def index_values(column: pl.Series) -> ValueIndex:
    """Elements of lists that differ only in letter case are one value."""
    if column.dtype == pl.Null:
        column = column.cast(pl.String)
    pairs, key = column.to_frame("value").with_row_index("item"), pl.col("value")
    if column.dtype == pl.List:
        pairs, key = pairs.explode("value"), key.str.to_lowercase()
    pairs = pairs.drop_nulls()
    spellings = pairs.select(pl.col("value").unique().sort())
    spellings = spellings.with_columns(index=(key.rank("dense") - 1).cast(pl.UInt32))
    values = spellings.unique("index", keep="first").sort("index")["value"]
    pairs = pairs.join(spellings, "value")
    keys = pairs["item"].to_numpy().astype(np.uint64) << 32 | pairs["index"].to_numpy()
    keys = pl.Series(keys).sort().unique(maintain_order=True).to_numpy()
    by_item = _unpack_pairs(keys, len(column))
    return ValueIndex(values, by_item, _unpack_pairs(np.sort(keys << 32 | keys >> 32), len(values)))


def _unpack_pairs(keys: Array, row_count: int) -> SparseMatrix:
    """`keys` are sorted, with a row in the high 32 bits and a column in the low 32."""
    lengths = np.bincount((keys >> 32).astype(np.int64), minlength=row_count)
    return SparseMatrix.from_lengths(lengths, keys.astype(np.uint32))


def _create_unknown_column_error(names: list[str], name: str, option_name: str) -> UsageError:
    names_by_key = {normalize_name(other): other for other in reversed(names)}
    nearest = [names_by_key[key] for key in get_close_matches(normalize_name(name), names_by_key)]
    hint = (
        f"Did you mean {' or '.join(map(quote_text, nearest))}?"
        if nearest
        else f"Its columns are {format_names(names, _MAX_LISTED_NAMES)}."
    )
    return UsageError(
        t"{OptionRef(option_name)}: the catalogue has no column {quote_text(name)}. {hint}",
        value=name,
    )
