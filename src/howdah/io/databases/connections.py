"""Database URLs and connections. Passwords are redacted from every name and message."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote
lazy import sqlite3

lazy import adbc_driver_postgresql.dbapi as postgres_driver

from howdah.core.errors import DataError, HowdahError, UsageError, create_missing_extra_error

SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
TIMEOUT_SECONDS = 30  # for a PostgreSQL connection, and for a SQLite lock
# JDBC's prefix and SQLAlchemy's driver name are ignored.
_SCHEME = re.compile(r"(?:jdbc:)?(sqlite|postgres(?:ql)?)(?:\+\w+)?:(?=/)", re.IGNORECASE)
_POSTGRES_URL = re.compile(
    r"//(?:[^:@/?]*(?::(?P<password>[^@/?]*))?@)?"
    r"(?P<location>(?:(?:\[[^\]@/?]*\]|[^:@/?,]*)(?::\d*)?,?)*+(?:/[^@?]*)?)(?:\?[^@]*)?"
)
_PROGRESS_INSTRUCTION_COUNT = 1_000_000
_DRIVER_PACKAGES = ("sqlite3", "adbc_driver_manager", "pyarrow")


@dataclass(frozen=True)
class Database:
    """The address of a SQLite file or a PostgreSQL database. It is picklable."""

    name: str  # for messages
    path: Path | None = None  # absolute; None for PostgreSQL
    url: str = field(default="", repr=False)  # libpq's; empty for SQLite
    table: str | None = None  # the URL's `table` parameter
    passwords: tuple[str, ...] = field(default=(), repr=False)

    @contextmanager
    def connect(
        self, *, read_only: bool, error_type: type[HowdahError] = DataError
    ) -> Iterator[Any]:
        """Yield a DB-API connection. Driver errors in the block become `error_type`.

        A writable connection is in autocommit mode. Closing it rolls back an open transaction.
        """
        with self.translate_errors(error_type), closing(self._open(read_only)) as connection:
            if read_only and not self.path:
                with connection.cursor() as cursor:
                    cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield connection

    def _open(self, read_only: bool) -> Any:
        if self.path:
            uri = f"{self.path.as_uri()}?mode={'ro' if read_only else 'rwc'}"
            connection = sqlite3.connect(
                uri, uri=True, timeout=TIMEOUT_SECONDS, autocommit=True, check_same_thread=False
            )
            # Signal handlers run only in Python code. An exception there aborts the statement.
            connection.set_progress_handler(lambda: 0, _PROGRESS_INSTRUCTION_COUNT)
            return connection
        try:
            return postgres_driver.connect(self.url, autocommit=True)
        except ImportError as error:
            raise create_missing_extra_error(self.name, "postgres") from error

    @contextmanager
    def translate_errors(self, error_type: type[HowdahError] = DataError) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_driver_error = type(error).__module__.partition(".")[0] in _DRIVER_PACKAGES
            if not (is_driver_error or (isinstance(error, OSError) and "[libpq]" in str(error))):
                raise
            if getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT":
                raise KeyboardInterrupt from None
            cause = self.redact_passwords(str(error)).strip().partition("\n")[0]
            cause = re.sub(r"^.*?(?:ERROR: |Failed to connect:) |\.? SQLSTATE: \w+$", "", cause)
            system = "SQLite" if self.path else "PostgreSQL"
            message = f"{self.name}: {system} error: {cause.rstrip('.')}."
            raise error_type(message, source=self.name) from None

    def redact_passwords(self, message: str) -> str:
        if self.passwords and re.search(r"\bURI\b|percent-encoded", message):
            message = re.sub('(?s)".*', "***", message)  # libpq quotes any part of a malformed URL
        for password in filter(None, (*self.passwords, os.environ.get("PGPASSWORD"))):
            message = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", message)
        return message


def is_database_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def redact_database_url(url: str) -> str:
    """Remove the userinfo and the parameters or, from a malformed URL, all but the scheme."""
    try:
        return parse_database_url(url).name
    except UsageError as error:
        return str(error.source)


def parse_database_url(url: str) -> Database:
    """As in SQLAlchemy, `sqlite:///a.db` is a relative path and `sqlite:////a.db` is absolute."""
    scheme = _SCHEME.match(url)
    assert scheme
    address, _, query = url[scheme.end() :].partition("?")
    parameters = [parameter.partition("=") for parameter in query.split("&") if parameter]
    values = {key: value for key, _, value in parameters}
    table = unquote(values.get("table", "")) or None
    if scheme[1].lower() == "sqlite":
        if not re.match("///.", address) or values.keys() - {"table"}:
            raise UsageError(
                "A SQLite URL is sqlite:///relative.db or sqlite:////absolute.db, and its only "
                "parameter is table.",
                source="sqlite://…",
            )
        path = Path(unquote(address[3:])).expanduser().absolute()
        return Database(f"sqlite:{address}", path, table=table)
    # libpq would take a part of such a password for the host, look it up, and quote it.
    if not (match := _POSTGRES_URL.fullmatch(url, scheme.end())):
        raise UsageError(
            "A PostgreSQL URL is postgresql://user@host:port/database. In a user name, password "
            "or parameter, write @ as %40, / as %2F and ? as %3F, or set PGPASSWORD.",
            source="postgresql://…",
        )
    secrets = [match["password"], *(value for key, _, value in parameters if "password" in key)]
    passwords = tuple(text for secret in secrets if secret for text in (secret, unquote(secret)))
    settings = ["client_encoding=UTF8", "fallback_application_name=howdah"]
    settings += [f"connect_timeout={TIMEOUT_SECONDS}"] * ("PGCONNECT_TIMEOUT" not in os.environ)
    settings += ("".join(parameter) for parameter in parameters if parameter[0] != "table")
    libpq_url = f"postgresql:{address}?{'&'.join(settings)}"
    return Database(f"postgresql://{match['location']}", None, libpq_url, table, passwords)


def find_database(text: str) -> Database | None:
    """Return the database that `text` names, by a URL or as the path of an existing SQLite file."""
    if is_database_url(text):
        return parse_database_url(text)
    path = Path(text).expanduser()
    return Database(str(path), path.absolute()) if _is_sqlite_file(path) else None


def _is_sqlite_file(path: Path) -> bool:
    if not (path.is_file() and path.stat().st_size and os.access(path, os.R_OK)):
        return False
    if path.suffix.lower() not in SQLITE_SUFFIXES:
        with path.open("rb") as stream:
            return stream.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
    # Closing a descriptor would release the POSIX locks of this process's other connections.
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return True


def quote_identifier(*names: str) -> str:
    """Quote each of `names`, and join them with dots."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)
