"""Building a Catalog, aligned with the item indices, from the rows of its sources."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from howdah.core.errors import DataError, UsageError
from howdah.core.ids import UNKNOWN_INDEX, IdMap
from howdah.core.messages import OptionRef, format_count, format_names, quote_text
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import CatalogOptions, ReadOptions
from howdah.core.progress import logger
from howdah.core.sparse import Array
from howdah.data.catalog import (
    Catalog,
    build_lists,
    find_column_name,
    index_values,
    scatter_rows,
)
from howdah.io.catalog_reader import CatalogRows, read_catalog_rows
from howdah.io.id_lists import resolve_spellings
from howdah.io.inference.attribute_types import (
    LIST_SEPARATOR,
    CellFormat,
    infer_attribute,
    split_lists,
)
from howdah.io.inference.catalog_schema import name_attributes
from howdah.io.inference.column_names import normalize_name, rank_name
from howdah.io.sources import find_source_database, is_path

_EXAMPLE_ID_COUNT = 3
_MIN_LOG_ROWS_PER_ITEM = 1.5
_WIDENING_TYPES: list[list[pl.DataType]] = [
    [pl.Boolean(), pl.Int64(), pl.Float64()],
    [pl.Date(), pl.Datetime("us")],
]


def resolve_catalog_source(options: ParsedOptions, log_source: object) -> ParsedOptions:
    """With `catalog_table` and no `catalog`, set `catalog` to the log's own database."""
    catalog_options = options[CatalogOptions]
    if catalog_options.sources or not catalog_options.catalog_table:
        return options
    if not (is_path(log_source) and find_source_database(log_source)):
        raise _create_missing_database_error()
    catalog_options = replace(catalog_options, catalog=log_source)
    return replace(options, groups={**options.groups, CatalogOptions: catalog_options})


def _create_missing_database_error() -> UsageError:
    return UsageError(
        t"{OptionRef('catalog_table')} needs {OptionRef('catalog')}, unless the log is a database."
    )


def load_catalog(
    options: ParsedOptions,
    item_ids: pl.Series,
    *,
    keep_new_items: bool = False,
    base: Catalog | None = None,
) -> Catalog | None:
    """Describe `item_ids` by the sources in `options`. Without any source, return `base`.

    With `keep_new_items`, the sources' other items follow `item_ids`, sorted by id text. The
    sources' non-null values replace those of `base`.
    """
    catalog_options, read_options = options[CatalogOptions], options[ReadOptions]
    if not catalog_options.sources:
        if catalog_options.catalog_table:
            raise _create_missing_database_error()
        if catalog_options.text_columns and base is None:
            raise UsageError(t"{OptionRef('catalog_text')} needs {OptionRef('catalog')}.")
        return base and _resolve_text_columns(base, catalog_options, [])
    sources = read_catalog_rows(catalog_options, read_options, item_ids)
    items = IdMap(item_ids)
    indices = [_find_items(rows.roles["id"], items) for rows in sources]
    _check_matches(sources, indices, item_ids)
    if keep_new_items:
        item_ids = _append_new_items(sources, indices, item_ids)
    builder = _CatalogBuilder.create(item_ids, base)
    for rows, row_items in zip(sources, indices, strict=True):
        builder.add_source(rows, row_items, catalog_options, read_options)
    return _resolve_text_columns(builder.build_catalog(), catalog_options, sources)


def _find_items(ids: pl.Series, items: IdMap) -> Array:
    """Return each row's item. Another spelling counts only for an item that has no exact match."""
    indices = items.get_indices(ids.fill_null(""))
    is_unknown, is_described = indices == UNKNOWN_INDEX, np.zeros(len(items) + 1, np.bool_)
    is_described[indices] = True  # UNKNOWN_INDEX marks the extra element
    if is_unknown.any() and not is_described.all():
        resolved = resolve_spellings(ids.filter(is_unknown).fill_null(""), items)
        indices[is_unknown] = np.where(is_described[resolved], UNKNOWN_INDEX, resolved)
    return indices


def _check_matches(sources: list[CatalogRows], indices: list[Array], item_ids: pl.Series) -> None:
    """A source may list only new items if its id column is named like that of a matching one."""
    keys = [normalize_name(rows.schema.id_column.label) for rows in sources]
    matched = {key for key, i in zip(keys, indices, strict=True) if (i != UNKNOWN_INDEX).any()}
    for rows, key in zip(sources, keys, strict=True):
        if key not in matched:
            examples = format_names(rows.schema.id_column.cells[:_EXAMPLE_ID_COUNT]) or "none"
            log_examples = format_names(item_ids[:_EXAMPLE_ID_COUNT].to_list())
            raise DataError(
                t"{rows.name} matches no item of the log. Its first ids are {examples}, and the "
                t"log's are {log_examples}. If its ids are in another column, set "
                t"{OptionRef('catalog_id')}.",
                source=rows.name,
            )


def _append_new_items(
    sources: list[CatalogRows], indices: list[Array], item_ids: pl.Series
) -> pl.Series:
    """Return all ids, and write the new items' indices to `indices`."""
    unknown = [
        rows.roles["id"].filter(i == UNKNOWN_INDEX)
        for rows, i in zip(sources, indices, strict=True)
    ]
    new_items = IdMap(pl.concat(unknown).drop_nulls().unique().sort())
    for row_items, ids in zip(indices, unknown, strict=True):
        offsets = new_items.get_indices(ids.fill_null(""))
        row_items[row_items == UNKNOWN_INDEX] = offsets + len(item_ids) * (offsets != UNKNOWN_INDEX)
    return pl.concat([item_ids, new_items.texts], rechunk=True)


def _resolve_text_columns(
    catalog: Catalog, options: CatalogOptions, sources: list[CatalogRows]
) -> Catalog:
    names = {
        column: name for rows in reversed(sources) for column, name in rows.text_columns.items()
    }
    resolved = dict.fromkeys(
        catalog.get_attribute(names.get(column, str(column)), "catalog_text").name
        for column in options.text_columns
    )
    return replace(catalog, text_columns=tuple(resolved)) if resolved else catalog


@dataclass
class _CatalogBuilder:
    """The values of the sources so far. Every column has a row for each item."""

    item_ids: pl.Series
    titles: pl.Series
    categories: pl.Series  # lists of names
    attributes: dict[str, pl.Series]
    text_columns: tuple[str, ...] = ()

    @classmethod
    def create(cls, item_ids: pl.Series, base: Catalog | None) -> _CatalogBuilder:
        if base is None:
            nulls = pl.repeat(None, len(item_ids), dtype=pl.String, eager=True)
            return cls(item_ids, nulls, nulls.cast(pl.List(pl.String)), {})
        indices = pl.Series(IdMap(base.item_ids).get_indices(item_ids))
        indices = indices.set(indices == UNKNOWN_INDEX, None)
        titles = base.titles.set(base.titles == base.item_ids, None).gather(indices)
        attributes = {column.name: column.gather(indices) for column in base.attributes}
        categories = base.category_lists.gather(indices)
        return cls(item_ids, titles, categories, attributes, base.text_columns)

    def build_catalog(self) -> Catalog:
        categories, titles = index_values(self.categories), self.titles.fill_null(self.item_ids)
        attributes = pl.DataFrame(self.attributes).rechunk()
        return Catalog(
            titles,
            categories.values.to_list(),
            categories.by_item,
            self.item_ids,
            attributes if self.attributes else pl.DataFrame(height=len(titles)),
            self.text_columns,
        )

    def add_source(
        self, rows: CatalogRows, items: Array, options: CatalogOptions, read_options: ReadOptions
    ) -> None:
        is_known, schema = items != UNKNOWN_INDEX, rows.schema
        if not is_known.any():
            return
        if not is_known.all():
            roles, attributes = rows.roles.filter(is_known), rows.attributes.filter(is_known)
            rows, items = rows._replace(roles=roles, attributes=attributes), items[is_known]
        reducer = _RowReducer(items, len(self.item_ids))
        names = name_attributes(rows.sample)
        role_names = {role: names[column.index] for role, column in schema.columns.items()}
        titles = reducer.select_most_frequent(rows.roles["title"])
        categories = reducer.unite_lists(split_lists(rows.roles["category"]))
        is_title = self._update_titles(titles, role_names.get("title"), rows, options)
        is_category = self._update_categories(categories, role_names.get("category"), rows, options)

        role_values = {role_names["id"]: self.item_ids}
        if "title" in role_names and is_title:
            role_values[role_names["title"]] = titles
        if "category" in role_names and is_category:
            role_values[role_names["category"]] = categories
        cell_format = CellFormat(
            rows.sample.separator, read_options.decimal, read_options.date_order
        )
        is_log, omitted = _is_log(rows, reducer), []
        for column in rows.attributes:
            if column.name in role_values:
                values = role_values[column.name]
            elif column.name in rows.text_columns.values() and column.dtype == pl.String:
                values = infer_attribute(reducer.select_most_frequent(column), cell_format)
            elif is_log and (_is_user_name(column.name) or not reducer.is_constant(column)):
                omitted.append(column.name)
                continue
            else:
                values = infer_attribute(reducer.select_last(column), cell_format)
            if values.count() or column.name in (rows.sample.header or ()):
                self._update_attribute(column.name, values, rows.name)

        is_used = {"id": True, "title": is_title, "category": is_category}
        labels = {role: c.label for role, c in schema.columns.items() if is_used[role]}
        _log_source(rows.name, labels, reducer.described_count, self.titles, omitted)

    def _update_titles(
        self, titles: pl.Series, name: str | None, rows: CatalogRows, options: CatalogOptions
    ) -> bool:
        """A description or a guess does not replace titles. Return whether `titles` were used."""
        if name is None or not titles.count():
            return False
        rank = rank_name("title", name)
        earlier = self.attributes.get(find_column_name(list(self.attributes), name) or "")
        if (
            options.catalog_title is not None
            or (rank is not None and "description" not in name.lower())
            or (earlier is not None and rows.sample.header and earlier.equals(self.titles))
        ):
            self.titles = titles.fill_null(self.titles)
        elif rank is not None:
            self.titles = self.titles.fill_null(titles)
        elif rows.sample.header and self.titles.count():
            return False
        elif 2 * titles.drop_nulls().n_unique() > titles.count():
            self.titles = titles.fill_null(self.titles)
        else:
            return False
        return True

    def _update_categories(
        self, lists: pl.Series, name: str | None, rows: CatalogRows, options: CatalogOptions
    ) -> bool:
        """A column such as `type` does not replace `genres`. Return whether `lists` were used."""
        ranks = [r for other in self.attributes if (r := rank_name("category", other)) is not None]
        rank = rank_name("category", name) if name else None
        is_used = bool(lists.count()) and (
            options.catalog_category is not None
            or not self.categories.count()
            or (not ranks if rank is None else rank <= min(ranks, default=0))
        )
        if is_used:
            self.categories = _coalesce_columns(lists, self.categories)
        return is_used

    def _update_attribute(self, name: str, values: pl.Series, source_name: str) -> None:
        name = next((other for other in self.attributes if other.lower() == name.lower()), name)
        earlier = self.attributes.get(name)
        if earlier is not None and (earlier.is_not_null() & values.is_null()).any():
            if not values.count():
                return
            if values.dtype != earlier.dtype and pl.Array in (values.dtype, earlier.dtype):
                raise DataError(
                    f"{source_name}: the column {quote_text(name)} has the type {values.dtype}, "
                    f"but other items have {earlier.dtype}.",
                    source=source_name,
                    value=name,
                )
            values = _coalesce_columns(*_cast_to_common_type(values, earlier))
        self.attributes[name] = values.alias(name)


class _RowReducer:
    """Reduces the rows of one source to a value for each item."""

    def __init__(self, items: Array, item_count: int) -> None:
        self._items, self._item_count = items, item_count
        self.described_count = int(np.count_nonzero(np.bincount(items)))
        self.rows_per_item = len(items) / self.described_count

    def is_constant(self, column: pl.Series) -> bool:
        return self._pair_with_items(column).n_unique() == self.described_count

    def select_last(self, column: pl.Series) -> pl.Series:
        pairs = self._pair_with_items(column)
        if self.rows_per_item > 1:
            pairs = pairs.drop_nulls().filter(pl.col("item").is_last_distinct())
        return self._scatter_values(pairs, column.name)

    def select_most_frequent(self, column: pl.Series) -> pl.Series:
        pairs = self._pair_with_items(column)
        if self.rows_per_item > 1:
            counts = pairs.drop_nulls().group_by("item", "value").len()
            pairs = counts.sort(-pl.col("len").cast(int), "value").unique("item", keep="first")
        return self._scatter_values(pairs, column.name)

    def unite_lists(self, lists: pl.Series) -> pl.Series:
        if self.rows_per_item == 1:
            return self.select_last(lists)
        pairs = self._pair_with_items(lists).explode("value").drop_nulls()
        pairs = pairs.unique(maintain_order=True)
        return build_lists(pairs["value"], pairs["item"].to_numpy(), self._item_count)

    def _pair_with_items(self, column: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"item": self._items, "value": column})

    def _scatter_values(self, pairs: pl.DataFrame, name: str) -> pl.Series:
        values = scatter_rows(pairs, "item", self._item_count)["value"].alias(name)
        # Copying texts into item order makes every later scan of them sequential.
        return values + "" if values.dtype == pl.String else values


def _is_log(rows: CatalogRows, reducer: _RowReducer) -> bool:
    """Tell a log from a catalog that has a few repeated ids."""
    may_have_users = not rows.sample.header or any(map(_is_user_name, rows.attributes.columns))
    return reducer.rows_per_item > (1 if may_have_users else _MIN_LOG_ROWS_PER_ITEM)


def _is_user_name(name: str) -> bool:
    return rank_name("user", name) is not None


def _coalesce_columns(values: pl.Series, fallback: pl.Series) -> pl.Series:
    return values.zip_with(values.is_not_null(), fallback) if fallback.count() else values


def _cast_to_common_type(*columns: pl.Series) -> list[pl.Series]:
    dtypes = {column.dtype for column in columns}
    if len(dtypes) == 1:
        return list(columns)
    for family in _WIDENING_TYPES:
        if dtypes <= set(family):
            return [column.cast(max(dtypes, key=family.index)) for column in columns]
    texts = [c if c.dtype == pl.List else c.cast(pl.String) for c in columns]
    if pl.List(pl.String) in dtypes:
        return [c if c.dtype == pl.List else c.str.split(LIST_SEPARATOR) for c in texts]
    return texts


def _log_source(
    name: str, labels: dict[str, str], item_count: int, titles: pl.Series, omitted: list[str]
) -> None:
    roles = ", ".join(f"{role} = {label}" for role, label in labels.items())
    contents = f"attributes for {format_count(item_count, 'item')}"
    if "title" in labels:
        untitled = f"; {titles.null_count():,} without one are shown by id" * titles.has_nulls()
        contents = f"titles for {format_count(titles.count(), 'item')}{untitled}"
    omissions = f" Not attributes of an item: {format_names(omitted)}." * bool(omitted)
    logger.info(f"Read {name} ({roles}): {contents}.{omissions}")
