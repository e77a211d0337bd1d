"""PostgreSQL, through ADBC, which streams a binary COPY as Arrow batches."""

from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import polars as pl

from howdah.core.errors import OutputError
from howdah.io.databases.connections import quote_identifier
from howdah.io.databases.session import (
    RESULT_CONSTRAINT,
    STAGING_TABLE,
    Relation,
    Session,
    SourceColumn,
    format_select,
)

BATCH_BYTES = 8 << 20
_MAX_IDENTIFIER_BYTES = 63
_SIGNAL_POLL_SECONDS = 0.1
_RESULT_LOCK_KEY = int.from_bytes(b"howdah")
_LIST_RELATIONS = f"""
SELECT n.nspname::text, c.relname::text,
  CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text
    ELSE n.nspname || '.' || c.relname END,
  a.names, a.types,
  EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = '{RESULT_CONSTRAINT}'),
  NOT c.relispartition AND has_schema_privilege(n.oid, 'USAGE')
    AND has_any_column_privilege(c.oid, 'SELECT')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
  SELECT array_agg(attname::text ORDER BY attnum) AS names,
    array_agg(atttypid::regtype::text ORDER BY attnum) AS types
  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
) a
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
ORDER BY 3
"""
# Planning a statement locks each table that it reads, even through a view. A replica has the
# same OIDs as its primary.
_LIST_LOCKED_TABLES = """
SELECT current_database()::text, c.oid::bigint, c.relname::text
FROM pg_locks JOIN pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid() AND c.relkind IN ('r', 'p')
  AND c.relnamespace <> 'pg_catalog'::regnamespace
"""
_NUMBER_TYPES = ("smallint", "integer", "bigint", "real", "double precision")
_TIME_TYPES = ("date", "timestamp with time zone", "timestamp without time zone")
# The server converts each type that ADBC would return as raw bytes, or that Polars lacks.
_CONVERSIONS = {
    **dict.fromkeys((*_NUMBER_TYPES, "boolean", "text", "character varying", "bytea"), "{0}"),
    **dict.fromkeys((f"{name}[]" for name in _NUMBER_TYPES), "{0}"),
    **dict.fromkeys(_TIME_TYPES, "CASE WHEN isfinite({0}) THEN {0} END"),
    **dict.fromkeys(("json", "jsonb"), "{0} #>> '{{}}'"),  # a JSON string loses its quotes
    **dict.fromkeys(("numeric", "money"), "trim_scale({0}::numeric)::text"),  # ids stay exact
    "numeric[]": "{0}::float8[]",
    "interval": "extract(epoch FROM {0})::float8",
}
_COLUMN_TYPES: dict[object, str] = {
    pl.Boolean: "boolean",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.String: "text",
    pl.List: "text[]",
}


class PostgresSession(Session):
    format_name = "postgresql"
    staging_sql = quote_identifier("pg_temp", STAGING_TABLE)

    def _call_driver[T](self, cursor: Any, function: Callable[[], T]) -> T:
        """Block on another thread, so that a signal can interrupt this one and cancel the call."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(function)
            try:
                # Polars' SIGINT handler restarts a wait that has no timeout.
                while wait([future], _SIGNAL_POLL_SECONDS).not_done:
                    pass
                return future.result()
            finally:
                if not future.done():
                    cursor.adbc_cancel()

    def list_relations(self) -> list[Relation]:
        return [
            Relation(schema, name, label, dict(zip(names or (), types or (), strict=True)), *flags)
            for schema, name, label, names, types, *flags in self.fetch_rows(_LIST_RELATIONS)
        ]

    def prepare_scan(self, relation: Relation) -> str:
        for setting in ("synchronize_seqscans", "enable_indexonlyscan"):
            self.execute(f"SET LOCAL {setting} = off")
        return relation.sql

    def describe_columns(self, source: str) -> list[SourceColumn]:
        """Describe one row of nulls, since the Arrow schema of `source` loses its types."""
        no_rows = f"(SELECT * FROM {source} AS q LIMIT 0)"
        null_row = f"(SELECT s.* FROM (SELECT) d LEFT JOIN {no_rows} s ON true)"
        rows = self.fetch_rows(f"SELECT json_object_keys(to_json(t.*)) FROM {null_row} t")
        aliases = _list_aliases(len(rows))
        # COALESCE turns a domain into its base type.
        fields = ", ".join(f"pg_typeof(COALESCE({alias}, NULL))::text" for alias in aliases)
        if not fields:
            return []
        (types,) = self.fetch_rows(f"SELECT {fields} FROM {null_row} t({', '.join(aliases)})")
        return [
            SourceColumn(name, position, _get_conversion(types[position]).format(aliases[position]))
            for position, (name,) in enumerate(rows)
        ]

    def read_frames(
        self, source: str, columns: Sequence[SourceColumn], limit: int | None = None
    ) -> Generator[pl.DataFrame]:
        aliases = _list_aliases(1 + max(column.position for column in columns))
        source = f"(SELECT * FROM {source} AS q) s({', '.join(aliases)})"
        options = {"adbc.postgresql.batch_size_hint_bytes": BATCH_BYTES}
        with self._connection.cursor(adbc_stmt_kwargs=options) as cursor:
            sql = format_select(source, columns, limit)
            batches = self._call_driver(cursor, lambda: cursor.execute(sql).fetch_record_batch())
            while (batch := self._call_driver(cursor, lambda: next(batches, None))) is not None:
                if len(batch):
                    yield pl.DataFrame(batch)

    def identify_tables(self, source: str) -> set[Hashable]:
        """Call it once in a transaction."""
        self.fetch_rows(f"SELECT 1 FROM {source} AS q LIMIT 0")
        return set(self.fetch_rows(_LIST_LOCKED_TABLES))

    def qualify_new_table(self, name: str) -> tuple[str, str]:
        schema, _, table = name.partition(".") if "." in name else ("", "", name)
        if len(table.encode()) > _MAX_IDENTIFIER_BYTES:  # the server would truncate it
            raise OutputError(
                f'The table name "{table}" is longer than {_MAX_IDENTIFIER_BYTES} bytes.',
                source=self.database.name,
            )
        return schema or self.fetch_rows("SELECT current_schema()::text")[0][0] or "public", table

    def get_column_type(self, dtype: pl.DataType) -> str:
        return _COLUMN_TYPES[dtype.base_type()]

    def append_staging_rows(self, frame: pl.DataFrame) -> None:
        with self._connection.cursor() as cursor:
            cursor.adbc_ingest(STAGING_TABLE, frame.to_arrow(), mode="append", temporary=True)

    def begin_write(self) -> None:
        # At this level, DELETE sees the rows of the writer that held the lock before.
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.fetch_rows(f"SELECT 1 FROM pg_advisory_xact_lock({_RESULT_LOCK_KEY})")

    def create_index(self, schema: str, table: str, column: str) -> None:
        self.execute(
            f"CREATE INDEX ON {quote_identifier(schema, table)} ({quote_identifier(column)})"
        )


def _list_aliases(count: int) -> list[str]:
    """The columns of a query may have equal names."""
    return [f"howdah_{index}" for index in range(count)]


def _get_conversion(type_name: str) -> str:
    return _CONVERSIONS.get(type_name, "{0}::text[]" if type_name.endswith("[]") else "{0}::text")
