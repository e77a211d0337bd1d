"""Opening a session, and selecting the table or query to read."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from howdah.core.errors import DataError, HowdahError
from howdah.core.messages import OptionRef, format_names, quote_text
from howdah.core.options import ReadOptions
from howdah.io.archives import TableKind, has_usual_name
from howdah.io.databases.connections import Database
from howdah.io.databases.session import Relation, Session
from howdah.io.inference.column_names import NamedRole, rank_name
lazy from howdah.io.databases.postgres import PostgresSession
lazy from howdah.io.databases.sqlite import SqliteSession

_MAX_LISTED_TABLES = 40
_OPTION_NAMES = {"log": "table", "tags": "table", "catalog": "catalog_table"}


class SelectedRows(NamedTuple):
    name: str  # for messages
    source: str  # SQL that may follow FROM
    table: str | None = None  # None for a query


@contextmanager
def open_session(
    database: Database, *, read_only: bool = True, error_type: type[HowdahError] = DataError
) -> Iterator[Session]:
    with database.connect(read_only=read_only, error_type=error_type) as connection:
        yield (SqliteSession if database.path else PostgresSession)(database, connection)


def select_rows(session: Session, options: ReadOptions, kind: TableKind) -> SelectedRows:
    """Select by `options`, or else by the URL's `table` parameter, or else the one likely table."""
    database = session.database
    if options.query:
        query = options.query.rstrip("; \t\r\n")
        return SelectedRows(f"{database.name} query", f"(\n{query}\n)")  # it may end in a comment
    relations, name = session.list_relations(), options.table or database.table
    listed = [relation for relation in relations if relation.is_listed]
    matches = find_relations(relations, name) if name else _find_likely_relations(listed, kind)
    if len(matches) != 1:
        raise _create_selection_error(database, listed, matches, name, kind)
    (relation,) = matches
    source = session.prepare_scan(relation)
    if relation.is_result and "rank" in relation.column_types:  # replacing its rows reorders them
        source = f'(SELECT * FROM {source} ORDER BY 1, "rank")'
    return SelectedRows(format_table_name(database, relation.label), source, relation.label)


def identify_input_tables(
    database: Database, options: ReadOptions, kind: TableKind
) -> set[Hashable]:
    with open_session(database) as session:
        return session.identify_tables(select_rows(session, options, kind).source)


def format_table_name(database: Database, table: str) -> str:
    return f"{database.name} table {quote_text(table)}"


def find_relations(relations: Sequence[Relation], name: str) -> list[Relation]:
    """Match `name` or `schema.name` exactly or, failing that, in any letter case."""
    for normalize in (str, str.lower):
        for labels in ([r.label for r in relations], [f"{r.schema}.{r.name}" for r in relations]):
            pairs = zip(relations, labels, strict=True)
            if matches := [r for r, label in pairs if normalize(label) == normalize(name)]:
                return matches
    return []


def _find_likely_relations(relations: list[Relation], kind: TableKind) -> list[Relation]:
    """A result, or a view of one, has the columns of a log, but is read only if it is alone."""
    others = [
        r for r in relations if not (r.is_result or {"score", "rank"} <= r.column_types.keys())
    ]
    if len(relations := others or relations) == 1:
        return relations
    logs = [relation for relation in relations if _is_log(relation)]
    named = [relation for relation in relations if has_usual_name(relation.name, kind)]
    if kind == "log":
        return logs or named
    if kind == "tags":
        return [relation for relation in relations if _has_columns(relation, "item", "tag")]
    if kind == "catalog":
        titled = [r for r in relations if _has_columns(r, "item", "title")]
        return [r for r in named if r not in logs] or [r for r in titled if r not in logs]
    return []  # a table of all users is not the list that was meant


def _is_log(relation: Relation) -> bool:
    return _has_columns(relation, "user", "item") or _has_columns(relation, "basket", "item")


def _has_columns(relation: Relation, *roles: NamedRole) -> bool:
    """Return whether each role is in the name of a column of its own."""
    matches = [
        {name for name in relation.column_types if rank_name(role, name) is not None}
        for role in roles
    ]
    return all(matches) and len(set().union(*matches)) >= len(roles)


def _create_selection_error(
    database: Database,
    relations: list[Relation],
    matches: list[Relation],
    name: str | None,
    kind: TableKind,
) -> DataError:
    if not relations:
        return DataError(f"{database.name} has no readable tables.", source=database.name)
    labels = list(dict.fromkeys(relation.label for relation in (*matches, *relations)))
    problem = "has several tables, and the one to read is ambiguous"
    if name and not matches:
        problem = f"has no table {quote_text(name)}"
    remedy = t"Add ?table=NAME to its URL."
    if option_name := _OPTION_NAMES.get(kind):
        remedy = t"Set {OptionRef(option_name)}, or add ?table=NAME to its URL."
    return DataError(
        t"{database.name} {problem}. {remedy} It has: {format_names(labels, _MAX_LISTED_TABLES)}.",
        source=database.name,
        value=name,
    )
