"""The interface that hides the differences between SQLite and PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing
from typing import Any, ClassVar, NamedTuple

import polars as pl

from howdah.io.databases.connections import Database, quote_identifier

RESULT_CONSTRAINT = "howdah_result"  # marks a result table, even after a rename or a restore
STAGING_TABLE = "howdah_staging"


class Relation(NamedTuple):
    """A table or a view."""

    schema: str
    name: str
    label: str  # qualified only if the name alone would not find it
    column_types: dict[str, str]  # in lower case, by column name
    is_result: bool
    is_listed: bool = True  # False for a partition, and without the SELECT privilege

    @property
    def sql(self) -> str:
        return quote_identifier(self.schema, self.name)


class SourceColumn(NamedTuple):
    name: str
    position: int
    expression: str  # selects it, in a type that Polars has


class Session(ABC):
    """One connection. A `source` is SQL that may follow FROM: a table, or a query in brackets."""

    format_name: ClassVar[str]
    staging_sql: ClassVar[str]

    def __init__(self, database: Database, connection: Any) -> None:
        self.database, self._connection = database, connection

    def execute(self, sql: str) -> None:
        with closing(self._connection.cursor()) as cursor:
            self._call_driver(cursor, lambda: cursor.execute(sql))

    def fetch_rows(self, sql: str, *parameters: object) -> list[Any]:
        with closing(self._connection.cursor()) as cursor:
            return self._call_driver(cursor, lambda: [*cursor.execute(sql, parameters).fetchall()])

    def _call_driver[T](self, cursor: Any, function: Callable[[], T]) -> T:
        """Call `function`, which may block on the statement of `cursor`."""
        return function()

    @abstractmethod
    def list_relations(self) -> list[Relation]:
        """Return all but the system's tables and views, sorted by label."""

    @abstractmethod
    def prepare_scan(self, relation: Relation) -> str:
        """Return a source that reads `relation` in storage order, whichever columns are read."""

    @abstractmethod
    def describe_columns(self, source: str) -> list[SourceColumn]: ...

    @abstractmethod
    def read_frames(
        self, source: str, columns: Sequence[SourceColumn], limit: int | None = None
    ) -> Generator[pl.DataFrame]:
        """Stream one statement's rows as non-empty frames, whose columns are named by index."""

    @abstractmethod
    def identify_tables(self, source: str) -> set[Hashable]:
        """Return keys of the tables that `source` reads, which are equal across connections."""

    @abstractmethod
    def qualify_new_table(self, name: str) -> tuple[str, str]:
        """Return the schema and the name of a table that does not exist yet."""

    @abstractmethod
    def get_column_type(self, dtype: pl.DataType) -> str:
        """`dtype` is String, Boolean, Int32, Int64, Float32, Float64, or a list of strings."""

    @abstractmethod
    def append_staging_rows(self, frame: pl.DataFrame) -> None: ...

    @abstractmethod
    def begin_write(self) -> None:
        """Begin a transaction, after any other writer of a result has finished its own."""

    @abstractmethod
    def create_index(self, schema: str, table: str, column: str) -> None: ...


def format_select(source: str, columns: Sequence[SourceColumn], limit: int | None) -> str:
    fields = (f'{column.expression} AS "{index}"' for index, column in enumerate(columns))
    return f"SELECT {', '.join(fields)} FROM {source}" + (f" LIMIT {limit}" if limit else "")
