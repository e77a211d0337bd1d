"""The rows of a database table or query, streamed from one statement."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import polars as pl

from howdah.core.errors import DataError
from howdah.core.ids import cast_ids_to_text
from howdah.core.options import ReadOptions
from howdah.io.archives import TableKind
from howdah.io.databases.connections import Database
from howdah.io.databases.selection import SelectedRows, open_session, select_rows
from howdah.io.databases.session import Session
from howdah.io.formats.frames import FrameTable, convert_batch, format_sample_rows
from howdah.io.inference.sample import SAMPLE_ROW_COUNT, TableSample
from howdah.io.tables import BatchTask, ColumnSelection, FormatDescription, Table


@contextmanager
def open_database_table(
    database: Database, options: ReadOptions, kind: TableKind
) -> Iterator[Table]:
    """A catalog is read whole, since its columns keep their types."""
    with open_session(database) as session, ExitStack() as streams:
        table = DatabaseTable(session, select_rows(session, options, kind), streams)
        yield table.read_whole_table() if kind == "catalog" else table


class DatabaseTable(Table):
    """Only the selected columns leave the database. `streams` must close before `session`."""

    row_noun = "row"

    def __init__(self, session: Session, rows: SelectedRows, streams: ExitStack) -> None:
        self.name, self._session, self._rows, self._streams = rows.name, session, rows, streams
        self._columns = session.describe_columns(rows.source)
        if not self._columns:
            raise DataError(f"{self.name} has no columns.", source=self.name)
        heads = session.read_frames(rows.source, self._columns, SAMPLE_ROW_COUNT)
        cells = [row for frame in heads for row in format_sample_rows(frame)]
        header = [column.name for column in self._columns]
        self.sample = TableSample(self.name, header, cells, len(header))

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        return self._streams.enter_context(closing(self._stream_tasks(selection)))

    def _stream_tasks(self, selection: ColumnSelection) -> Generator[BatchTask]:
        columns, first_row = [self._columns[index] for index in selection.values()], 1
        frames = self._session.read_frames(self._rows.source, columns)
        with self._session.database.translate_errors(), closing(frames):
            for frame in frames:
                frame.columns = list(selection)
                yield partial(convert_batch, frame, self.sample, selection, first_row)
                first_row += frame.height

    def describe_format(self) -> FormatDescription:
        description: FormatDescription = {"format": self._session.format_name}
        return description | ({"table": self._rows.table} if self._rows.table else {})

    def read_whole_table(self) -> Table:
        frames = list(self._session.read_frames(self._rows.source, self._columns))
        if not frames:
            return self
        columns = (_concatenate([frame[name] for frame in frames]) for name in frames[0].columns)
        table = FrameTable(self.name, pl.DataFrame(columns).lazy(), self._session.format_name)
        table.sample = self.sample  # its names need not be unique
        return table


def _concatenate(parts: list[pl.Series]) -> pl.Series:
    """The type of a SQLite column may differ between batches."""
    if len({part.dtype for part in parts}) > 1:
        parts = [cast_ids_to_text(part).alias(part.name) for part in parts]
    return pl.concat(parts)
