"""Reading each source of a catalog as rows of an item id, a title, a category and attributes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core.errors import DataError, UsageError
from howdah.core.ids import UNKNOWN_INDEX, IdMap, cast_ids_to_text
from howdah.core.messages import OptionRef, format_count
from howdah.core.options import CatalogOptions, ReadOptions
from howdah.core.progress import logger
from howdah.core.types import Column
from howdah.io.formats.frames import FrameTable
from howdah.io.id_lists import UNUSED_SEPARATOR, resolve_spellings
from howdah.io.inference.attribute_types import LIST_SEPARATOR
from howdah.io.inference.catalog_schema import CatalogSchema, infer_catalog_schemas, name_attributes
from howdah.io.inference.sample import ColumnProfile, TableSample
from howdah.io.sources import STDIN, find_source_database, format_source_name, is_path
from howdah.io.table_opener import open_tables
from howdah.io.tables import BadRow, Table, create_bad_row_error

_ROLE_OPTIONS = ("catalog_id", "catalog_title", "catalog_category")


class CatalogRows(NamedTuple):
    """The rows of one source. An item may have many."""

    name: str
    roles: pl.DataFrame  # `id`, `title` and `category`, as text
    attributes: pl.DataFrame  # every column; text, unless the format has types
    schema: CatalogSchema
    sample: TableSample
    text_columns: dict[Column, str]  # the attribute name of each `catalog_text` that it has


def read_catalog_rows(
    options: CatalogOptions, read_options: ReadOptions, item_ids: pl.Series
) -> list[CatalogRows]:
    """Read every source. A column option must match a column of at least one of them.

    Of `read_options`, which describe the log, only `encoding` and `skip_bad_rows` apply.
    """
    if options.catalog_table and not any(map(find_source_database, options.sources)):
        name = format_source_name(options.sources)
        raise UsageError(t"{OptionRef('catalog_table')} needs a database, but {name} is not one.")
    reader = _CatalogReader(options, read_options, item_ids)
    sources = [reader.read_source(source) for source in options.sources]
    for option in _ROLE_OPTIONS:
        reference = getattr(options, option)
        if not any(reader.find_column(rows.sample, reference) for rows in sources):
            sources[0].sample.resolve_column(option, reference)  # raises, unless it is None
    return sources


@dataclass
class _CatalogReader:
    options: CatalogOptions
    read_options: ReadOptions
    item_ids: pl.Series
    first_sample: TableSample | None = None

    def read_source(self, source: object) -> CatalogRows:
        name, parts = format_source_name(source), list(self._read_parts(source))
        if not parts:
            raise DataError(f"{name} is empty.", source=name)
        roles = pl.concat(part.roles for part in parts)
        try:
            attributes = pl.concat((part.attributes for part in parts), how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            raise DataError(
                f"{name}: a column has incompatible types in different files.", source=name
            ) from error
        return parts[-1]._replace(name=name, roles=roles, attributes=attributes)

    def find_column(self, sample: TableSample, reference: Column | None) -> ColumnProfile | None:
        """A column number applies only to tables with the header of the first."""
        try:
            column = sample.resolve_column("catalog", reference)
        except DataError:
            return None
        first = self.first_sample = self.first_sample or sample
        is_number = column and str(reference).isdecimal() and column.name != reference
        return None if is_number and sample.header != first.header else column

    def _read_parts(self, source: object) -> Iterator[CatalogRows]:
        previous = None
        options = ReadOptions(encoding=self.read_options.encoding, table=self.options.catalog_table)
        for table in open_tables(source, options, "catalog"):
            sample = table.sample
            if not sample.columns:
                continue
            # Once a table has matched an item, later tables with the same columns reuse its schema.
            is_reused = (
                previous is not None
                and sample.header == previous.sample.header
                and max(previous.schema.column_indices) < sample.column_count
            )
            candidates = (
                [previous.schema] if previous and is_reused else self._infer_schemas(sample)
            )
            rows = self._read_table(source, table, candidates)
            if not is_reused:
                previous = rows if rows.roles["id"].is_in(self.item_ids.implode()).any() else None
            yield rows

    def _infer_schemas(self, sample: TableSample) -> list[CatalogSchema]:
        columns = (self.find_column(sample, getattr(self.options, name)) for name in _ROLE_OPTIONS)
        id_column, title, category = columns
        schemas = infer_catalog_schemas(sample, id_column, title, category)
        # A role that an option assigns to a column of another table is not inferred in this one.
        if self.options.catalog_title is not None and not title:
            schemas = [replace(schema, title_column=None) for schema in schemas]
        if self.options.catalog_category is not None and not category:
            schemas = [replace(s, category_column=None, indicator_categories={}) for s in schemas]
        return schemas

    def _read_table(
        self, source: object, table: Table, candidates: list[CatalogSchema]
    ) -> CatalogRows:
        sample = table.sample
        cells, bad_rows = _read_cells(table, range(sample.column_count))
        schema = _select_schema(candidates, cells, self.item_ids)
        if _may_have_unquoted_commas(source, sample, schema, cells, bad_rows):
            lines = _read_lines(source, table.name, self.read_options.encoding)
            cells, bad_rows = _join_title_fields(lines, schema, cells, bad_rows)
        if bad_rows and not self.read_options.skip_bad_rows:
            raise create_bad_row_error(table.name, table.row_noun, bad_rows)
        if bad_rows:
            logger.info(f"{table.name}: skipped {format_count(len(bad_rows), 'bad row')}.")
        typed = table.read_typed_columns(cells["line"]) if isinstance(table, FrameTable) else {}
        names = name_attributes(sample)
        attributes = {name: typed.get(i, cells[str(i)]) for i, name in enumerate(names)}
        text_columns = {
            reference: names[column.index]
            for reference in self.options.text_columns
            if (column := self.find_column(sample, reference))
        }
        roles = _select_roles(cells, schema)
        return CatalogRows(
            table.name, roles, pl.DataFrame(attributes), schema, sample, text_columns
        )


def _read_cells(table: Table, indices: Sequence[int]) -> tuple[pl.DataFrame, list[BadRow]]:
    """Return `line` and the columns at `indices` as text, each named by its index."""
    selection = {str(index): index for index in indices}
    frames = [pl.DataFrame(schema={**dict.fromkeys(selection, pl.String), "line": pl.Int64})]
    bad_rows: list[BadRow] = []
    for task in table.create_tasks(selection):
        batch = task()
        columns = (batch.frame[name] for name in selection)
        texts = [c if c.dtype == pl.String else cast_ids_to_text(c).alias(c.name) for c in columns]
        frames.append(pl.DataFrame([*texts, batch.frame["line"].cast(pl.Int64)]))
        bad_rows += batch.bad_rows
    return pl.concat(frames), bad_rows


def _select_schema(
    candidates: list[CatalogSchema], cells: pl.DataFrame, item_ids: pl.Series
) -> CatalogSchema:
    """Return the first candidate that scores at least half as much as the best does.

    The score counts the matched items, discounted if an id has several titles, as a user id does.
    """
    if len(candidates) == 1:
        return candidates[0]
    items = IdMap(item_ids)

    def score_schema(schema: CatalogSchema) -> float:
        pairs = _select_roles(cells, schema).select("id", "title")
        match_count = int(item_ids.is_in(pairs["id"].implode()).sum())
        if 2 * match_count < len(item_ids):  # the ids may have another spelling, such as 9.0
            indices = resolve_spellings(pairs["id"].drop_nulls().unique(), items)
            match_count = int(np.count_nonzero(indices != UNKNOWN_INDEX))
        if not match_count or (id_count := pairs["id"].n_unique()) == pairs.height:
            return match_count
        return match_count * (id_count / pairs.n_unique()) ** 2

    scores = [score_schema(candidates[0])]
    if 2 * scores[0] < len(item_ids):
        scores += map(score_schema, candidates[1:])
    return next(c for c, score in zip(candidates, scores, strict=False) if 2 * score >= max(scores))


def _select_roles(cells: pl.DataFrame, schema: CatalogSchema) -> pl.DataFrame:
    columns = dict.fromkeys(("id", "title", "category"), pl.lit(None, pl.String))
    columns |= {role: pl.col(str(column.index)) for role, column in schema.columns.items()}
    if schema.indicator_categories:
        names = (
            pl.when(pl.col(str(index)) == "1").then(pl.lit(name))
            for index, name in schema.indicator_categories.items()
        )
        columns["category"] = pl.concat_str(names, separator=LIST_SEPARATOR, ignore_nulls=True)
    return cells.select(**columns)


def _may_have_unquoted_commas(
    source: object,
    sample: TableSample,
    schema: CatalogSchema,
    cells: pl.DataFrame,
    bad_rows: list[BadRow],
) -> bool:
    """Return whether the title is the last field of most rows, but not of all."""
    title = schema.title_column
    if not (title and sample.separator == "," and is_path(source)) or str(source) == STDIN:
        return False
    later_columns = sample.columns[title.index + 1 :]
    count = max((cells[str(column.index)].count() for column in later_columns), default=0)
    is_last = 2 * count < cells.height and not any(column.name for column in later_columns)
    return is_last and bool(count or bad_rows)


def _read_lines(source: object, table_name: str, encoding: str | None) -> pl.DataFrame:
    options = ReadOptions(separator=UNUSED_SEPARATOR, header=False, encoding=encoding)
    for table in open_tables(source, options, "catalog"):
        if table.name == table_name:
            return _read_cells(table, [0])[0]
    return pl.DataFrame(schema={"0": pl.String, "line": pl.Int64})  # a pipe cannot be read twice


def _join_title_fields(
    lines: pl.DataFrame, schema: CatalogSchema, cells: pl.DataFrame, bad_rows: list[BadRow]
) -> tuple[pl.DataFrame, list[BadRow]]:
    """Extend titles to the end of their lines, if a space follows most of their commas."""
    assert schema.title_column
    index = schema.title_column.index
    prefix = f'^(?:[^,"]*,){{{index}}}[^,"]+,'
    lines = lines.filter(pl.col("0").str.contains(f"{prefix}.*[^,]"))
    if 2 * lines["0"].str.contains(f"{prefix} ").sum() <= lines.height:
        return cells, bad_rows
    fields = lines["0"].str.splitn(",", index + 1).struct.unnest()
    joined = pl.DataFrame(
        {str(i): field.str.strip_chars().replace("", None) for i, field in enumerate(fields)}
    )
    parts = cells.join(lines, "line", "anti"), joined.with_columns(lines["line"])
    joined_lines = set(lines["line"])
    remaining = [row for row in bad_rows if row.line not in joined_lines]
    return pl.concat(parts, how="diagonal").sort("line"), remaining
