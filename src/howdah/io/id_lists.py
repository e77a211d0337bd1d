"""Reading id lists: one id on each line, one row of ids, or one column of a table."""

import os
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from howdah.core import types
from howdah.core.errors import DataError, UsageError
from howdah.core.ids import UNKNOWN_INDEX, IdMap, cast_ids_to_text, normalize_ids
from howdah.core.messages import quote_text
from howdah.core.options import ReadOptions
from howdah.core.sparse import Array
from howdah.core.types import IdSource
from howdah.io.inference.column_names import Role, normalize_name
from howdah.io.inference.sample import ColumnProfile, TableSample, match_column_names
from howdah.io.sources import STDIN, is_path
from howdah.io.table_opener import open_tables
from howdah.io.tables import Table, read_text_columns

UNUSED_SEPARATOR = "\x1e"  # reads each line as one cell
_INTEGER = r"^\+?0*([0-9]+)(?:\.0+)?$"
_ESCAPED_FORMULA = r"^'([-+=@])"


class _TableIds(NamedTuple):
    frame: pl.DataFrame
    is_ambiguous: bool  # the table has several columns, and none is named for the role


class _PaddedIds(NamedTuple):
    """The integer ids that are not in canonical format, grouped by that format."""

    keys: IdMap
    # For each key, and a last element of 0 that UNKNOWN_INDEX selects:
    indices: Array
    counts: Array


_padded_ids: WeakKeyDictionary[IdMap, _PaddedIds] = WeakKeyDictionary()


def is_id_file(source: object) -> bool:
    return isinstance(source, os.PathLike | types.Table)


def load_ids(source: IdSource, role: Role, known_ids: pl.Series) -> pl.Series:
    """Return the distinct ids of a file, table or collection, as text. A string is an id."""
    if is_id_file(source):
        return read_ids(source, role, known_ids)
    if isinstance(source, str) and source.strip() not in known_ids and os.path.isfile(source):  # noqa: PTH113
        raise UsageError(
            f"{quote_text(source)} is no {role} id, but a file has that name. Pass a file as a "
            "pathlib.Path.",
            value=source,
        )
    return normalize_ids(source)


def resolve_spellings(ids: pl.Series, known: IdMap) -> Array:
    """Return the index of each of the text `ids`, or UNKNOWN_INDEX.

    An unknown integer matches a known id that differs only in leading zeros, a plus sign or a
    fraction of zeros, if exactly one does.
    """
    indices = known.get_indices(ids)
    unknown = np.flatnonzero(indices == UNKNOWN_INDEX)
    if not len(unknown):
        return indices
    keys = ids.gather(unknown).str.extract(_INTEGER)
    unknown, keys = unknown[keys.is_not_null().to_numpy()], keys.drop_nulls()
    if len(unknown):
        if known not in _padded_ids:
            _padded_ids[known] = _index_padded_ids(known.texts)
        padded = _padded_ids[known]
        plain_matches, groups = known.get_indices(keys), padded.keys.get_indices(keys)
        is_plain = plain_matches != UNKNOWN_INDEX
        matches = np.where(is_plain, plain_matches, padded.indices[groups])
        indices[unknown] = np.where(is_plain + padded.counts[groups] == 1, matches, UNKNOWN_INDEX)
    return indices


def _index_padded_ids(ids: pl.Series) -> _PaddedIds:
    text = pl.col("id").str
    may_be_padded = text.starts_with("0") | text.starts_with("+") | text.ends_with("0")
    frame = ids.to_frame("id").with_row_index().filter(may_be_padded)
    frame = frame.with_columns(key=text.extract(_INTEGER)).filter(pl.col("key") != pl.col("id"))
    groups = frame.group_by("key").agg(pl.col("index").first(), pl.len())
    indices, counts = (np.append(groups[name].to_numpy(), 0) for name in ("index", "len"))
    return _PaddedIds(IdMap(groups["key"]), indices, counts)


def read_ids(source: object, role: Role, known_ids: pl.Series) -> pl.Series:
    """Return the distinct ids of `source`, in its order. `known_ids` resolve any ambiguity."""
    return normalize_ids(_read_id_frame(source, role, IdMap(known_ids), with_users=False)[role])


def read_exclusions(source: IdSource, known_item_ids: pl.Series) -> pl.DataFrame:
    """Return the distinct rows of the text columns `item` and, if `source` has users, `user`.

    A null user stands for every user.
    """
    if not is_id_file(source):
        return load_ids(source, "item", known_item_ids).to_frame("item")
    frame = _read_id_frame(source, "item", IdMap(known_item_ids), with_users=True)
    frame = pl.DataFrame({column.name: cast_ids_to_text(column) for column in frame})
    return frame.drop_nulls("item").unique(maintain_order=True)


def _read_id_frame(source: object, role: Role, known: IdMap, *, with_users: bool) -> pl.DataFrame:
    def read_tables(options: ReadOptions) -> tuple[pl.DataFrame, bool]:
        tables = open_tables(source, options, "ids")
        parts = [_read_table_ids(table, role, known, with_users) for table in tables]
        frames = [pl.DataFrame(schema={role: pl.String}), *(part.frame for part in parts)]
        return pl.concat(frames, how="diagonal"), any(part.is_ambiguous for part in parts)

    frame, is_ambiguous = read_tables(ReadOptions())
    if is_ambiguous and is_path(source) and str(source) != STDIN:
        # The separators may be part of the ids, like the commas in a list of titles.
        lines, _ = read_tables(ReadOptions(separator=UNUSED_SEPARATOR))
        return max(frame, lines, key=lambda candidate: _count_known_ids(candidate[role], known))
    return frame


def _read_table_ids(table: Table, role: Role, known: IdMap, with_users: bool) -> _TableIds:
    sample = table.sample
    name_matches = match_column_names(role, sample.columns)
    if sample.header is None and len(sample.rows) == 1:
        if with_users:
            _check_single_row(sample, known)
        cells = read_text_columns(table, {str(i): i for i in range(sample.column_count)})
        ids = pl.concat(column.alias(role) for column in cells)
        return _TableIds(ids.to_frame(), is_ambiguous=sample.column_count > 1)
    if with_users:
        columns = _select_exclusion_columns(sample, known)
    else:
        columns = {role: (name_matches or [_select_column_by_content(sample.columns, known)])[0]}
    frame = read_text_columns(table, {name: column.index for name, column in columns.items()})
    if sample.header and sample.column_count == 1 and sample.header[0] in known.texts:
        frame = pl.concat([pl.DataFrame({role: sample.header}), frame])  # the header is an id
    if sample.separator == "," and {"score", "rank"} <= set(sample.header or ()):
        frame = frame.with_columns(pl.all().str.replace(_ESCAPED_FORMULA, "${1}"))  # our own CSV
    return _TableIds(frame, is_ambiguous=sample.column_count > 1 and not name_matches)


def _select_exclusion_columns(sample: TableSample, known: IdMap) -> dict[str, ColumnProfile]:
    """Return the column of `item` and, if there is one, of `user`."""
    if sample.column_count == 1:
        return {"item": sample.columns[0]}
    items = match_column_names("item", sample.columns)
    users = match_column_names("user", sample.columns)
    if users:
        if len(users) > 1 or normalize_name(users[0].name) == "order":  # possibly a sort order
            raise _create_ambiguity_error(sample)
        others = [column for column in sample.columns if column is not users[0]]
        return {"item": (items or [_select_column_by_content(others, known)])[0], "user": users[0]}
    first, second = sample.columns[:2]
    if items:
        if items[0] is second and _has_repeated_ids(second, first):
            raise _create_ambiguity_error(sample)
        return {"item": items[0]}
    if _holds_known_ids(second, known):  # as in a log, users would be in the first column
        has_text = any(" " in cell for cell in first.cells)
        if sample.header or has_text or _holds_known_ids(first, known):
            raise _create_ambiguity_error(sample)
        return {"item": second, "user": first}
    item = _select_column_by_content(sample.columns, known)
    if item is first and _holds_known_ids(first, known) and _has_repeated_ids(first, second):
        raise _create_ambiguity_error(sample)
    return {"item": item}


def _check_single_row(sample: TableSample, known: IdMap) -> None:
    """Refuse a row that may be a user and an item instead of two items."""
    if [_holds_known_ids(column, known) for column in sample.columns[:3]] == [False, True]:
        raise _create_ambiguity_error(sample)


def _create_ambiguity_error(sample: TableSample) -> DataError:
    return DataError(
        f"{sample.name} is ambiguous: it may list items, or pairs of a user and an item. Give it a "
        'header that names the column "item" and, for pairs, the column "user".',
        source=sample.name,
    )


def _has_repeated_ids(column: ColumnProfile, other: ColumnProfile) -> bool:
    """Return whether an id of `column` occurs with several values of `other`."""
    pairs = {(row[column.index], row[other.index]) for row in column.rows if row[column.index]}
    return len(pairs) > len(column.distinct_cells)


def _count_known_ids(ids: Sequence[str] | pl.Series, known: IdMap) -> int:
    indices = resolve_spellings(pl.Series(ids, dtype=pl.String).drop_nulls(), known)
    return int(np.count_nonzero(indices != UNKNOWN_INDEX))


def _holds_known_ids(column: ColumnProfile, known: IdMap) -> bool:
    return 2 * _count_known_ids(column.cells, known) >= max(len(column.cells), 1)


def _select_column_by_content(columns: list[ColumnProfile], known: IdMap) -> ColumnProfile:
    """Return the first column if it has a known id, and otherwise the one that has the most."""
    if len(columns) == 1 or _count_known_ids(columns[0].cells, known):
        return columns[0]
    return max(columns, key=lambda column: _count_known_ids(list(column.distinct_cells), known))
