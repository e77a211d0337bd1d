"""A table made of several files, or with columns from the names of Hive partition directories."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from howdah.core.errors import DataError
from howdah.core.options import ReadOptions
from howdah.io.inference.column_names import normalize_name, rank_name
from howdah.io.inference.layouts import detect_matrix_layout
from howdah.io.inference.sample import TableSample
from howdah.io.listing import Partitions
from howdah.io.tables import Batch, BatchTask, ColumnSelection, FormatDescription, Table

_ROLES = ("user", "item", "value", "event", "tag")


class Segment(NamedTuple):
    """The rows that one file contributes."""

    name: str
    partitions: Partitions  # every segment of a table has the same names
    first_line: int = 1  # in the combined table
    line_offset: int = 0  # the line in the combined table, minus the line in the file


class CombinedTable(Table):
    def __init__(self, table: Table, segments: Sequence[Segment], options: ReadOptions) -> None:
        self.name, self.row_noun = table.name, table.row_noun
        self._table, self._segments = table, segments
        self._first_lines = [segment.first_line for segment in segments]
        names = _select_partition_names(table.sample, segments[0].partitions, options)
        self._values = [[dict(segment.partitions)[name] for segment in segments] for name in names]
        self.sample = self._extend_sample(table.sample, names) if names else table.sample

    @property
    def has_rows(self) -> bool:
        return self._table.has_rows

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        column_count = self._table.sample.column_count
        stored = {name: index for name, index in selection.items() if index < column_count}
        if len(stored) == len(selection):
            return self._table.create_tasks(selection)
        tasks = self._table.create_tasks(stored or {"first": 0})
        return (partial(self._add_partition_columns, task, selection) for task in tasks)

    def describe_format(self) -> FormatDescription:
        return self._table.describe_format()

    def locate_error(self, error: DataError) -> DataError:
        if error.line is None:
            return error
        segment = self._segments[self._find_segment_index(error.line)]
        line = error.line - segment.line_offset
        old_location = f"{self.name} {self.row_noun} {error.line}"
        location = f"{segment.name} {self.row_noun} {line}"
        parts = error.message.parts
        texts = list(takewhile(lambda part: isinstance(part, str), parts))
        start = "".join(map(str, texts)).replace(old_location, location, 1)
        remainder = (t"{part}" for part in parts[len(texts) :])
        return type(error)(start, *remainder, source=segment.name, line=line, value=error.value)

    def _find_segment_index(self, line: int) -> int:
        return max(0, bisect_right(self._first_lines, line) - 1)

    def _extend_sample(self, sample: TableSample, names: list[str]) -> TableSample:
        """The lines of the sampled rows are estimated, since a sample omits blank lines."""
        rows = []
        for line, row in enumerate(sample.rows, self._first_lines[0]):
            index = self._find_segment_index(line)
            rows.append([*row, *(values[index] or "" for values in self._values)])
        header = [*(column.name for column in sample.columns), *names]
        return replace(sample, header=header, rows=rows, column_count=len(header))

    def _add_partition_columns(self, task: BatchTask, selection: ColumnSelection) -> Batch:
        batch, column_count = task(), self._table.sample.column_count
        lines = batch.frame["line"].cast(pl.Int64)
        indices = pl.Series(self._first_lines[1:], dtype=pl.Int64).search_sorted(lines, "right")
        frame = batch.frame.with_columns(
            pl.Series(name, self._values[index - column_count], pl.String).gather(indices)
            for name, index in selection.items()
            if index >= column_count
        )
        return batch._replace(frame=frame.select(*selection, "line"))


def _select_partition_names(
    sample: TableSample, partitions: Partitions, options: ReadOptions
) -> list[str]:
    """A stored column takes precedence over a partition of the same name.

    A partition's name would end the inference by position in a table without a header, and would
    be one more item in a matrix. Those get only the partitions that have a role other than time.
    """
    stored_names = set(map(normalize_name, sample.header or ()))
    names = [name for name, _ in partitions if normalize_name(name) not in stored_names]
    if not names or (sample.header and not detect_matrix_layout(sample, options)):
        return names
    references = (getattr(options, f"{role}_column") for role in (*_ROLES, "time"))
    referenced = {normalize_name(str(reference)) for reference in references if reference}
    return [
        name
        for name in names
        if normalize_name(name) in referenced
        or any(rank_name(role, name) is not None for role in _ROLES)
    ]
