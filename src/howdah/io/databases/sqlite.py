"""SQLite, through the standard library. ADBC's driver fails on a column of mixed types."""

import json
import secrets
import sqlite3
from collections.abc import Generator, Hashable, Sequence
from contextlib import suppress
from operator import itemgetter
from types import NoneType

import polars as pl

from howdah.core.ids import normalize_id
from howdah.io.databases.connections import quote_identifier
from howdah.io.databases.session import (
    RESULT_CONSTRAINT,
    STAGING_TABLE,
    Relation,
    Session,
    SourceColumn,
    format_select,
)

BATCH_ROW_COUNT = 1 << 16
_LIST_RELATIONS = r"""
SELECT name, sql FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name
"""
_DTYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bytes: pl.Binary}


class SqliteSession(Session):
    format_name = "sqlite"
    staging_sql = quote_identifier("temp", STAGING_TABLE)

    def list_relations(self) -> list[Relation]:
        relations = []
        for name, sql in self.fetch_rows(_LIST_RELATIONS):
            columns = []
            with suppress(sqlite3.OperationalError):  # a broken view, or a missing extension
                columns = self.fetch_rows(
                    "SELECT name, lower(type) FROM pragma_table_xinfo(?, 'main')", name
                )
            is_result = f"CONSTRAINT {RESULT_CONSTRAINT} CHECK" in sql
            relations.append(Relation("main", name, name, dict(columns), is_result))
        return relations

    def prepare_scan(self, relation: Relation) -> str:
        return f"{relation.sql} NOT INDEXED"

    def describe_columns(self, source: str) -> list[SourceColumn]:
        description = self._connection.execute(f"SELECT * FROM {source} LIMIT 0").description
        return [
            SourceColumn(name, position, quote_identifier(name))
            for position, (name, *_) in enumerate(description)
        ]

    def read_frames(
        self, source: str, columns: Sequence[SourceColumn], limit: int | None = None
    ) -> Generator[pl.DataFrame]:
        cursor = self._connection.execute(format_select(source, columns, limit))
        try:
            while rows := cursor.fetchmany(BATCH_ROW_COUNT):
                cells = (list(map(itemgetter(index), rows)) for index in range(len(columns)))
                yield pl.DataFrame({str(i): _build_column(c) for i, c in enumerate(cells)})
        finally:
            with suppress(sqlite3.ProgrammingError):  # the connection is closed already
                cursor.close()

    def identify_tables(self, source: str) -> set[Hashable]:
        names: set[str] = set()

        def record_read(action: int, table: str | None, *_: object) -> int:
            if action == sqlite3.SQLITE_READ and table:
                names.add(table.lower())
            return sqlite3.SQLITE_OK

        self._connection.set_authorizer(record_read)
        self.describe_columns(source)
        self._connection.set_authorizer(None)
        assert self.database.path
        status = self.database.path.stat()
        return {(status.st_dev, status.st_ino, name) for name in names}

    def qualify_new_table(self, name: str) -> tuple[str, str]:
        return "main", name

    def get_column_type(self, dtype: pl.DataType) -> str:
        if dtype.is_integer() or dtype == pl.Boolean:
            return "integer"
        return "real" if dtype.is_float() else "text"

    def append_staging_rows(self, frame: pl.DataFrame) -> None:
        rows = zip(*map(_convert_to_values, frame), strict=True)
        placeholders = ", ".join("?" * frame.width)
        self.execute("BEGIN")  # locks only the temporary database
        self._connection.executemany(
            f"INSERT INTO {self.staging_sql} VALUES ({placeholders})", rows
        )
        self.execute("COMMIT")

    def begin_write(self) -> None:
        self.execute("BEGIN IMMEDIATE")

    def create_index(self, schema: str, table: str, column: str) -> None:
        # A renamed table keeps the name of its index.
        index = quote_identifier(schema, f"{table}_{column}_{secrets.token_hex(4)}")
        self.execute(
            f"CREATE INDEX {index} ON {quote_identifier(table)} ({quote_identifier(column)})"
        )


def _build_column(cells: list[object]) -> pl.Series:
    """Each cell has its own type, whatever its column declares. Mixed types become text."""
    types = set(map(type, cells)) - {NoneType}
    if len(types) == 1:
        return pl.Series(cells, dtype=_DTYPES[types.pop()])
    if types == {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False)
        if (numbers.abs() < 2**53).all():
            return numbers
    return pl.Series([c if c is None else normalize_id(c) for c in cells], dtype=pl.String)


def _convert_to_values(column: pl.Series) -> list[object]:
    if column.dtype == pl.Float32:  # 0.1, not 0.10000000149
        column = column.cast(pl.String).cast(pl.Float64)
    values = column.to_list()
    if column.dtype == pl.List:
        return [v if v is None else json.dumps(v, ensure_ascii=False) for v in values]
    return values
