"""Writing a result to a database table, through a temporary table and one final transaction."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import polars as pl

from howdah.core.errors import DataError, OutputError
from howdah.core.ids import cast_ids_to_text
from howdah.core.interrupts import raise_if_interrupted, record_interrupts
from howdah.core.messages import MessageText, OptionRef, quote_text
from howdah.core.options import ReadOptions
from howdah.io.archives import TableKind
from howdah.io.databases.connections import Database, quote_identifier
from howdah.io.databases.selection import (
    find_relations,
    format_table_name,
    identify_input_tables,
    open_session,
)
from howdah.io.databases.session import RESULT_CONSTRAINT, Relation, Session
from howdah.io.formats.encoders import ID_COLUMNS
from howdah.io.sinks.frame_sinks import Frames, PartitionWriter

_TYPES_WITHOUT_ASSIGNMENT_CAST = ("uuid", "numeric")  # their ids are read as text
_INTEGER_TYPES = ("smallint", "integer", "bigint", "int")


class DatabaseInput(NamedTuple):
    database: Database
    options: ReadOptions
    kind: TableKind


class DatabaseSink:
    """Replaces a table's rows, not the table, so its indexes, grants and views survive.

    The constructor validates the output, so that a job that could not write fails before it starts.
    With `is_private`, a new SQLite file is readable only by its owner.
    """

    is_partitioned = False

    def __init__(
        self,
        database: Database,
        table: str,
        *,
        overwrite: bool = False,
        inputs: Iterable[DatabaseInput] = (),
        is_private: bool = False,
    ) -> None:
        self.name = format_table_name(database, table)
        self._database, self._table, self._overwrite = database, table, overwrite
        self._file_mode = 0o600 if is_private else 0o666
        self._schema = pl.Schema()
        with self._open_session() as session:
            session.begin_write()
            if relation := self._find_replaceable_table(session):
                session.execute(f"DELETE FROM {relation.sql} WHERE 1 = 0")
            else:
                self._create_table(session, pl.Schema({"item": pl.String}))
            session.execute("ROLLBACK")
        if relation:
            self._check_not_input(relation, inputs)

    @contextmanager
    def begin(self) -> Iterator[PartitionWriter]:
        with record_interrupts(), self._open_session() as session:
            yield lambda _, frames: self._stage_rows(session, frames)
            session.begin_write()
            self._replace_rows(session)
            raise_if_interrupted()
            session.execute("COMMIT")

    @contextmanager
    def _open_session(self) -> Iterator[Session]:
        """A SQLite file that this creates is deleted again unless the block commits to it."""
        path = self._database.path
        new_path = path if path and not path.exists() else None
        if new_path:
            try:
                new_path.parent.mkdir(parents=True, exist_ok=True)
                new_path.touch(self._file_mode)
            except OSError as error:
                raise self._create_error(f"cannot be written: {error.strerror}.") from error
        try:
            with open_session(self._database, read_only=False, error_type=OutputError) as session:
                yield session
        finally:
            with suppress(OSError):
                if new_path and not new_path.stat().st_size:
                    new_path.unlink()

    def _find_replaceable_table(self, session: Session) -> Relation | None:
        matches = find_relations(session.list_relations(), self._table)
        if not matches:
            return None
        if len(matches) > 1 or not matches[0].is_result:
            raise self._create_error(
                t"exists and is not a result of Howdah, so it is never replaced. Set "
                t"{OptionRef('output_table')} to another name, or drop it yourself."
            )
        if not self._overwrite:
            raise self._create_error(
                t"exists already. Set {OptionRef('overwrite', True)} to replace its rows."
            )
        return matches[0]

    def _check_not_input(self, relation: Relation, inputs: Iterable[DatabaseInput]) -> None:
        with open_session(self._database, error_type=OutputError) as session:
            output_keys = session.identify_tables(relation.sql)
        for database_input in inputs:
            with suppress(DataError):  # the reader reports an input that cannot be read
                if output_keys & identify_input_tables(*database_input):
                    raise self._create_error("is an input. Choose another output.")

    def _stage_rows(self, session: Session, frames: Frames) -> int:
        row_count = 0
        for frame in frames:
            assert isinstance(frame, pl.DataFrame)
            frame = pl.DataFrame([_convert_column(column) for column in frame])
            if not self._schema:
                self._schema = frame.schema
                columns = _format_columns(session, self._schema)
                session.execute(f"CREATE TEMPORARY TABLE {session.staging_sql} ({columns})")
            if frame.height:
                session.append_staging_rows(frame)
            row_count += frame.height
        return row_count

    def _replace_rows(self, session: Session) -> None:
        names = fields = list(map(quote_identifier, self._schema))
        if relation := self._find_replaceable_table(session):
            target = relation.sql
            fields = [self._format_field(relation, name) for name in self._schema]
            session.execute(f"DELETE FROM {target}")  # TRUNCATE would block readers
        else:
            schema, table = self._create_table(session, self._schema)
            target = quote_identifier(schema, table)
        session.execute(
            f"INSERT INTO {target} ({', '.join(names)}) "
            f"SELECT {', '.join(fields)} FROM {session.staging_sql}"
        )
        if not relation:
            session.create_index(schema, table, self._schema.names()[0])

    def _create_table(self, session: Session, columns: pl.Schema) -> tuple[str, str]:
        schema, table = session.qualify_new_table(self._table)
        session.execute(
            f"CREATE TABLE {quote_identifier(schema, table)} ({_format_columns(session, columns)}, "
            f"CONSTRAINT {RESULT_CONSTRAINT} CHECK (1 = 1))"
        )
        return schema, table

    def _format_field(self, relation: Relation, name: str) -> str:
        """Return the expression that fills the column `name` of an existing table."""
        column_type, remedy = relation.column_types.get(name), "Alter the table, or drop it."
        if column_type is None:
            raise self._create_error(
                f"has no column {quote_text(name)}, which this result has. {remedy}"
            )
        if self._schema[name] == pl.String and column_type in _INTEGER_TYPES:  # 007 is not 7
            raise self._create_error(
                f"has the type {column_type} in column {quote_text(name)}, but this result has "
                f"text there. {remedy}"
            )
        needs_cast = column_type in _TYPES_WITHOUT_ASSIGNMENT_CAST and not self._database.path
        return quote_identifier(name) + (f"::{column_type}" if needs_cast else "")

    def _create_error(self, problem: MessageText) -> OutputError:
        return OutputError(t"{self.name} {problem}", source=self.name)


def _format_columns(session: Session, schema: pl.Schema) -> str:
    return ", ".join(
        f"{quote_identifier(name)} {session.get_column_type(dtype)}"
        for name, dtype in schema.items()
    )


def _convert_column(column: pl.Series) -> pl.Series:
    """Return `column` in a type that both databases have. An id too wide for bigint is text."""
    dtype = column.dtype
    if dtype in (pl.String, pl.Boolean, pl.Int32, pl.Int64, pl.Float32, pl.Float64):
        return column
    if dtype == pl.List:
        return column.cast(pl.List(pl.String))
    is_wide_id = column.name in ID_COLUMNS and dtype in (pl.UInt64, pl.Int128, pl.UInt128)
    if dtype.is_integer() and not is_wide_id:
        return column.cast(pl.Int64)
    return cast_ids_to_text(column).alias(column.name)
