"""Where a command's table goes: a file, a directory, a database, a pipe or a terminal."""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from howdah.cli.command import Invocation
from howdah.cli.parameters import Option, create_option
from howdah.core.errors import OutputError, UsageError
from howdah.core.messages import format_count
from howdah.core.option_schema import get_option_fields
from howdah.core.options import CatalogOptions, OverwriteOptions, ReadOptions, RecommendOptions
from howdah.core.options.reading import check_sql_text
from howdah.core.progress import logger
lazy from howdah.data.results import ResultTable
lazy from howdah.io.databases import connections
lazy from howdah.io.formats.encoders import infer_output_format
lazy from howdah.io.sinks import DirectorySink, FileSink, StreamSink, open_destination
lazy from howdah.io.sinks.database import DatabaseInput, DatabaseSink
lazy from howdah.io.sources import find_source_database
lazy from howdah.io.urls import is_url, strip_file_scheme

if TYPE_CHECKING:  # `dataclass` evaluates annotations, which would trigger a lazy import
    from howdah.io.sinks import Sink

HEADING = OverwriteOptions.heading
OVERWRITE_OPTION = create_option(get_option_fields(OverwriteOptions)["overwrite"])
_DEFAULT_TABLES = {
    "recommend": "recommendations",
    "similar": "similar_items",
    "together": "bought_together",
    "trending": "trending_items",
    "rank": "rankings",
    "audience": "audiences",
    "count": "counts",
    "tags": "item_tags",
}


def create_output_options(*extra_formats: str) -> list[click.Parameter]:
    formats = click.Choice(["tsv", "csv", "parquet", "jsonl", *extra_formats], case_sensitive=False)
    return [
        Option(
            "-o --output",
            "Write to this file or database instead of stdout.",
            HEADING,
            type=click.Path(readable=False),
        ),
        Option(
            "--format output_format", "[default: by the extension, else tsv]", HEADING, type=formats
        ),
        Option("--output-table", "Table of the output database.", HEADING, metavar="NAME"),
        OVERWRITE_OPTION,
    ]


@contextmanager
def open_stdout() -> Iterator[IO[bytes]]:
    """A reader that closes the pipe early, such as `head`, is no failure."""
    try:
        yield sys.stdout.buffer
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
        raise OutputError("Standard output is closed. Name an output with -o.") from error


@dataclass(frozen=True)
class TableOutput:
    sink: Sink | None  # None for stdout
    output_format: str | None  # None for a table on the terminal

    def write_table(self, table: ResultTable, print_table: Callable[[ResultTable], None]) -> None:
        if self.sink:
            if table.engine.is_distributed and not self.sink.is_partitioned:
                # The executors compute all partitions, and the driver fetches one at a time.
                table = replace(table, batches=table.batches.map(list))
            logger.info(f"Wrote {format_count(table.write(self.sink), 'row')} to {self.sink.name}.")
        elif self.output_format:
            with open_stdout() as stream:
                table.write(StreamSink(stream, self.output_format))
        else:
            print_table(table)


def _has_histories(invocation: Invocation) -> bool:
    """The reasons for a recommendation are items of the user's history."""
    return bool(invocation.options[RecommendOptions].explain)


def _find_output_database(output: str, output_format: str | None) -> connections.Database | None:
    """A new file is a SQLite database if its extension says so, and no format is set."""
    database = find_source_database(output)
    if database and output_format:
        raise UsageError(f"{database.name} is a database, so --format does not apply.")
    if database or output_format or is_url(output := strip_file_scheme(output)):
        return database
    path = Path(output).expanduser()
    is_sqlite = path.suffix.lower() in connections.SQLITE_SUFFIXES
    return connections.Database(str(path), path.absolute()) if is_sqlite else None


def _list_database_inputs(invocation: Invocation, source: str) -> Iterator[DatabaseInput]:
    catalog = invocation.options[CatalogOptions]
    catalog_options = ReadOptions(table=catalog.catalog_table)
    if database := find_source_database(source):
        yield DatabaseInput(database, invocation.options[ReadOptions], "log")
        if catalog.catalog_table and not catalog.sources:
            yield DatabaseInput(database, catalog_options, "catalog")
    for path in invocation.input_paths:
        if database := find_source_database(path):
            if any(path is catalog_source for catalog_source in catalog.sources):
                yield DatabaseInput(database, catalog_options, "catalog")
            else:
                yield DatabaseInput(database, ReadOptions(), "log")


def open_output(
    invocation: Invocation,
    source: str,
    output: str = "-",
    output_format: str | None = None,
    output_table: str | None = None,
    overwrite: bool = False,
) -> TableOutput:
    """Validate the output before any work is done."""
    check_sql_text("output_table", output_table)
    if output != "-" and (database := _find_output_database(output, output_format)):
        default_table = _DEFAULT_TABLES[str(click.get_current_context().command.name)]
        sink = DatabaseSink(
            database,
            output_table or database.table or default_table,
            overwrite=overwrite,
            inputs=_list_database_inputs(invocation, source),
            is_private=_has_histories(invocation),
        )
        return TableOutput(sink, None)
    if output_table:
        raise UsageError("--output-table needs a database. Name it with -o.")
    is_directory = invocation.engine.is_distributed
    if output != "-":
        output_format = infer_output_format(output, output_format)
        inputs = [source, *invocation.input_paths]
        destination = open_destination(
            output,
            overwrite=overwrite,
            inputs=inputs,
            is_directory=is_directory,
            has_histories=_has_histories(invocation),
        )
        return TableOutput(
            (DirectorySink if is_directory else FileSink)(destination, output_format), None
        )
    if is_directory:
        raise UsageError("--engine spark writes a directory of part files. Name it with -o.")
    if not sys.stdout.isatty():
        return TableOutput(None, output_format or "tsv")
    if output_format == "parquet":
        raise UsageError("Parquet cannot be printed on a terminal. Write it to a file with -o.")
    return TableOutput(None, output_format)
