"""The log reader, which streams batches of valid rows from any source."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

import polars as pl

from howdah.core.errors import DataError, EmptyError, UsageError
from howdah.core.messages import Message, OptionRef, format_count
from howdah.core.options import ReadOptions
from howdah.core.parallel import map_ordered
from howdah.core.progress import logger
from howdah.io.archives import TableKind
from howdah.io.formats.reshaped import reshape_table
from howdah.io.inference.sample import TableSample
from howdah.io.inference.schema import (
    LogSchema,
    Role,
    check_compatible,
    infer_part_schema,
    infer_schema,
)
from howdah.io.sources import SourceFile, find_data_files, format_source_name, get_source_paths
from howdah.io.table_opener import TableOpener, open_tables
from howdah.io.tables import BatchTask, FormatDescription, Table
from howdah.io.validation import BatchValidator, ReadRequest
from howdah.io.validation import ReadStatistics as ReadStatistics

type _Work = tuple[Table, BatchValidator, BatchTask]

_CELL_OVERHEAD_BYTES = 3  # a separator and two quotes
_COMPARED_TABLE_COUNT = 3
_LAYOUT_PHRASES = {
    "baskets": " as one basket on each line",
    "adjacency": " as a user and items on each line",
    "matrix": " as a matrix",
    "sections": " as sections",
}


class LogReader:
    """Reads `required_roles`, and those of `optional_roles` that the log has.

    With `keep_value_text`, `value` is the input's text wherever that is a standard number.
    """

    def __init__(
        self,
        source: object,
        options: ReadOptions,
        required_roles: Collection[Role] = ("user", "item"),
        optional_roles: Collection[Role] = (),
        *,
        keep_value_text: bool = False,
    ) -> None:
        self.name, self.source, self.options = format_source_name(source), source, options
        self.request = ReadRequest(
            options, tuple(required_roles), tuple(optional_roles), keep_value_text
        )
        self.statistics = ReadStatistics()
        self._table_kind: TableKind = "tags" if "tag" in required_roles else "log"
        self._unread_tables: Generator[Table] | None = None
        if (options.table or options.query) and not self._has_database:
            option = OptionRef("table" if options.table else "query")
            raise UsageError(t"{option} needs a database, but {self.name} is not one.")

    @property
    def _has_database(self) -> bool:
        return any(file.database for file in self.files)

    @cached_property
    def schema(self) -> LogSchema:
        """The schema of the first table that has rows. It includes roles that are not read.

        The source stays open for `map_batches`, so standard input is read only once.
        """
        sample = self._reference_sample
        try:
            schema = infer_schema(sample, self.options, self.request.required_roles)
        except DataError:  # the first file of a directory may be a catalog
            for table in islice(self._unread_tables or (), _COMPARED_TABLE_COUNT):
                check_compatible(sample, table.sample)
            raise
        if (label := schema.possible_rating) and "value" in self.request.optional_roles:
            option = OptionRef("value_column", label)
            logger.info(Message(t"{label} is not read. If it holds ratings, set {option}."))
        return schema

    @property
    def labels(self) -> dict[Role, str]:
        """The column label of each role that is read."""
        columns = self.request.select_columns(self.schema)
        return {role: column.label for role, column in columns.items()}

    @cached_property
    def files(self) -> list[SourceFile]:
        """The files of the source; none for an in-memory table."""
        return find_data_files(get_source_paths(self.source) or [])

    def create_opener(self) -> TableOpener:
        return TableOpener(self.options, self._table_kind, len(self.files) > 1)

    def set_reference_sample(self, sample: TableSample | None) -> None:
        """Infer `schema` from a sample that another process read. None means an empty source."""
        if sample is None:
            raise self._create_empty_error()
        self._reference_sample = sample

    def describe_format(self) -> FormatDescription:
        """Return the format and dialect. A text encoding is final only after `map_batches`."""
        return self._reference_table.describe_format()

    def map_batches[T](self, function: Callable[[pl.DataFrame], T]) -> Iterator[T]:
        """Yield `function(frame)`, computed on worker threads, for each batch in the log's order.

        BatchValidator describes the columns of `frame`. Each batch is added to `statistics`.
        """

        def run_task(work: _Work) -> tuple[list[T], ReadStatistics]:
            table, validator, task = work
            try:
                frame, statistics = validator.validate_batch(task())
            except DataError as error:
                raise table.locate_error(error) from error.__cause__
            return [function(frame)] if frame.height else [], statistics

        with closing(self._create_tasks()) as tasks:
            for results, statistics in map_ordered(run_task, tasks, extra_thread=True):
                self.statistics.merge(statistics)
                yield from results
        self.check_not_empty()

    def estimate_row_count(self) -> int:
        """Return a low estimate from the file sizes, or 0 unless the log is delimited text."""
        sample = self._reference_sample
        if not (sample.separator and sample.rows):
            return 0
        sample_bytes = sum(len(cell) + _CELL_OVERHEAD_BYTES for row in sample.rows for cell in row)
        return int(sum(file.size for file in self.files) / (sample_bytes / len(sample.rows)))

    def check_not_empty(self) -> None:
        """Raise EmptyError unless `statistics` has a valid row."""
        if not self.statistics.row_count:
            skipped = self.statistics.format_skipped_suffix()
            problem = f"has no usable row{skipped}" if skipped else "has a header but no rows"
            raise EmptyError(f"{self.name} {problem}.", source=self.name)

    def format_summary(self, *totals: str, without: Collection[str] = ()) -> str:
        """Return one line with the column of each role not in `without`, and the counts."""
        roles = (f"{role} = {label}" for role, label in self.labels.items() if role not in without)
        counts = ", ".join((format_count(self.statistics.row_count, "row"), *totals))
        skipped = self.statistics.format_skipped_suffix()
        layout = "" if self.options.baskets else _LAYOUT_PHRASES.get(self.schema.sample.layout, "")
        name = self.schema.sample.name if len(self.files) == 1 and self._has_database else self.name
        return f"Read {name}{layout} ({', '.join(roles)}): {counts}{skipped}."

    @cached_property
    def _first_table(self) -> Table:
        tables = self._open_tables()
        table = next(tables, None)
        if table is None:
            raise self._create_empty_error()
        self._unread_tables = tables
        return table

    @cached_property
    def _reference_table(self) -> Table:
        table = self._first_table
        if table.has_rows or not all(file.is_reopenable for file in self.files):
            return table
        reference = self.create_opener().find_reference_table(self.files)
        return reshape_table(reference, self.options, len(self.files) > 1) if reference else table

    @cached_property
    def _reference_sample(self) -> TableSample:
        return self._reference_table.sample

    def _open_tables(self) -> Generator[Table]:
        row_sample = None  # the last sample that needed no reshaping
        tables = open_tables(self.source, self.options, self._table_kind, join_files=True)
        with closing(tables):
            for table in tables:
                if table.sample is row_sample:
                    yield table
                    continue
                reshaped = reshape_table(table, self.options, len(self.files) > 1)
                row_sample = table.sample if reshaped is table else None
                yield reshaped

    def _create_empty_error(self) -> EmptyError:
        return EmptyError(f"{self.name} is empty.", source=self.name)

    def _create_tasks(self) -> Generator[_Work]:
        reference, previous_sample = self.schema, None
        opened_tables = [self._first_table]
        tables, self._unread_tables = self._unread_tables, None
        if tables is None:  # an earlier pass consumed the first table
            opened_tables, tables = [], self._open_tables()
        with closing(tables):
            for table in chain(opened_tables, tables):
                if table.sample is not previous_sample:
                    previous_sample = table.sample
                    schema = infer_part_schema(
                        table.sample, self.options, self.request.required_roles, reference
                    )
                    reference = reference if reference.sample.rows else schema
                    validator = self.request.create_validator(table, schema)
                validator = replace(validator, name=table.name)
                tasks = table.create_tasks(validator.selection)
                yield from ((table, validator, task) for task in tasks)
