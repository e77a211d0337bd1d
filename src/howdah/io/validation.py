"""Validating and converting the batches of a log, and counting the rows that are skipped."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.core.ids import IdType, cast_ids_to_text
from howdah.core.messages import OptionRef, format_count, quote_text
from howdah.core.options import ReadOptions
from howdah.io import numbers, timestamps
from howdah.io.inference.cell_types import is_number
from howdah.io.inference.schema import ID_ROLES, LogSchema, Role, SchemaColumn
from howdah.io.tables import BadRow, Batch, ColumnSelection, Table, create_bad_row_error

BAD_ROW = "bad"
_TEXT_ROLES = (*ID_ROLES, "tag", "event")
_MISSING_IDS = [*numbers.MISSING_MARKERS, "NaN", "nan", "<NA>", "none", "undefined", "(not set)"]
_ANONYMOUS_USERS = ["anonymous", "Anonymous", "guest", "Guest", "unknown", "Unknown"]
_CODE_CHARACTER = re.compile(r"[\d@]")
_MIN_SYSTEMATIC_ERROR_COUNT = 5


@dataclass
class ReadStatistics:
    row_count: int = 0  # of valid rows
    skipped_counts: Counter[str] = field(default_factory=Counter)  # by missing role, or BAD_ROW
    dtypes: dict[str, IdType] = field(default_factory=dict)  # the input type of each required role

    def merge(self, other: ReadStatistics) -> Self:
        """Add `other` in place. A role whose types differ becomes text."""
        self.row_count += other.row_count
        self.skipped_counts += other.skipped_counts
        for role, dtype in other.dtypes.items():
            self.dtypes[role] = dtype if self.dtypes.get(role, dtype) == dtype else pl.String
        return self

    def format_skipped_suffix(self) -> str:
        counts = [
            format_count(count, "bad row")
            if reason == BAD_ROW
            else f"{format_count(count, 'row')} with no {reason}"
            for reason, count in sorted(self.skipped_counts.items())
        ]
        return f"; skipped {' and '.join(counts)}" if counts else ""


@dataclass(frozen=True)
class ReadRequest:
    """The roles to read from a log, and how to read them. It is picklable."""

    options: ReadOptions
    required_roles: tuple[Role, ...]
    optional_roles: tuple[Role, ...]
    keep_value_text: bool

    def select_columns(self, schema: LogSchema) -> dict[Role, SchemaColumn]:
        roles = (*self.required_roles, *self.optional_roles)
        if conflict := next(filter(None, map(schema.conflicts.get, roles)), None):
            raise conflict
        return {role: schema.columns[role] for role in roles if role in schema.columns}

    def create_validator(self, table: Table, schema: LogSchema) -> BatchValidator:
        """Infer the formats of the selected columns from the sample of `schema`."""
        columns, separator = self.select_columns(schema), schema.sample.separator
        cells = {role: schema.sample.columns[c.index].cells for role, c in columns.items()}
        decimal = self.options.decimal
        if decimal is None and "value" in cells:
            values = pl.Series(cells["value"], dtype=pl.String)
            # A semicolon suggests decimal commas, so a sample of integers decides nothing.
            if separator != ";" or values.str.contains("[.,]").any():
                decimal = numbers.infer_decimal(values, separator)
        supports_quoting = len(separator or "") == 1
        return BatchValidator(
            request=self,
            name=table.name,
            row_noun=table.row_noun,
            columns=columns,
            separator=separator,
            decimal=decimal,
            has_boolean_values="value" in columns
            and schema.sample.columns[columns["value"].index].is_boolean,
            numeric_time_format=(
                timestamps.infer_numeric_time_format(cells["time"]) if "time" in cells else "unix"
            ),
            time_parts=schema.time_parts if "time" in columns else {},
            item_separator=schema.item_separator,
            missing_ids={
                role: markers for role in ID_ROLES if (markers := _get_missing_ids(role, cells))
            },
            requoted_roles=tuple(
                role for role in ID_ROLES if supports_quoting and _are_quoted(cells.get(role, []))
            ),
        )


def _get_missing_ids(role: Role, cells: dict[Role, list[str]]) -> list[str]:
    """Among numbers, codes or emails, a word such as NA is no id. Among names, it may be one."""
    markers = _MISSING_IDS + (_ANONYMOUS_USERS if role == "user" else [])
    ids = set(cells.get(role, ())).difference(markers)
    return markers if ids and all(map(_CODE_CHARACTER.search, ids)) else []


def _are_quoted(cells: list[str]) -> bool:
    """A spreadsheet that saves a quoted file again adds a second pair of quotes to every id."""
    return bool(cells) and all(len(cell) > 2 and cell[0] == cell[-1] == '"' for cell in cells)


@dataclass(frozen=True)
class BatchValidator:
    """Validates and converts the batches of one table. It is picklable.

    In the result, an id column is text, or integers that represent their text. `value` is Float32,
    `position` is Float64 and `time` is Unix seconds. If the date order is ambiguous, as in
    01/02/2024, `time` is parsed day first and an additional `time_mdy` month first.
    """

    request: ReadRequest
    name: str
    row_noun: str
    columns: dict[Role, SchemaColumn]
    separator: str | None
    decimal: str | None  # None: inferred for each batch
    has_boolean_values: bool
    numeric_time_format: timestamps.NumericTimeFormat
    time_parts: dict[str, int]
    item_separator: str | None
    missing_ids: dict[Role, list[str]]
    requoted_roles: tuple[Role, ...]

    @property
    def selection(self) -> ColumnSelection:
        indices: dict[str, int] = {role: column.index for role, column in self.columns.items()}
        return indices | self.time_parts

    def validate_batch(self, batch: Batch) -> tuple[pl.DataFrame, ReadStatistics]:
        frame, bad_rows = batch.frame, list(batch.bad_rows)
        required_roles, statistics = self.request.required_roles, ReadStatistics()
        for role in required_roles:
            statistics.dtypes[role] = pl.String if self.separator else frame[role].dtype
        frame = self._drop_repeated_headers(self._normalize_ids(frame))
        lengths = _measure_id_lengths(frame)
        frame = self._clear_missing_ids(frame, lengths)
        if self.item_separator and "item" in frame.columns:
            frame = _explode_items(frame, self.item_separator)
        if self.time_parts:
            times = timestamps.combine_time_parts({part: frame[part] for part in self.time_parts})
            frame = frame.drop(self.time_parts).with_columns(time=times)
        for role in required_roles:
            if frame[role].has_nulls():
                statistics.skipped_counts[role] = frame[role].null_count()
                frame = frame.drop_nulls(role)
        if any(length[-1] > limits.MAX_ID_BYTES for length in lengths.values()):
            bad_rows += self._find_long_ids(frame)
        if "value" in frame.columns:
            frame = self._parse_values(frame, bad_rows)
        if "time" in frame.columns:
            frame = self._parse_times(frame, bad_rows)
        if "position" in frame.columns:
            frame = _parse_positions(frame, bad_rows)
        if bad_rows:
            if not self.request.options.skip_bad_rows:
                raise self._create_bad_row_error(bad_rows, batch.frame.height + len(batch.bad_rows))
            lines = {row.line for row in bad_rows}
            statistics.skipped_counts[BAD_ROW] = len(lines)
            frame = frame.filter(~pl.col("line").is_in(list(lines)))
        statistics.row_count = frame.height
        return frame, statistics

    def _normalize_ids(self, frame: pl.DataFrame) -> pl.DataFrame:
        converted = [
            cast_ids_to_text(column).alias(column.name)
            for column in frame
            if column.name in _TEXT_ROLES
            and column.dtype != pl.String
            and not (column.name in ID_ROLES and column.dtype.is_integer())
        ]
        converted += [frame[role].str.replace(r'^"(.+)"$', "${1}") for role in self.requoted_roles]
        return frame.with_columns(converted) if converted else frame

    def _clear_missing_ids(self, frame: pl.DataFrame, lengths: dict[str, range]) -> pl.DataFrame:
        for role, markers in self.missing_ids.items():
            if candidates := [marker for marker in markers if len(marker) in lengths.get(role, ())]:
                is_missing = frame[role].is_in(candidates)
                if is_missing.any():
                    frame = frame.with_columns(frame[role].set(is_missing.fill_null(False), None))
        return frame

    def _create_bad_row_error(self, bad_rows: list[BadRow], row_count: int) -> DataError:
        """Skipping is no remedy if many rows have the same fault: the table is then misread."""
        first = min(bad_rows, key=lambda row: row.line)
        count = sum(row.role == first.role for row in bad_rows)
        if count < max(_MIN_SYSTEMATIC_ERROR_COUNT, row_count / 5):
            return create_bad_row_error(self.name, self.row_noun, bad_rows)
        if first.role:
            option = f"{first.role}_column"
            advice = t"Set {OptionRef(option)} to another column"
            advice += (
                t", or set {OptionRef(option, 'none')}." if first.role not in ID_ROLES else t"."
            )
        elif self.separator:
            advice = (
                t"Set {OptionRef('baskets', True)} if each line is a list of items, or "
                t"{OptionRef('layout', 'adjacency')} if it is a user followed by items. Otherwise "
                t"quote the cells that contain the separator, or set {OptionRef('separator')}."
            )
        else:
            advice = t"Check the format of the file."
        return DataError(
            t"{self.name} {self.row_noun} {first.line}: {first.cause}. {count:,} of "
            t"{row_count:,} rows have such a fault. {advice}",
            source=self.name,
            line=first.line,
            value=first.value,
        )

    def _drop_repeated_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Concatenated files have a header between their rows."""
        first_role = self.request.required_roles[0]
        cells, label = frame[first_role], self.columns[first_role].label
        if label.startswith("column ") or (cells.dtype != pl.String and not label.isdigit()):
            return frame
        if not (cells.cast(pl.String) == label).any():
            return frame
        is_header = pl.all_horizontal(
            pl.col(role).cast(pl.String).eq_missing(column.label)
            for role, column in self.columns.items()
        )
        return frame.filter(~is_header)

    def _find_long_ids(self, frame: pl.DataFrame) -> list[BadRow]:
        bad_rows = []
        for role in (r for r in self.request.required_roles if frame[r].dtype == pl.String):
            is_too_long = frame[role].str.len_bytes() > limits.MAX_ID_BYTES
            if is_too_long.any():
                cause = f"the {role} is longer than the limit of {limits.MAX_ID_BYTES:,} bytes"
                rows = frame.select("line", role).filter(is_too_long).iter_rows()
                bad_rows += [BadRow(line, cause, cell, role) for line, cell in rows]
        return bad_rows

    def _parse_values(self, frame: pl.DataFrame, bad_rows: list[BadRow]) -> pl.DataFrame:
        """Convert `value`, and append its invalid cells to `bad_rows`."""
        cells, decimal = frame["value"], self.decimal
        if self.has_boolean_values and not cells.dtype.is_numeric():
            cells = numbers.replace_booleans(cells)
        if decimal is None and cells.dtype == pl.String:
            decimal = numbers.infer_decimal(cells.drop_nulls().unique(), self.separator)
        values = numbers.parse_numbers(cells, decimal)
        for line, cell in _find_unparsed_cells(frame, cells, values):
            if decimal is None and numbers.is_ambiguous_number(cell):
                raise self._create_ambiguous_value_error(line, cell)
            limit = f" up to {limits.MAX_VALUE:g}" if is_number(cell) else ""
            cause = f"the value {quote_text(cell)} is not a finite number{limit}"
            bad_rows.append(BadRow(line, cause, cell, "value"))
        if self.request.keep_value_text:
            texts = cells.cast(pl.String)
            is_standard = texts.cast(pl.Float32, strict=False).eq_missing(values)
            values = texts.zip_with(is_standard & values.is_not_null(), cast_ids_to_text(values))
        return frame.with_columns(values.alias("value"))

    def _create_ambiguous_value_error(self, line: int, cell: str) -> DataError:
        return DataError(
            t"{self.name} {self.row_noun} {line}: the value {quote_text(cell)} is ambiguous: "
            t'"{cell[-4]}" can be a thousands or a decimal separator. '
            t"Set {OptionRef('decimal', 'point')} or {OptionRef('decimal', 'comma')}.",
            source=self.name,
            line=line,
            value=cell,
        )

    def _parse_times(self, frame: pl.DataFrame, bad_rows: list[BadRow]) -> pl.DataFrame:
        """Convert `time`, and append its invalid cells to `bad_rows`."""
        cells = frame["time"]
        day_first, month_first = timestamps.parse_timestamps(cells, self.numeric_time_format)
        if date_order := self.request.options.date_order:
            day_first = month_first = day_first if date_order == "dmy" else month_first
        parsed = day_first if day_first is month_first else day_first.fill_null(month_first)
        bad_rows += [
            BadRow(line, f"the time {quote_text(cell)} is not a date", cell, "time")
            for line, cell in _find_unparsed_cells(frame, cells, parsed)
        ]
        frame = frame.with_columns(day_first.alias("time"))
        return frame if day_first is month_first else frame.with_columns(time_mdy=month_first)


def _measure_id_lengths(frame: pl.DataFrame) -> dict[str, range]:
    """Return the range of byte lengths in each text column, which rules out most checks quickly."""
    ranges: dict[str, range] = {}
    for column in frame:
        if column.name in _TEXT_ROLES and column.dtype == pl.String:
            lengths = column.str.len_bytes()
            shortest, longest = lengths.min(), lengths.max()
            if isinstance(shortest, int) and isinstance(longest, int):
                ranges[column.name] = range(shortest, longest + 1)
    return ranges


def _explode_items(frame: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Give each item of a list such as `a|b` or `['a', 'b']` a row of its own."""
    item = pl.col("item").cast(pl.String)
    entry = rf"""\s*(?:"[^"]*"|'[^']*'|[^{separator}]+)"""
    frame = frame.with_columns(item.str.replace(r"^[\[{](.*)[\]}]$", "${1}").str.extract_all(entry))
    unquoted = item.str.strip_chars().str.replace(r"""^["'](.*)["']$""", "${1}")
    return frame.explode("item").with_columns(unquoted.replace("", None))


def _parse_positions(frame: pl.DataFrame, bad_rows: list[BadRow]) -> pl.DataFrame:
    """Convert `position`, and append its invalid cells to `bad_rows`."""
    positions = numbers.parse_positions(frame["position"])
    bad_rows += [
        BadRow(line, f"the position {quote_text(cell)} is not a finite number", cell, "position")
        for line, cell in _find_unparsed_cells(frame, frame["position"], positions)
    ]
    return frame.with_columns(positions)


def _find_unparsed_cells(
    frame: pl.DataFrame, cells: pl.Series, parsed: pl.Series
) -> list[tuple[int, str]]:
    """Return the line and text of each cell that is not missing but is null in `parsed`."""
    if parsed.null_count() == cells.null_count():
        return []
    texts = cells.cast(pl.String)
    is_unparsed = parsed.is_null() & texts.is_not_null() & ~texts.is_in(numbers.MISSING_MARKERS)
    return list(zip(frame["line"].filter(is_unparsed), texts.filter(is_unparsed), strict=True))
